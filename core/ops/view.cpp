// The views, and the tensors that are views of one number.

#include <algorithm>
#include <numeric>

#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> reshaped(const Primitive&, const Attributes& attributes,
                           std::span<const Form> operands) {
  return {{operands[0].dtype, std::get<ToShape>(attributes).shape}};
}

Strides broadcast_strides(const Attributes&, const Shape& operand) {
  Strides view = Strides::row_major(operand);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand[axis] == 1) view.strides[axis] = 0;
  }
  return view;
}

std::vector<std::int64_t> permuted(const std::vector<std::int64_t>& items,
                                   const Attributes& attributes) {
  std::vector<std::int64_t> result;
  for (const int axis : std::get<Permutation>(attributes).order) result.push_back(items[axis]);
  return result;
}

constexpr Primitive kSlice{
    .name = "slice",
    .family = Family::view,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form> operands) -> std::vector<Form> {
      const auto& range = std::get<Range>(attributes);
      std::vector<std::int64_t> lengths = operands[0].shape.lengths();
      lengths[range.axis] = range.length;
      return {{operands[0].dtype, lengths}};
    },
    .strides = [](const Attributes& attributes, const Shape& operand) -> Strides {
      const auto& range = std::get<Range>(attributes);
      Strides view = Strides::row_major(operand);
      view.offset = range.start * view.strides[range.axis];
      view.strides[range.axis] *= range.step;
      return view;
    },
};

}  // namespace

constexpr Primitive kReshape{"reshape", Family::view, reshaped};
constexpr Primitive kBroadcast{"broadcast", Family::view, reshaped, broadcast_strides};

constexpr Primitive kTranspose{
    .name = "transpose",
    .family = Family::view,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form> operands) -> std::vector<Form> {
      return {{operands[0].dtype, permuted(operands[0].shape.lengths(), attributes)}};
    },
    .strides = [](const Attributes& attributes, const Shape& operand) -> Strides {
      return {permuted(Strides::row_major(operand).strides, attributes)};
    },
};

Strides Strides::row_major(const Shape& shape) {
  Strides view{std::vector<std::int64_t>(shape.rank(), 1)};
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    view.strides[axis - 1] = view.strides[axis] * shape[axis];
  }
  return view;
}

}  // namespace detail

using namespace detail;

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (x.shape().elements() != shape.elements()) {
    fail("reshape: {} has {} elements, but {} has {}", x.shape(), x.shape().elements(), shape,
         shape.elements());
  }
  return x.shape() == shape ? x : bind(kReshape, ToShape{shape}, {x});
}

Tensor transpose(const Tensor& x, const Axes& order) {
  if (std::ssize(order) != x.rank()) {
    fail("transpose: the order [{}] names {} axes, but {} has {}", fmt::join(order, ", "),
         order.size(), x.shape(), x.rank());
  }
  const Axes axes = resolve_axes("transpose", order, x.shape());
  return std::ranges::is_sorted(axes) ? x : bind(kTranspose, Permutation{axes}, {x});
}

Tensor transpose(const Tensor& x) {
  Axes order(x.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return transpose(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (broadcast_shapes(x.shape(), shape) != shape) {
    fail("broadcast_to: {} does not broadcast to {}", x.shape(), shape);
  }
  std::vector<std::int64_t> lengths = x.shape().lengths();
  lengths.insert(lengths.begin(), shape.rank() - x.rank(), 1);
  return as_one_operation([&] {
    const Tensor aligned = reshape(x, lengths);
    return aligned.shape() == shape ? aligned : bind(kBroadcast, ToShape{shape}, {aligned});
  });
}

Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step) {
  axis = resolve_axis("slice", axis, x.shape());
  if (step < 1) fail("slice: the step is {}; expected 1 or more (flip reverses an axis)", step);
  const std::int64_t length = x.shape()[axis];
  const auto inside = [&](std::int64_t position) {
    return std::clamp<std::int64_t>(position < 0 ? position + length : position, 0, length);
  };
  const std::int64_t span = inside(stop) - inside(start);
  const std::int64_t count = span <= 0 ? 0 : (span - 1) / step + 1;
  if (count == length) return x;
  // A step that is never taken may be too large to multiply by a stride.
  return bind(kSlice, Range{axis, inside(start), count, count > 1 ? step : 1}, {x});
}

Tensor flip(const Tensor& x, int axis) {
  axis = resolve_axis("flip", axis, x.shape());
  const std::int64_t length = x.shape()[axis];
  return length < 2 ? x : bind(kSlice, Range{axis, length - 1, length, -1}, {x});
}

Tensor full(const Shape& shape, const Operand& value, DType dtype) {
  return broadcast_to(to_tensor("full", value, dtype), shape);
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

}  // namespace topos
