#pragma once

// What stands behind a Placement, and which elements of a value each device then holds.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/form.hpp"

namespace topos::detail {

/// Index i of the axis is in shard k if bounds[k] <= i mod period < bounds[k + 1]. The period is
/// the axis's length, unless a reshape has merged the sharded axis with those before it. Several
/// on one axis must nest: each one's bounds are multiples of the next shorter period.
struct ShardedAxis {
  int axis;
  /// Axes of the mesh, slowest first.
  std::vector<int> over;
  /// Inside a Placement the default ones are left out, so that it suits any length.
  std::vector<std::int64_t> bounds;
  /// Inside a Placement: the period is shorter than the axis.
  bool repeats = false;
  /// For the rows of a sparse pattern: the same bounds, counted in entries.
  std::vector<std::int64_t> entries;

  std::int64_t period() const { return bounds.back(); }
  /// True if one shard holds everything, as it must for an axis of length 1.
  bool is_lopsided() const;
  ShardedAxis on_axis(int other) const { return {other, over, bounds, repeats, entries}; }
  /// For the rows of a sparse pattern: how its values are sharded.
  ShardedAxis by_entries() const { return {0, over, entries}; }

  bool operator==(const ShardedAxis&) const = default;
};

/// Whether an axis of the mesh is used both by `sharded` and by one of `others`.
bool share_mesh_axes(const ShardedAxis& sharded, std::span<const ShardedAxis> others);

/// The positions from `begin` up to `end`.
struct Interval {
  std::int64_t begin, end;

  std::int64_t length() const { return end - begin; }
  auto operator<=>(const Interval&) const = default;
};

/// A placement of a value of some shape. Devices are known by their positions in the set.
struct Sharding {
  Mesh mesh;
  std::vector<ShardedAxis> sharded_axes;

  static Sharding whole(const DeviceSet& devices);
  /// Throws InputError if the placement does not suit the shape.
  static Sharding of(const Placement& placement, const Shape& shape);
  /// The form must be committed.
  static Sharding of(const Form& form) { return of(*form.placement, form.shape); }
  /// The placement as it was written, with no bounds where they are the default ones.
  static Sharding as_given(const Placement& placement);

  /// Shardings that put the same shards on the same devices give equal placements.
  Placement placement(const Shape& shape) const;
  /// Undoes `as_given`.
  Placement placement() const;

  const DeviceSet& devices() const { return mesh.devices(); }
  std::optional<std::size_t> position_of(DeviceId device) const;
  std::size_t shard_count(const ShardedAxis& sharded) const;
  std::size_t shard_index(const ShardedAxis& sharded, std::size_t position) const;
  /// The device's share of each period.
  Interval interval(const ShardedAxis& sharded, std::size_t position) const;
  Shape local_shape(const Shape& shape, std::size_t position) const;

  /// True if this has the devices and all the sharded axes of `other`, so that moving from there to
  /// here copies nothing between devices.
  bool refines(const Sharding& other) const;
  /// Adds the axis unless it is there. Gives false, and does nothing, if it clashes with another.
  bool add(const ShardedAxis& sharded);
  /// The same for each sharded axis of `other`, whose mesh it takes if it has none of its own.
  bool add(const Sharding& other);

  bool operator==(const Sharding& other) const { return refines(other) && other.refines(*this); }
};

/// Divides `length` positions evenly. If some are left over, the first shards have one more.
std::vector<std::int64_t> even_bounds(std::int64_t length, std::size_t shards);

/// The form with a new first axis, which is not sharded.
Form with_first_axis(Form form, std::int64_t length);
/// The form of one position of `axis`. Any sharding of that axis is dropped.
Form without_axis(Form form, int axis);

/// The C++ expression that makes the placement, for an error to suggest.
std::string placement_code(const Placement& placement);

}  // namespace topos::detail
