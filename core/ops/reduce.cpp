#include <algorithm>
#include <limits>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/products.hpp"
#include "core/ops/support.hpp"
#include "core/tensor/sharding.hpp"

namespace topos {

using namespace detail;

bool detail::is_split_along(const Tensor& x, const Axes& axes) {
  const auto is_listed = [&](const auto& sharded) {
    return std::ranges::count(axes, sharded.axis) > 0;
  };
  return form_of(x).is_sharded() &&
         std::ranges::any_of(Sharding::of(form_of(x)).sharded_axes, is_listed);
}

namespace {

/// Narrows `wins` to the first element of each reduction that it holds for and that is no padding.
Tensor first_of(Tensor wins, const Reduction& reduction) {
  const Shape shape = wins.shape();
  const auto along = [&](int axis) { return along_axis(iota(shape[axis]), axis, shape.rank()); };
  std::vector<std::int64_t> reduced(shape.rank(), 1);
  for (const int axis : reduction.axes) reduced[axis] = shape[axis];
  for (std::size_t i = 0; i < reduction.taps.size(); ++i) {
    const auto& [slide, before, length] = reduction.taps[i];
    const int tap = reduction.axes[i];
    const int window = tap - static_cast<int>(reduction.axes.size());
    const Tensor position = along(window) * slide.stride + along(tap) * slide.dilation - before;
    wins = wins & ((position >= 0) & (position < length));
  }
  // The winners are all that a backward pass keeps, so they are as narrow as they can be.
  const std::int64_t count = Shape(reduced).elements();
  const bool is_short = count <= std::numeric_limits<std::uint8_t>::max();
  const Tensor order = reshape(iota(count, is_short ? DType::u8 : DType::i64), reduced);
  return order == min(where(wins, order, count), reduction.axes, {.keepdims = true});
}

Tangent reduce_jvp(const Evaluated& at, Tangents dx) {
  const auto& reduction = at.attribute<Reduction>();
  const Axes& axes = reduction.axes;
  const Tensor& x = at.x[0];
  if (reduction.combine == &kAdd) return linear_jvp(at, dx);
  if (reduction.combine == &kMultiply) return product_tangent(x, dx[0].value(), axes);
  const Tensor is_nan = x != x;  // NOLINT(misc-redundant-expression)
  const Tensor wins = (x == reshape(at.y, reduced_shape(x.shape(), axes, true))) | is_nan;
  if (reduction.ties == Ties::first)
    return sum(where(first_of(wins, reduction), dx[0].value(), 0), axes);
  return sum(where(wins, dx[0].value(), 0), axes) / sum(cast(wins, x.dtype()), axes);
}

void check_reduce(const Application& at) {
  const auto& [combine, axes, ties, taps] = at.attribute<Reduction>();
  expect_reduced_axes(axes, at.x[0].shape);
  expect(combine == &kAdd || combine == &kMultiply || combine == &kMaximum || combine == &kMinimum,
         "add, multiply, maximum or minimum");
  combine->takes.dtypes.check("its dtype", at.x[0].dtype);
  expect_compute_dtype(at.x[0]);
  expect(ties != Ties::last, "ties that are split or first");
  expect(taps.empty() || (taps.size() == axes.size() && axes[0] >= std::ssize(axes)),
         "no taps, or those of each axis");
}

/// `x` is in its compute dtype, and none of the ascending `axes` is empty.
Tensor reduction_of(const Tensor& x, const Primitive& combine, const Axes& axes) {
  Tensor plain = bind(kReduce, Reduction{&combine, axes}, {x});
  if (&combine != &kMultiply || !is_floating(x.dtype()) || x.shape().elements() == 0) return plain;
  if (is_split_along(x, axes)) {
    // The product of one device's window may be out of range when that of the whole is not.
    const Tensor whole = x.to(Placement::replicated(form_of(x).placement->devices()));
    return reduction_of(whole, combine, axes).to(*form_of(plain).placement);
  }
  return differentiated_as(product_in_range(x, axes), plain);
}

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
    return as_one_operation({name, x, axes, options}, [&] {
      return reshape(cast(reduction_of(widened(x), combine, axes), x.dtype()), shape);
    });
  }

  Tensor operator()(const Tensor& x) const { return (*this)(x, all_axes(x), {}); }
};

constexpr Reducer kSum{"sum", kAdd, kAdd.takes.dtypes, 0};
constexpr Reducer kProd{"prod", kMultiply, kMultiply.takes.dtypes, 1};
constexpr Reducer kMax{"max", kMaximum, kMaximum.takes.dtypes, std::nullopt};
constexpr Reducer kMin{"min", kMinimum, kMinimum.takes.dtypes, std::nullopt};
constexpr Reducer kAny{"any", kMaximum, kBooleans, 0};
constexpr Reducer kAll{"all", kMinimum, kBooleans, 1};

}  // namespace

constexpr Primitive detail::kReduce{
    .name = "reduce",
    .family = Family::reduce,
    .takes = {1, kAnyDType, kKind<Reduction>},
    .check = check_reduce,
    .forms = [](const Application& at) -> std::vector<Form> {
      const Axes& axes = at.attribute<Reduction>().axes;
      return {{at.x[0].dtype, reduced_shape(at.x[0].shape, axes, false)}};
    },
    .jvp = reduce_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          const auto& reduction = at.attribute<Reduction>();
          if (reduction.combine != &kAdd) at.fail_nonlinear();
          const Shape& shape = at.forms[0].shape;
          return broadcast_to(reshape(dy, reduced_shape(shape, reduction.axes, true)), shape);
        },
    .vmap = reduction_vmap,
    .sharding = reduction_sharding,
};

Tensor detail::first_maximum(const Tensor& windows, const Axes& axes, std::vector<Taps> taps) {
  const Reduction reduction{&kMaximum, axes, Ties::first, std::move(taps)};
  return cast(bind(kReduce, reduction, {widened(windows)}), windows.dtype());
}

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
