// The views, and the tensors that are views of one number.

#include <algorithm>
#include <numeric>

#include "core/ops/support.hpp"
#include "topos/layouts.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> reshaped(const Application& at) {
  return {{at.x[0].dtype, at.attribute<ToShape>().shape}};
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
  return map_to_vector(std::get<Permutation>(attributes).order,
                       [&](int axis) { return items[axis]; });
}

Tensor slice_transpose(const Transposing& at, std::size_t, const Tensor& dy) {
  const auto [axis, start, length, step] = at.attribute<Range>();
  const Shape& shape = dy.shape();
  const std::int64_t gap = std::abs(step);
  const std::int64_t span = (length - 1) * gap + 1;
  Tensor spaced = step < 0 ? flip(dy, axis) : dy;
  if (gap > 1) {
    spaced = pad_axis(reshape(spaced, with_axis(shape, axis, {length, 1})), axis + 1, {0, gap - 1});
    spaced = slice(reshape(spaced, with_axis(shape, axis, {length * gap})), axis, 0, span);
  }
  const std::int64_t first = step < 0 ? start - span + 1 : start;
  return pad_axis(spaced, axis, {first, at.forms[0].shape[axis] - first - span});
}

Tensor to_shape_vmap(const Batched& at) {
  return at.again(ToShape{with_first_axis(at.attribute<ToShape>().shape, at.batch_size)},
                  {at.x[0]});
}

void check_slice(const Application& at) {
  const auto [axis, start, length, step] = at.attribute<Range>();
  expect_axis(axis, at.x[0].shape.rank());
  const std::int64_t total = at.x[0].shape[axis];
  const std::int64_t longest_step = length > 1 ? total : 1;
  expect(step != 0 && step >= -longest_step && step <= longest_step,
         "a step that is not 0, and no longer than it need be");
  const bool starts_inside = start >= 0 && (length == 0 ? start <= total : start < total);
  expect(starts_inside && length >= 0 &&
             length - 1 <= (step > 0 ? total - 1 - start : start) / std::abs(step),
         "positions within the axis");
}

void check_reshape(const Application& at) {
  expect(at.attribute<ToShape>().shape.elements() == at.x[0].shape.elements(),
         "a shape with as many elements");
}

void check_broadcast(const Application& at) {
  expect(std::ranges::equal(
             at.x[0].shape, at.attribute<ToShape>().shape,
             [](std::int64_t from, std::int64_t to) { return from == to || from == 1; }),
         "a shape that changes only axes of length 1");
}

void check_transpose(const Application& at) {
  const Axes& order = at.attribute<Permutation>().order;
  expect(std::ssize(order) == at.x[0].shape.rank(), "an order of all the axes");
  expect(resolve_axes("its order", order, at.x[0].shape) == order, "axes from 0");
}

}  // namespace

constexpr Primitive kReshape{
    .name = "reshape",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<ToShape>},
    .check = check_reshape,
    .forms = reshaped,
    .jvp = linear_jvp,
    .transpose = [](const Transposing& at, std::size_t,
                    const Tensor& dy) { return reshape(dy, at.forms[0].shape); },
    .vmap = to_shape_vmap,
    .sharding = [](const Application&) { return AxisMap{.by_position = true}; },
};

constexpr Primitive kBroadcast{
    .name = "broadcast",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<ToShape>},
    .check = check_broadcast,
    .forms = reshaped,
    .strides = broadcast_strides,
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          Axes repeated = all_axes(dy);
          std::erase_if(repeated,
                        [&](int axis) { return at.forms[0].shape[axis] == dy.shape()[axis]; });
          return sum(dy, repeated, {.keepdims = true});
        },
    .vmap = to_shape_vmap,
    .sharding =
        [](const Application& at) {
          AxisMap map = AxisMap::aligned(at.x);
          for (int axis = 0; axis < at.x[0].shape.rank(); ++axis) {
            if (at.x[0].shape[axis] != at.attribute<ToShape>().shape[axis]) map.fates[0][axis] = {};
          }
          return map;
        },
};

constexpr Primitive kTranspose{
    .name = "transpose",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<Permutation>},
    .check = check_transpose,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[0].dtype, permuted(at.x[0].shape.lengths(), at.attributes)}};
    },
    .strides = [](const Attributes& attributes, const Shape& operand) -> Strides {
      return {permuted(Strides::row_major(operand).strides, attributes)};
    },
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          return transpose(dy, inverse_of(at.attribute<Permutation>().order));
        },
    .vmap =
        [](const Batched& at) {
          Axes order{0};
          for (const int axis : at.attribute<Permutation>().order) order.push_back(axis + 1);
          return transpose(at.x[0], order);
        },
    .sharding =
        [](const Application& at) {
          AxisMap map = AxisMap::aligned(at.x);
          for (int axis = 0; axis < at.x[0].shape.rank(); ++axis)
            map.fates[0][at.attribute<Permutation>().order[axis]] = Fate::kept(axis);
          return map;
        },
};

constexpr Primitive kDetach{
    .name = "detach",
    .family = Family::view,
    .takes = {1},
    .check = check_alike,
    .forms = like_first,
    .jvp = zero_jvp,
    .transpose = identity_transpose,
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

constexpr Primitive kSlice{
    .name = "slice",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<Range>},
    .check = check_slice,
    .forms = [](const Application& at) -> std::vector<Form> {
      const auto& range = at.attribute<Range>();
      std::vector<std::int64_t> lengths = at.x[0].shape.lengths();
      lengths[range.axis] = range.length;
      return {{at.x[0].dtype, lengths}};
    },
    .strides = [](const Attributes& attributes, const Shape& operand) -> Strides {
      const auto& range = std::get<Range>(attributes);
      Strides view = Strides::row_major(operand);
      view.offset = range.start * view.strides[range.axis];
      view.strides[range.axis] *= range.step;
      return view;
    },
    .jvp = linear_jvp,
    .transpose = slice_transpose,
    .vmap = next_axis_vmap<Range>,
    .sharding = whole_axis_sharding<Range>,
};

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
    // A length that is written out fits one count of entries alone.
    if (TracedPattern* const watched = Trace::current()->watched()) watched->is_counted = true;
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

Tensor detach(const Tensor& x) { return is_traced(x) ? bind(kDetach, {}, {x}) : x; }

Tensor full(const Shape& shape, const Operand& value, DType dtype) {
  // Not a view, so that a loop whose state starts as zeros has one plan.
  const Tensor given = to_tensor("full", value, dtype);
  const CallSignature signature("full", given, shape);
  if (Trace::current() != nullptr || !signature.is_complete() || given.shape() == shape)
    return contiguous(broadcast_to(given, shape));
  const auto filled = [&] { return std::vector{broadcast_to(given, shape)}; };
  return contiguous(execute(signature, filled, Results::stored).front());
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

}  // namespace topos
