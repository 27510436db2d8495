#pragma once

#include <cstddef>
#include <cstdlib>
#include <map>
#include <memory>

namespace topos::plugin {

/// Fills fresh memory. It reads as a NaN in every floating type, and as -1.
inline constexpr unsigned char kPoison = 0xff;

/// Poisoned memory whose address is an odd multiple of `alignment`, so that code which assumes more
/// is caught. A write just outside it is noticed, by AddressSanitizer or by `intact`.
class Region {
 public:
  Region(std::size_t bytes, std::size_t alignment);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  void poison();
  /// Whether the bytes on both sides are untouched. It repairs them, so a stray write tells once.
  bool intact();

 private:
  struct Free {
    void operator()(void* address) const { std::free(address); }
  };

  std::unique_ptr<void, Free> storage_;
  std::byte* data_;
  std::size_t size_;
};

/// The allocations of one kind on one device.
class Heap {
 public:
  /// Throws `OutOfMemory` rather than hold more than `limit` bytes in all.
  void* allocate(std::size_t bytes, std::size_t limit);
  void release(void* address);

  /// Whether the range lies within one allocation.
  bool holds(const void* address, std::size_t bytes) const;
  bool intact();

 private:
  std::map<const std::byte*, Region> regions_;
  std::size_t used_ = 0;
};

}  // namespace topos::plugin
