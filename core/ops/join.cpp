// Tensors that are put together from others.

#include <algorithm>

#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

void check_concatenate(const Application& at) {
  expect(at.x.size() >= 2, "2 operands or more");
  expect_dense(at.x);
  const int axis = at.attribute<Along>().axis;
  expect_axis(axis, at.x[0].shape.rank());
  for (const Form& piece : at.x) {
    expect(piece.dtype == at.x[0].dtype && agree_but_on(axis, at.x[0].shape, piece.shape),
           "pieces that differ only along the axis");
    expect(piece.shape[axis] > 0, "pieces of length 1 or more");
  }
}

Shape padded_shape(const Shape& shape, const std::vector<Padding>& padding) {
  std::vector<std::int64_t> lengths = shape.lengths();
  for (int axis = 0; axis < shape.rank(); ++axis)
    lengths[axis] += padding[axis].before + padding[axis].after;
  return lengths;
}

/// Where a padded tensor holds its fill.
Tensor is_border(const Shape& inside, const std::vector<Padding>& padding) {
  return pad(zeros(inside, DType::boolean), padding, true);
}

void check_pad(const Application& at) {
  expect_elements(at.x[0]);
  expect(same_type(at.x[1], {at.x[0].dtype, {}}), "a scalar of the same dtype");
  const std::vector<Padding>& padding = at.attribute<Borders>().padding;
  expect(!padding.empty() && std::ssize(padding) == at.x[0].shape.rank(),
         "one padding for each of one axis or more");
  for (const auto [before, after] : padding) {
    expect(std::min(before, after) >= 0 && std::max(before, after) <= kLongestAxis,
           "paddings from 0 to 2^59");
  }
}

}  // namespace

constexpr Primitive detail::kConcatenate{
    .name = "concatenate",
    .family = Family::concatenate,
    .takes = {kAnyArity, kAnyDType, kKind<Along>},
    .check = check_concatenate,
    .forms = [](const Application& at) -> std::vector<Form> {
      const int axis = at.attribute<Along>().axis;
      Shape shape = with_axis(at.x[0].shape, axis, {0});
      for (const Form& operand : at.x)
        shape = with_axis(shape, axis, {shape[axis] + operand.shape[axis]});
      return {{at.x[0].dtype, shape}};
    },
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          const int axis = at.attribute<Along>().axis;
          std::int64_t start = 0;
          for (const Form& before : at.forms.first(operand)) start += before.shape[axis];
          return slice(dy, axis, start, start + at.forms[operand].shape[axis]);
        },
    .vmap = next_axis_vmap<Along>,
    .sharding = whole_axis_sharding<Along>,
};

constexpr Primitive detail::kPad{
    .name = "pad",
    .family = Family::pad,
    .takes = {2, kAnyDType, kKind<Borders>},
    .check = check_pad,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[0].dtype, padded_shape(at.x[0].shape, at.attribute<Borders>().padding)}};
    },
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          const auto& padding = at.attribute<Borders>().padding;
          const Shape& shape = at.forms[0].shape;
          if (operand == 1) return sum(where(is_border(shape, padding), dy, 0));
          Tensor inside = dy;
          for (int axis = 0; axis < shape.rank(); ++axis)
            inside = slice(inside, axis, padding[axis].before, padding[axis].before + shape[axis]);
          return inside;
        },
    .vmap =
        [](const Batched& at) {
          std::vector<Padding> padding = at.attribute<Borders>().padding;
          padding.insert(padding.begin(), Padding{});
          const Tensor x = at.batched(0);
          if (!at.is_batched[1]) return pad(x, padding, at.x[1]);
          return where(is_border(x.shape(), padding), along_axis(at.x[1], 0, x.rank()),
                       pad(x, padding));
        },
    .sharding =
        [](const Application& at) {
          AxisMap map = AxisMap::aligned(at.x);
          for (int axis = 0; axis < at.x[0].shape.rank(); ++axis) {
            const auto [before, after] = at.attribute<Borders>().padding[axis];
            if (before + after > 0) map.fates[0][axis] = {};
          }
          return map;
        },
};

Tensor concatenate(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail("concatenate: there is no tensor; expected one or more");
  const Tensor& first = tensors.front();
  axis = resolve_axis("concatenate", axis, first.shape());
  std::vector<Tensor> pieces;
  for (const Tensor& tensor : tensors) {
    check_same_dtype("concatenate", first.dtype(), tensor.dtype());
    if (!agree_but_on(axis, first.shape(), tensor.shape())) {
      fail("concatenate: the shapes {} and {} differ on an axis other than {}", first.shape(),
           tensor.shape(), axis);
    }
    if (tensor.shape()[axis] > 0) pieces.push_back(tensor);
  }
  if (pieces.empty()) pieces.push_back(first);
  const auto join = [&] { return bind_all(kConcatenate, Along{axis}, pieces).front(); };
  Tensor joined =
      pieces.size() == 1 ? pieces.front() : as_one_operation({"concatenate", pieces, axis}, join);
  for (const Tensor& tensor : tensors) {
    if (!joined.committed()) joined = placed_like(tensor, joined);
  }
  return joined;
}

Tensor stack(const std::vector<Tensor>& tensors, int axis) {
  if (tensors.empty()) fail("stack: there is no tensor; expected one or more");
  const Shape& shape = tensors.front().shape();
  if (axis < -shape.rank() - 1 || axis > shape.rank())
    fail("stack: {} cannot gain an axis {}", shape, axis);
  if (axis < 0) axis += shape.rank() + 1;
  std::vector<std::int64_t> lengths = shape.lengths();
  lengths.insert(lengths.begin() + axis, 1);
  return as_one_operation({"stack", tensors, axis}, [&] {
    std::vector<Tensor> pieces;
    for (const Tensor& tensor : tensors) {
      if (tensor.shape() != shape)
        fail("stack: the shapes {} and {} differ", shape, tensor.shape());
      pieces.push_back(reshape(tensor, lengths));
    }
    return concatenate(pieces, axis);
  });
}

Tensor pad(const Tensor& x, const std::vector<Padding>& padding, const Operand& value) {
  if (std::ssize(padding) != x.rank()) {
    fail("pad: there are {} paddings, but {} has {} axes", padding.size(), x.shape(), x.rank());
  }
  for (const auto [before, after] : padding) {
    if (std::min(before, after) < 0 || std::max(before, after) > kLongestAxis) {
      fail("pad: found the padding ({}, {}); expected 0 to 2^59 (slice crops an axis)", before,
           after);
    }
  }
  const Tensor fill = to_tensor("pad", value, x.dtype());
  if (fill.rank() != 0) fail("pad: the value has the shape {}; expected a scalar", fill.shape());
  const Shape shape = padded_shape(x.shape(), padding);
  if (shape == x.shape()) return x;
  if (x.shape().elements() == 0) return placed_like(x, broadcast_to(fill, shape));
  return bind(kPad, Borders{padding}, {x, fill});
}

}  // namespace topos
