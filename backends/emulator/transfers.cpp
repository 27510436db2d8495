// Allocations, copies and fills.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::plugin {

void allocate(int device, std::size_t bytes, void** address) {
  forbid_in_capture("allocating");
  *address = state(device).memory.allocate(bytes, memory_limit());
}

void release(int device, void* address) {
  spoil_capture("freeing memory");
  state(device).finish();
  state(device).memory.release(address);
}

void allocate_pinned(int device, std::size_t bytes, void** address) {
  forbid_in_capture("pinning memory");
  *address = state(device).pinned.allocate(bytes, SIZE_MAX);
}

void release_pinned(int device, void* address) {
  spoil_capture("freeing memory");
  state(device).finish();
  state(device).pinned.release(address);
}

void copy(int device, abi::Stream* stream, abi::Direction direction, void* to, const void* from,
          std::size_t bytes) {
  const bool uploads = direction == abi::Direction::upload;
  const bool downloads = direction == abi::Direction::download;
  if (stream->capture && (uploads || downloads)) fail("a graph cannot copy host memory");
  const auto check = [=] {
    if (!downloads) {
      require_device_memory(device, "a copy's destination", to, bytes);
    }
    if (!uploads) {
      require_device_memory(device, "a copy's source", from, bytes);
    }
    const auto [low, high] =
        std::minmax({reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from)});
    if (high - low < bytes) {
      fail("a copy of {} bytes has ends that are only {} bytes apart", bytes, high - low);
    }
  };
  enqueue_checked(stream, check, [=] { std::memcpy(to, from, bytes); });
  // HIP drains the stream for any copy of pageable memory, and CUDA may.
  if ((uploads || downloads) && !state(device).pinned.holds(uploads ? from : to, bytes)) {
    stream->queue->advance(stream->queue->end());
  }
}

void fill(int device, abi::Stream* stream, void* to, std::uint8_t value, std::size_t bytes) {
  enqueue_checked(
      stream, [=] { require_device_memory(device, "a fill", to, bytes); },
      [=] { std::memset(to, value, bytes); });
}

}  // namespace topos::plugin
