#include <algorithm>

#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims) {
  std::vector<std::int64_t> lengths;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = std::ranges::binary_search(axes, axis);
    if (!reduced || keepdims) lengths.push_back(reduced ? 1 : shape[axis]);
  }
  return lengths;
}

constexpr Primitive kReduce{
    .name = "reduce",
    .family = Family::reduce,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form> operands) -> std::vector<Form> {
      const Axes& axes = std::get<Reduction>(attributes).axes;
      return {{operands[0].dtype, reduced_shape(operands[0].shape, axes, false)}};
    },
};

struct Reducer {
  std::string_view name;
  const Primitive& combine;
  const Accepts& accepts;
  /// The result over no elements, if there is one.
  std::optional<int> of_nothing;

  Tensor operator()(const Tensor& x, const Axes& given, ReduceOptions options) const {
    accepts.check(name, x.dtype());
    Axes axes = resolve_axes(name, given, x.shape());
    std::ranges::sort(axes);
    if (axes.empty()) return x;
    const Shape shape = reduced_shape(x.shape(), axes, options.keepdims);
    const auto empty = std::ranges::find_if(axes, [&](int axis) { return x.shape()[axis] == 0; });
    if (empty != axes.end()) {
      if (!of_nothing)
        fail("{}: axis {} of {} is empty, so there is no value", name, *empty, x.shape());
      return placed_like(x, full(shape, *of_nothing, x.dtype()));
    }
    return as_one_operation([&] {
      const Tensor wide = cast(x, compute_dtype(x.dtype()));
      return reshape(cast(bind(kReduce, Reduction{&combine, axes}, {wide}), x.dtype()), shape);
    });
  }

  Tensor operator()(const Tensor& x) const { return (*this)(x, all_axes(x), {}); }
};

constexpr Reducer kSum{"sum", kAdd, kNumbers, 0};
constexpr Reducer kProd{"prod", kMultiply, kNumbers, 1};
constexpr Reducer kMax{"max", kMaximum, kAnyDType, std::nullopt};
constexpr Reducer kMin{"min", kMinimum, kAnyDType, std::nullopt};
constexpr Reducer kAny{"any", kMaximum, kBooleans, 0};
constexpr Reducer kAll{"all", kMinimum, kBooleans, 1};

}  // namespace

Tensor sum(const Tensor& x) { return kSum(x); }
Tensor prod(const Tensor& x) { return kProd(x); }
Tensor max(const Tensor& x) { return kMax(x); }
Tensor min(const Tensor& x) { return kMin(x); }
Tensor any(const Tensor& x) { return kAny(x); }
Tensor all(const Tensor& x) { return kAll(x); }

Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kSum(x, axes, options);
}
Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kProd(x, axes, options);
}
Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kMax(x, axes, options);
}
Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kMin(x, axes, options);
}
Tensor any(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kAny(x, axes, options);
}
Tensor all(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return kAll(x, axes, options);
}

}  // namespace topos
