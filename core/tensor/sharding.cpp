#include "core/tensor/sharding.hpp"

#include <algorithm>
#include <tuple>

#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

bool nests_in(const ShardedAxis& fine, const ShardedAxis& coarse) {
  return fine.period() > 0 && fine.period() < coarse.period() &&
         std::ranges::all_of(coarse.bounds, [&](auto bound) { return bound % fine.period() == 0; });
}

bool clash(const ShardedAxis& a, const ShardedAxis& b) {
  return share_mesh_axes(a, {&b, 1}) || (a.axis == b.axis && !nests_in(a, b) && !nests_in(b, a));
}

bool same_shards(const ShardedAxis& a, const ShardedAxis& b) {
  return a.axis == b.axis && a.over == b.over && a.bounds == b.bounds;
}

/// The form with `shape`, which has gained or lost `axis`. Later sharded axes move with the others.
Form reshaped_form(Form form, Shape shape, int axis) {
  if (form.is_sharded()) {
    const int shift = shape.rank() - form.shape.rank();
    Sharding sharding = Sharding::of(form);
    std::erase_if(sharding.sharded_axes,
                  [&](const ShardedAxis& sharded) { return shift < 0 && sharded.axis == axis; });
    for (ShardedAxis& sharded : sharding.sharded_axes) {
      if (sharded.axis >= axis) sharded.axis += shift;
    }
    form.placement = sharding.placement(shape);
  }
  form.shape = std::move(shape);
  return form;
}

}  // namespace

bool ShardedAxis::is_lopsided() const {
  return std::ranges::all_of(bounds, [&](auto bound) { return bound == 0 || bound == period(); });
}

bool share_mesh_axes(const ShardedAxis& sharded, std::span<const ShardedAxis> others) {
  return std::ranges::any_of(others, [&](const ShardedAxis& other) {
    return std::ranges::find_first_of(sharded.over, other.over) != sharded.over.end();
  });
}

Sharding Sharding::whole(const DeviceSet& devices) {
  return {Mesh(devices, {{"devices", static_cast<int>(devices.size())}})};
}

Sharding Sharding::as_given(const Placement& placement) {
  return placement.sharding_ ? *placement.sharding_ : whole({placement.device_});
}

Sharding Sharding::of(const Placement& placement, const Shape& shape) {
  const Sharding given = as_given(placement);
  Sharding sharding{given.mesh};
  for (ShardedAxis sharded : given.sharded_axes) {
    if (sharded.axis < -shape.rank() || sharded.axis >= shape.rank())
      fail("to: {} shards axis {}, but the shape is {}", placement, sharded.axis, shape);
    if (sharded.axis < 0) sharded.axis += shape.rank();
    const std::int64_t length = shape[sharded.axis];
    if (sharded.bounds.empty()) sharded.bounds = even_bounds(length, given.shard_count(sharded));
    if (std::exchange(sharded.repeats, false) ? length % sharded.period() != 0
                                              : length != sharded.period()) {
      fail("to: the boundaries end at {}, but axis {} of {} has {} positions", sharded.period(),
           sharded.axis, shape, length);
    }
    if (!sharding.add(sharded)) fail("to: {} shards axis {} twice", placement, sharded.axis);
  }
  return sharding;
}

Placement Sharding::placement(const Shape& shape) const {
  Sharding general = *this;
  for (ShardedAxis& sharded : general.sharded_axes) {
    sharded.repeats = sharded.period() != shape[sharded.axis];
    if (!sharded.repeats && sharded.entries.empty() &&
        sharded.bounds == even_bounds(sharded.period(), shard_count(sharded))) {
      sharded.bounds.clear();
    }
  }
  return general.placement();
}

