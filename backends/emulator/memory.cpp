#include "backends/emulator/memory.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#if TOPOS_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {
namespace {

constexpr std::size_t kAllocationAlignment = 256;
constexpr std::size_t kGuardBytes = 64;

/// No value that a kernel is likely to write.
constexpr std::array<std::byte, kGuardBytes> kGuard = [] {
  std::array<std::byte, kGuardBytes> guard{};
  guard.fill(std::byte{0xa5});
  return guard;
}();

}  // namespace

Region::Region(std::size_t bytes, std::size_t alignment) : size_(bytes) {
  const std::size_t padded = bytes + 2 * (kGuardBytes + alignment);
  storage_.reset(padded > bytes ? std::malloc(padded) : nullptr);
  if (!storage_) {
    fail<OutOfMemory>("out of memory: the host has no room for {} bytes", bytes);
  }
  auto* const start = static_cast<std::byte*>(storage_.get());
  const auto earliest = reinterpret_cast<std::uintptr_t>(start + kGuardBytes);
  data_ = start + kGuardBytes + (alignment - earliest) % (2 * alignment);
  std::ranges::copy(kGuard, data_ - kGuardBytes);
  std::ranges::copy(kGuard, data_ + size_);
#if TOPOS_SANITIZE
  ASAN_POISON_MEMORY_REGION(start, padded);
  ASAN_UNPOISON_MEMORY_REGION(data_, size_);
#endif
  poison();
}

void Region::poison() { std::memset(data_, kPoison, size_); }

bool Region::intact() {
  if constexpr (TOPOS_SANITIZE) {
    return true;
  }
  bool untouched = true;
  for (std::byte* guard : {data_ - kGuardBytes, data_ + size_}) {
    if (std::memcmp(guard, kGuard.data(), kGuardBytes) != 0) {
      untouched = false;
      std::ranges::copy(kGuard, guard);
    }
  }
  return untouched;
}

void* Heap::allocate(std::size_t bytes, std::size_t limit) {
  const std::size_t available = limit - std::min(limit, used_);
  if (bytes > available) {
    fail<OutOfMemory>("out of memory: {} bytes are needed, but {} of {} are free", bytes, available,
                      limit);
  }
  Region region(bytes, kAllocationAlignment);
  std::byte* const address = region.data();
  regions_.emplace(address, std::move(region));
  used_ += bytes;
  return address;
}

void Heap::release(void* address) {
  used_ -= regions_.at(static_cast<std::byte*>(address)).size();
  regions_.erase(static_cast<std::byte*>(address));
}

bool Heap::holds(const void* address, std::size_t bytes) const {
  const auto after = regions_.upper_bound(static_cast<const std::byte*>(address));
  if (after == regions_.begin()) {
    return false;
  }
  const Region& region = std::prev(after)->second;
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(region.data());
  return offset <= region.size() && bytes <= region.size() - offset;
}

bool Heap::intact() {
  bool untouched = true;
  for (auto& [address, region] : regions_) {
    untouched &= region.intact();
  }
  return untouched;
}

}  // namespace topos::plugin
