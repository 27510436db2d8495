#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "topos/api.hpp"

namespace topos::detail {

/// Memory on one device. Each backend has its own kind, and is handed no other.
class Buffer {
 public:
  /// Whose memory it is. Only a buffer's own is ever written again.
  enum class Origin : std::uint8_t {
    own,
    /// A part of another buffer's own.
    window,
    /// The caller's, or a part of that.
    borrowed,
  };

  virtual ~Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::size_t bytes() const { return bytes_; }
  Origin origin() const { return origin_; }
  /// That of a part of this buffer.
  Origin origin_of_part() const { return origin_ == Origin::own ? Origin::window : origin_; }

 protected:
  explicit Buffer(std::size_t bytes, Origin origin = Origin::own)
      : bytes_(bytes), origin_(origin) {}

 private:
  std::size_t bytes_;
  Origin origin_;
};

using BufferRef = std::shared_ptr<const Buffer>;

/// Uninitialised host memory, aligned to a cache line unless it is tiny. Large blocks are recycled,
/// since the page faults of a fresh one cost more than most kernels do.
class TOPOS_API HostBuffer final : public Buffer {
 public:
  /// This many bytes past the end may be read, so that a row's last vector needs no mask.
  /// Borrowed memory has none.
  static constexpr std::size_t kSlack = 64;

  /// Whether `limit_memory` may refuse a buffer. Each counts towards the limit all the same.
  enum class Limit : std::uint8_t { applies, waived };

  /// Throws DeviceError if the machine has no room.
  explicit HostBuffer(std::size_t bytes, Limit cap = Limit::applies);
  /// Memory that `data` keeps alive, aligned to its elements.
  HostBuffer(std::shared_ptr<const void> data, std::size_t bytes, Origin origin);
  ~HostBuffer() override;

  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }

  /// The address at `offset`, which keeps the memory alive. `self` is this buffer. A part of a part
  /// holds the whole directly, so that no chain of them grows.
  std::shared_ptr<const void> holder(const BufferRef& self, std::size_t offset) const {
    return {holder_ ? holder_ : self, data() + offset};
  }

  /// The bytes of all buffers that now exist.
  static std::int64_t live_bytes();
  /// The most that those have been since this was last called.
  static std::int64_t take_peak_bytes();
  /// The number of large blocks that have been taken from the system.
  static std::int64_t allocations();

 private:
  void* data_;
  std::shared_ptr<const void> holder_;
};

using HostBufferRef = std::shared_ptr<const HostBuffer>;

}  // namespace topos::detail
