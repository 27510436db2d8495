#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "topos/api.hpp"
#include "topos/device.hpp"

namespace topos {

class Shape;
class Tensor;

namespace detail {
struct Sharding;
}  // namespace detail

/// An ordered list of distinct devices. Either all have a rank or none has.
class TOPOS_API DeviceSet {
 public:
  /// Throws InputError for an empty list, a repeated device, or a mixture of the two kinds.
  explicit DeviceSet(std::vector<DeviceId> devices);
  DeviceSet(std::initializer_list<DeviceId> devices) : DeviceSet(std::vector(devices)) {}

  std::size_t size() const { return devices_.size(); }
  DeviceId operator[](std::size_t position) const { return devices_.at(position); }
  auto begin() const { return devices_.begin(); }
  auto end() const { return devices_.end(); }

  bool operator==(const DeviceSet&) const = default;

 private:
  std::vector<DeviceId> devices_;
};

struct MeshAxis {
  std::string name;
  int size;

  bool operator==(const MeshAxis&) const = default;
};

/// Named axes laid over a set of devices in row-major order.
class TOPOS_API Mesh {
 public:
  /// Throws InputError unless the names differ and the sizes multiply to the number of devices.
  Mesh(DeviceSet devices, std::vector<MeshAxis> axes);

  const DeviceSet& devices() const { return devices_; }
  const std::vector<MeshAxis>& axes() const { return axes_; }

  bool operator==(const Mesh&) const = default;

 private:
  DeviceSet devices_;
  std::vector<MeshAxis> axes_;
};

/// Shards one axis of a tensor: each position on some axes of a mesh gets one window of it.
struct Cut {
  int axis;
  /// The mesh axes, slowest first.
  std::vector<std::string> over;
  /// Where each window starts, then the axis's length. A window may be empty. By default, of n rows
  /// in k windows the first n mod k have one more.
  std::vector<std::int64_t> boundaries = {};
};

/// Where a value lies. Its shape is always that of the whole.
class TOPOS_API Placement {
 public:
  /// The whole value on one device, given as a DeviceId or as its text.
  template <std::convertible_to<DeviceId> Device>
  Placement(const Device& device) : device_(device) {
    if (device_.rank()) *this = replicated({device_});
  }

  /// A copy on each device.
  static Placement replicated(const DeviceSet& devices);
  /// Shards `axis`, with one window on each device. See `Cut` for the boundaries.
  static Placement split(const DeviceSet& devices, int axis,
                         std::vector<std::int64_t> boundaries = {});
  /// Shards several axes at once. The value is replicated over the mesh axes that no `Cut` names.
  static Placement cut(const Mesh& mesh, const std::vector<Cut>& cuts);

  /// True for one device of this process.
  bool is_one_device() const { return sharding_ == nullptr; }
  /// Throws InputError unless `is_one_device`.
  DeviceId device() const;
  /// Every device that holds some of the value.
  DeviceSet devices() const;

  bool operator==(const Placement& other) const {
    return device_ == other.device_ && (sharding_ == other.sharding_ || has_same_sharding(other));
  }

 private:
  friend detail::Sharding;

  Placement(DeviceId first, std::shared_ptr<const detail::Sharding> sharding)
      : device_(first), sharding_(std::move(sharding)) {}

  bool has_same_sharding(const Placement& other) const;

  DeviceId device_;
  std::shared_ptr<const detail::Sharding> sharding_;
};

/// For example "cpu", "replicated({cpu, cpu:1})" or "split({cuda:0, cuda:1}, 0)".
TOPOS_API std::string to_string(const Placement& placement);

/// What each of this process's devices holds of `x`, in the order of its set. Nothing is copied.
TOPOS_API std::vector<Tensor> parts(const Tensor& x);

/// Undoes `parts`, so that no process needs the whole of a tensor. Throws InputError unless each
/// part has the shape of its window, and devices that share a window, on any rank, get equal parts.
TOPOS_API Tensor from_parts(const std::vector<Tensor>& parts, const Shape& shape,
                            const Placement& placement);

}  // namespace topos
