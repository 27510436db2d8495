#pragma once

// The geometry of a move: the boxes that two placements give each device.

#include <optional>
#include <vector>

#include "core/tensor/sharding.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// One interval for each axis.
struct Box {
  std::vector<Interval> sides;

  Shape shape() const;
  bool is_empty() const { return shape().elements() == 0; }
  Box overlap(const Box& other) const;

  auto operator<=>(const Box&) const = default;
};

/// A shape with its axes factored at the period of every sharded axis, so that each shard is a box.
class Grid {
 public:
  /// Nothing if the sharded axes of the two do not nest. The shape has elements.
  static std::optional<Grid> common_to(const Shape& shape, const Sharding& first,
                                       const Sharding& second);

  /// `sharding` is one of the two.
  Box box(const Sharding& sharding, std::size_t position) const;

 private:
  /// Positions `unit` apart, within one `period` of an axis.
  struct Factor {
    int axis;
    std::int64_t period, unit;
  };

  std::vector<Factor> factors_;
};

/// The `wanted` box of a tensor that holds the box `held`.
Tensor crop_to_box(const Tensor& tensor, const Box& held, const Box& wanted);

struct Patch {
  Box box;
  Tensor tensor;
};

/// The one tensor that the patches tile.
Tensor assembled(std::vector<Patch> patches);

}  // namespace topos::detail