Placement Sharding::placement() const {
  const DeviceId first = devices()[0];
  if (devices().size() == 1 && !first.rank()) return {first, nullptr};
  Sharding canonical = *this;
  std::erase_if(canonical.sharded_axes,
                [&](const ShardedAxis& sharded) { return shard_count(sharded) == 1; });
  std::ranges::sort(canonical.sharded_axes, {}, [](const ShardedAxis& sharded) {
    return std::tie(sharded.axis, sharded.over);
  });
  if (canonical.sharded_axes.empty() || mesh.axes().size() == 1)
    canonical.mesh = whole(devices()).mesh;
  return {first, std::make_shared<const Sharding>(std::move(canonical))};
}

std::optional<std::size_t> Sharding::position_of(DeviceId device) const {
  const auto found = std::ranges::find(devices(), device);
  if (found == devices().end()) return std::nullopt;
  return found - devices().begin();
}

std::size_t Sharding::shard_count(const ShardedAxis& sharded) const {
  std::size_t count = 1;
  for (const int axis : sharded.over) count *= mesh.axes()[axis].size;
  return count;
}

std::size_t Sharding::shard_index(const ShardedAxis& sharded, std::size_t position) const {
  const std::vector<MeshAxis>& axes = mesh.axes();
  std::size_t number = 0;
  for (const int axis : sharded.over) {
    std::size_t coordinate = position;
    for (std::size_t later = axis + 1; later < axes.size(); ++later) coordinate /= axes[later].size;
    number = number * axes[axis].size + coordinate % axes[axis].size;
  }
  return number;
}

Interval Sharding::interval(const ShardedAxis& sharded, std::size_t position) const {
  const std::size_t number = shard_index(sharded, position);
  return {sharded.bounds[number], sharded.bounds[number + 1]};
}

Shape Sharding::local_shape(const Shape& shape, std::size_t position) const {
  std::vector<std::int64_t> lengths = shape.lengths();
  std::vector<ShardedAxis> coarse_first = sharded_axes;
  std::ranges::sort(coarse_first, std::greater(), &ShardedAxis::period);
  for (const ShardedAxis& sharded : coarse_first) {
    std::int64_t& length = lengths[sharded.axis];
    if (length > 0) length = length / sharded.period() * interval(sharded, position).length();
  }
  return lengths;
}

bool Sharding::refines(const Sharding& other) const {
  if (other.sharded_axes.empty()) return devices() == other.devices();
  return mesh == other.mesh &&
         std::ranges::all_of(other.sharded_axes, [&](const ShardedAxis& theirs) {
           return std::ranges::any_of(
               sharded_axes, [&](const ShardedAxis& ours) { return same_shards(ours, theirs); });
         });
}

bool Sharding::add(const ShardedAxis& sharded) {
  for (const ShardedAxis& other : sharded_axes) {
    if (same_shards(sharded, other)) return true;
    if (clash(sharded, other)) return false;
  }
  sharded_axes.push_back(sharded);
  return true;
}

bool Sharding::add(const Sharding& other) {
  if (devices() != other.devices()) return false;
  if (other.sharded_axes.empty()) return true;
  Sharding both{other.mesh, sharded_axes};
  if (!sharded_axes.empty() && mesh != other.mesh) return false;
  if (!std::ranges::all_of(other.sharded_axes,
                           [&](const ShardedAxis& sharded) { return both.add(sharded); }))
    return false;
  *this = std::move(both);
  return true;
}

std::vector<std::int64_t> even_bounds(std::int64_t length, std::size_t shards) {
  const auto count = static_cast<std::int64_t>(shards);
  std::vector<std::int64_t> bounds;
  for (std::int64_t k = 0; k <= count; ++k)
    bounds.push_back(k * (length / count) + std::min(k, length % count));
  return bounds;
}

Form with_first_axis(Form form, std::int64_t length) {
  Shape shape = with_first_axis(form.shape, length);
  return reshaped_form(std::move(form), std::move(shape), 0);
}

Form without_axis(Form form, int axis) {
  Shape shape = with_axis(form.shape, axis, {});
  return reshaped_form(std::move(form), std::move(shape), axis);
}

}  // namespace topos::detail
