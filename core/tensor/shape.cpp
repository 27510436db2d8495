#include "topos/shape.hpp"

#include <algorithm>

#include "core/tensor/fail.hpp"

namespace topos {

namespace {
/// Leaves room to count the bytes of the widest dtype, and to add two such counts, in 63 bits.
constexpr std::int64_t kMostElements = std::int64_t{1} << 59;
}  // namespace

Shape::Shape(std::vector<std::int64_t> lengths) : lengths_(std::move(lengths)) {
  std::int64_t span = 1;  // Ignores empty axes, so that the strides of an empty tensor fit too.
  for (const std::int64_t length : lengths_) {
    if (length < 0) {
      detail::fail("shape: {} has the length {}; lengths cannot be negative", *this, length);
    }
    if (__builtin_mul_overflow(span, std::max<std::int64_t>(length, 1), &span) ||
        span > kMostElements) {
      detail::fail("shape: {} has more than 2^59 elements", *this);
    }
    elements_ *= length;
  }
}

std::int64_t Shape::operator[](int axis) const {
  if (axis < -rank() || axis >= rank()) detail::fail("shape: {} has no axis {}", *this, axis);
  return lengths_[axis < 0 ? axis + rank() : axis];
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.lengths(), ", "));
}

}  // namespace topos
