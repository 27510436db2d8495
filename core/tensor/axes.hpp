#pragma once

// Arithmetic on shapes and lists of axes.

#include <optional>
#include <string_view>

#include "topos/api.hpp"
#include "topos/shape.hpp"

namespace topos::detail {

/// No Shape has a longer axis, so sums of a few lengths up to this cannot overflow.
inline constexpr std::int64_t kLongestAxis = std::int64_t{1} << 59;

/// A shape seen as the axes before one, that axis, and the axes after it.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis);

  std::int64_t outer = 1, length, inner = 1;
};

/// `shape` with the axes of `lengths` in place of `axis`.
TOPOS_API Shape with_axis(const Shape& shape, int axis, const Shape& lengths);

/// `shape` after a new axis of `length`.
TOPOS_API Shape with_first_axis(const Shape& shape, std::int64_t length);

/// `shape` without the ascending `axes`, or with a length of 1 for each.
TOPOS_API Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims);

/// The axes before the last two.
Shape batch_of(const Shape& shape);

/// The order that undoes a transposition.
TOPOS_API Axes inverse_of(const Axes& order);

/// NumPy's broadcast of two shapes, if they have one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// `axis` counted from the first. Throws InputError if `shape` has no such axis.
int resolve_axis(std::string_view operation, int axis, const Shape& shape);

/// The same for each of `axes`, which must be distinct.
Axes resolve_axes(std::string_view operation, const Axes& axes, const Shape& shape);

}  // namespace topos::detail
