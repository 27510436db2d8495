#include "core/plan/patches.hpp"

namespace topos::detail {

std::vector<PaddedAxis> padded_axes(const Shape& shape, const Borders& borders) {
  std::vector<PaddedAxis> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [before, after] = borders.padding[axis];
    const std::int64_t length = shape[axis];
    if (axes.empty() || before + after > 0) {
      axes.push_back({before, length, after});
    } else {
      axes.back() = {axes.back().before * length, axes.back().length * length,
                     axes.back().after * length};
    }
  }
  return axes;
}

}  // namespace topos::detail
