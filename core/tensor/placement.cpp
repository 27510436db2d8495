// Device sets, meshes and placements: their checks and their text.

#include <algorithm>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/sharding.hpp"

namespace topos {

using detail::fail;
using detail::ShardedAxis;
using detail::Sharding;

namespace {

ShardedAxis checked_axis(const Sharding& sharding, const Cut& given) {
  const std::vector<MeshAxis>& axes = sharding.mesh.axes();
  ShardedAxis sharded{.axis = given.axis, .bounds = given.boundaries};
  for (const std::string& name : given.over) {
    const auto axis =
        static_cast<int>(std::ranges::find(axes, name, &MeshAxis::name) - axes.begin());
    if (axis == std::ssize(axes)) fail("placement: the mesh has no axis {:?}", name);
    if (std::ranges::count(sharded.over, axis) > 0 ||
        share_mesh_axes({.over = {axis}}, sharding.sharded_axes))
      fail("placement: the mesh axis {:?} is used twice", name);
    sharded.over.push_back(axis);
  }
  const std::vector<std::int64_t>& bounds = sharded.bounds;
  const std::size_t shards = sharding.shard_count(sharded);
  if (!bounds.empty() &&
      (bounds.size() != shards + 1 || bounds.front() != 0 || !std::ranges::is_sorted(bounds))) {
    fail("placement: the boundaries are [{}]; expected {} that start at 0 and never fall",
         fmt::join(bounds, ", "), shards + 1);
  }
  return sharded;
}

/// The text of each item, in braces.
std::string braced(const auto& items, const auto& text_of) {
  return fmt::format("{{{}}}", fmt::join(detail::map_to_vector(items, text_of), ", "));
}

/// The placement as a call of one of its three makers. Only `as_code` quotes the devices.
std::string call_text(const Sharding& sharding, bool as_code) {
  const std::string devices = braced(sharding.devices(), [&](DeviceId device) {
    return as_code ? fmt::format("\"{}\"", device) : to_string(device);
  });
  if (sharding.sharded_axes.empty()) return fmt::format("replicated({})", devices);

  const auto boundaries = [&](const ShardedAxis& sharded) {
    if (sharded.bounds.empty()) return std::string();
    std::string text = fmt::format(", {{{}}}", fmt::join(sharded.bounds, ", "));
    if (sharded.repeats) text += " /* repeated */";
    if (!as_code && !sharded.entries.empty())
      text += fmt::format(" /* entries {} */", fmt::join(sharded.entries, ", "));
    return text;
  };
  const std::vector<MeshAxis>& axes = sharding.mesh.axes();
  if (axes.size() == 1)
    return fmt::format("split({}, {}{})", devices, sharding.sharded_axes[0].axis,
                       boundaries(sharding.sharded_axes[0]));

  const auto size = [](const MeshAxis& axis) {
    return fmt::format("{{{:?}, {}}}", axis.name, axis.size);
  };
  const auto name = [&](int axis) { return fmt::format("{:?}", axes[axis].name); };
  const auto cut = [&](const ShardedAxis& sharded) {
    return fmt::format("{{{}, {}{}}}", sharded.axis, braced(sharded.over, name),
                       boundaries(sharded));
  };
  return fmt::format("cut(Mesh({}, {}), {})", devices, braced(axes, size),
                     braced(sharding.sharded_axes, cut));
}

}  // namespace

DeviceSet::DeviceSet(std::vector<DeviceId> devices) : devices_(std::move(devices)) {
  if (devices_.empty()) fail("device set: there is no device; expected one or more");
  for (const DeviceId device : devices_) {
    if (std::ranges::count(devices_, device) > 1) fail("device set: {} is named twice", device);
    if (device.rank().has_value() != devices_[0].rank().has_value()) {
      fail("device set: only one of {} and {} has a rank; give all a rank, or none", devices_[0],
           device);
    }
  }
}

Mesh::Mesh(DeviceSet devices, std::vector<MeshAxis> axes)
    : devices_(std::move(devices)), axes_(std::move(axes)) {
  double positions = 1;
  for (const auto& [name, size] : axes_) {
    if (size < 1) fail("mesh: the axis {:?} has the size {}; expected 1 or more", name, size);
    if (std::ranges::count(axes_, name, &MeshAxis::name) > 1)
      fail("mesh: two axes are named {:?}", name);
    positions *= size;
  }
  if (positions != static_cast<double>(devices_.size()))
    fail("mesh: the axes have {} positions, but there are {} devices", positions, devices_.size());
}

Placement Placement::replicated(const DeviceSet& devices) {
  return Sharding::whole(devices).placement();
}

Placement Placement::split(const DeviceSet& devices, int axis,
                           std::vector<std::int64_t> boundaries) {
  const Mesh line = Sharding::whole(devices).mesh;
  return cut(line, {{axis, {line.axes()[0].name}, std::move(boundaries)}});
}

Placement Placement::cut(const Mesh& mesh, const std::vector<Cut>& cuts) {
  Sharding sharding{mesh};
  for (const Cut& given : cuts) sharding.sharded_axes.push_back(checked_axis(sharding, given));
  return sharding.placement();
}

DeviceId Placement::device() const {
  if (sharding_) fail("placement: {} is not one device of this process; use devices()", *this);
  return device_;
}

DeviceSet Placement::devices() const {
  return sharding_ ? sharding_->devices() : DeviceSet{device_};
}

bool Placement::has_same_sharding(const Placement& other) const {
  return sharding_ && other.sharding_ && sharding_->mesh == other.sharding_->mesh &&
         sharding_->sharded_axes == other.sharding_->sharded_axes;
}

std::string to_string(const Placement& placement) {
  if (placement.is_one_device()) return to_string(placement.device());
  const Sharding sharding = Sharding::as_given(placement);
  return sharding.devices().size() == 1 ? to_string(sharding.devices()[0])
                                        : call_text(sharding, false);
}

std::string detail::placement_code(const Placement& placement) {
  if (placement.devices().size() == 1) return fmt::format("\"{}\"", placement);
  return "Placement::" + call_text(Sharding::as_given(placement), true);
}

}  // namespace topos
