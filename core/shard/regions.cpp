#include "core/shard/regions.hpp"

#include <algorithm>
#include <set>

#include "core/tensor/map_to_vector.hpp"
#include "topos/indexing.hpp"
#include "topos/ops.hpp"

namespace topos::detail {
namespace {

/// The patches are sorted, and have the same sides before `axis`.
Tensor assembled_from(std::span<const Patch> patches, int axis) {
  if (patches.size() == 1) return patches.front().tensor;
  std::vector<Tensor> slabs;
  while (!patches.empty()) {
    const Interval side = patches.front().box.sides[axis];
    const auto differs = [&](const Patch& patch) { return patch.box.sides[axis] != side; };
    const std::size_t count = std::ranges::find_if(patches, differs) - patches.begin();
    slabs.push_back(assembled_from(patches.first(count), axis + 1));
    patches = patches.subspan(count);
  }
  return concatenate(slabs, axis);
}

}  // namespace

Shape Box::shape() const { return map_to_vector(sides, &Interval::length); }

Box Box::overlap(const Box& other) const {
  Box both = *this;
  for (std::size_t axis = 0; axis < sides.size(); ++axis) {
    Interval& side = both.sides[axis];
    side.begin = std::max(side.begin, other.sides[axis].begin);
    side.end = std::max(side.begin, std::min(side.end, other.sides[axis].end));
  }
  return both;
}

std::optional<Grid> Grid::common_to(const Shape& shape, const Sharding& first,
                                    const Sharding& second) {
  std::vector<ShardedAxis> sharded_axes = first.sharded_axes;
  sharded_axes.insert(sharded_axes.end(), second.sharded_axes.begin(), second.sharded_axes.end());
  Grid grid;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::set<std::int64_t, std::greater<>> periods{shape[axis]};
    for (const ShardedAxis& sharded : sharded_axes) {
      if (sharded.axis == axis) periods.insert(sharded.period());
    }
    for (auto period = periods.begin(); period != periods.end(); ++period) {
      const std::int64_t unit = std::next(period) == periods.end() ? 1 : *std::next(period);
      const auto is_aligned = [&](std::int64_t bound) { return bound % unit == 0; };
      for (const ShardedAxis& sharded : sharded_axes) {
        if (sharded.axis == axis && sharded.period() == *period &&
            !std::ranges::all_of(sharded.bounds, is_aligned)) {
          return std::nullopt;
        }
      }
      grid.factors_.push_back({axis, *period, unit});
    }
  }
  return grid;
}

Box Grid::box(const Sharding& sharding, std::size_t position) const {
  Box box;
  for (const auto& [axis, period, unit] : factors_) {
    Interval side{0, period};
    for (const ShardedAxis& sharded : sharding.sharded_axes) {
      if (sharded.axis == axis && sharded.period() == period)
        side = sharding.interval(sharded, position);
    }
    box.sides.push_back({side.begin / unit, side.end / unit});
  }
  return box;
}

Tensor crop_to_box(const Tensor& tensor, const Box& held, const Box& wanted) {
  Tensor piece = reshape(tensor, held.shape());
  for (int axis = 0; axis < piece.rank(); ++axis) {
    const std::int64_t origin = held.sides[axis].begin;
    piece = slice(piece, axis, wanted.sides[axis].begin - origin, wanted.sides[axis].end - origin);
  }
  return piece;
}

Tensor assembled(std::vector<Patch> patches) {
  std::ranges::sort(patches, {}, &Patch::box);
  return assembled_from(patches, 0);
}

}  // namespace topos::detail
