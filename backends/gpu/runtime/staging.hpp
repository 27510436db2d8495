#pragma once

#include <cstddef>
#include <deque>
#include <span>

#include "backends/gpu/driver/driver.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail::gpu {

/// The pinned memory through which one stream's uploads go, since a copy from pageable memory waits
/// for the work before it. It is a ring of pages, which grows while the device lags behind.
class StagingRing {
 public:
  static constexpr std::size_t kPageBytes = std::size_t{4} << 20;
  static constexpr std::size_t kMostPages = 16;

  explicit StagingRing(const Device& device) : device_(device) {}

  /// `bytes` are the caller's again on return. It waits only if every page is still to be read.
  /// `mark` records an event that follows all the work in `stream`.
  void upload(Stream& stream, std::byte* to, std::span<const std::byte> bytes,
              FunctionRef<void(Event&)> mark);
  /// Every upload so far is known to be done.
  void rewind() { used_ = 0; }

 private:
  struct Page {
    explicit Page(const Device& device) : memory(device, kPageBytes), emptied(device) {}

    PinnedMemory memory;
    /// Recorded when the page is full.
    Event emptied;
  };

  void turn_page(FunctionRef<void(Event&)> mark);
  /// False if the ring is at its largest, or the system will pin no more.
  bool grow();

  const Device& device_;
  /// The oldest comes first, and the last is being filled.
  std::deque<Page> pages_;
  std::size_t used_ = 0;
};

}  // namespace topos::detail::gpu
