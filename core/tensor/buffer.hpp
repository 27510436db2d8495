#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace topos::detail {

/// Memory on one device. Each backend has its own kind, and is handed no other.
class Buffer {
 public:
  virtual ~Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::size_t bytes() const { return bytes_; }

 protected:
  explicit Buffer(std::size_t bytes) : bytes_(bytes) {}

 private:
  std::size_t bytes_;
};

using BufferRef = std::shared_ptr<const Buffer>;

/// Uninitialised host memory, aligned to a cache line. Large blocks are recycled, since the page
/// faults of a fresh one cost more than most kernels do.
class HostBuffer final : public Buffer {
 public:
  /// This many bytes past the end may be read, so that a row's last vector needs no mask.
  static constexpr std::size_t kSlack = 64;

  /// Throws DeviceError if the machine has no room.
  explicit HostBuffer(std::size_t bytes);
  ~HostBuffer() override;

  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }
  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }

  /// The bytes of all buffers that now exist.
  static std::int64_t live_bytes();
  /// The number of large blocks that have been taken from the system.
  static std::int64_t allocations();

 private:
  void* data_;
};

using HostBufferRef = std::shared_ptr<const HostBuffer>;

}  // namespace topos::detail
