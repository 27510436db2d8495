#include "core/tensor/axes.hpp"

#include <algorithm>

#include "core/tensor/fail.hpp"

namespace topos::detail {

AroundAxis::AroundAxis(const Shape& shape, int axis) : length(shape[axis]) {
  for (int before = 0; before < axis; ++before) outer *= shape[before];
  for (int after = axis + 1; after < shape.rank(); ++after) inner *= shape[after];
}

Shape with_axis(const Shape& shape, int axis, const Shape& lengths) {
  std::vector<std::int64_t> all = shape.lengths();
  all.insert(all.erase(all.begin() + axis), lengths.begin(), lengths.end());
  return all;
}

Shape with_first_axis(const Shape& shape, std::int64_t length) {
  std::vector<std::int64_t> all = shape.lengths();
  all.insert(all.begin(), length);
  return all;
}

Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims) {
  std::vector<std::int64_t> lengths;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = std::ranges::binary_search(axes, axis);
    if (!reduced || keepdims) lengths.push_back(reduced ? 1 : shape[axis]);
  }
  return lengths;
}

Shape batch_of(const Shape& shape) {
  return std::vector(shape.begin(), shape.end() - std::min(shape.rank(), 2));
}

Axes inverse_of(const Axes& order) {
  Axes inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast_shapes(b, a);
  std::vector<std::int64_t> lengths = a.lengths();
  for (int axis = 0; axis < b.rank(); ++axis) {
    std::int64_t& length = lengths[axis + a.rank() - b.rank()];
    if (length == 1) length = b[axis];
    if (b[axis] != 1 && b[axis] != length) return std::nullopt;
  }
  return Shape(std::move(lengths));
}

int resolve_axis(std::string_view operation, int axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    fail("{}: there is no axis {} in the shape {}", operation, axis, shape);
  }
  return axis < 0 ? axis + shape.rank() : axis;
}

Axes resolve_axes(std::string_view operation, const Axes& axes, const Shape& shape) {
  Axes resolved;
  resolved.reserve(axes.size());
  for (const int given : axes) {
    const int axis = resolve_axis(operation, given, shape);
    if (std::ranges::count(resolved, axis) > 0) {
      fail("{}: axis {} is named twice in [{}]", operation, axis, fmt::join(axes, ", "));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace topos::detail
