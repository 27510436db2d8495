#pragma once

// Sliding windows over a padded image, as convolutions and pools read them. Neither the padded
// image nor the matrix of its patches ever has a buffer.

#include <optional>
#include <vector>

#include "core/plan/expression.hpp"

namespace topos::detail {

struct PaddedAxis {
  std::int64_t before, length, after;

  std::int64_t padded() const { return before + length + after; }
};

inline double image_elements(const std::vector<PaddedAxis>& axes) {
  double elements = 1;
  for (const PaddedAxis& axis : axes) elements *= static_cast<double>(axis.length);
  return elements;
}

/// An axis with no padding merges into the one before it, so only the first may lack padding.
std::vector<PaddedAxis> padded_axes(const Shape& shape, const Borders& borders);

/// Where each element of a matrix lies in an image. The expression that goes with it has the
/// image's own index space.
struct Patches {
  /// An element is padding unless its coordinate, on each padded axis, is from 0 up to `length`.
  struct Bound {
    SplitAccess coordinate;
    std::int64_t length;
  };

  std::vector<PaddedAxis> axes;
  /// The position in the padded image.
  SplitAccess padded;
  /// The position in the image, for an element that is not padding.
  SplitAccess inside;
  std::vector<Bound> bounds;
  /// The value of the padding, if there is any. Its index space is one element.
  std::optional<Expression> fill;
};

inline const Expression* fill_of(const Patches& patches) {
  return patches.fill ? &*patches.fill : nullptr;
}
inline const Expression* fill_of(const std::optional<Patches>& patches) {
  return patches ? fill_of(*patches) : nullptr;
}

}  // namespace topos::detail
