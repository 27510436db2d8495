#include "backends/gpu/runtime/staging.hpp"

#include <algorithm>
#include <cstring>

namespace topos::detail::gpu {

void StagingRing::upload(Stream& stream, std::byte* to, std::span<const std::byte> bytes,
                         FunctionRef<void(Event&)> mark) {
  // Copy engines are fastest from aligned addresses.
  constexpr std::size_t kAlignment = 256;
  while (!bytes.empty()) {
    if (pages_.empty()) pages_.emplace_back(device_);
    if (used_ == kPageBytes) turn_page(mark);
    const std::size_t count = std::min(bytes.size(), kPageBytes - used_);
    std::byte* const staged = pages_.back().memory.data() + used_;
    std::memcpy(staged, bytes.data(), count);
    used_ += (count + kAlignment - 1) / kAlignment * kAlignment;
    stream.upload(to, staged, count);
    to += count;
    bytes = bytes.subspan(count);
  }
}

void StagingRing::turn_page(FunctionRef<void(Event&)> mark) {
  mark(pages_.back().emptied);
  const Event& oldest = pages_.front().emptied;
  if (oldest.done() || !grow()) {
    oldest.wait();
    std::ranges::rotate(pages_, std::next(pages_.begin()));
  }
  used_ = 0;
}

bool StagingRing::grow() {
  if (pages_.size() == kMostPages) return false;
  try {
    pages_.emplace_back(device_);
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

}  // namespace topos::detail::gpu
