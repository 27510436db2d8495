#include "core/tensor/buffer.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include <sys/mman.h>

#include "core/tensor/fail.hpp"
#include "core/tensor/gauge.hpp"
#include "core/tensor/limits.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// Up to this, aligning a block to a cache line costs more than it saves.
constexpr std::size_t kLargestUnaligned = 512;
/// Below this, malloc recycles blocks well by itself.
constexpr std::size_t kSmallestPooled = std::size_t{64} << 10;
#if defined(__SANITIZE_ADDRESS__)
constexpr std::size_t kMostIdleBlocks = 0;  // Recycling would hide a use after free.
#else
constexpr std::size_t kMostIdleBlocks = 256;
#endif
constexpr std::size_t kMostIdleBytes = std::size_t{1} << 30;

constinit Gauge in_use;
std::atomic<std::int64_t> taken{0};

/// Large sizes are rounded to eight classes an octave, so that near sizes share blocks.
std::size_t block_size(std::size_t bytes) {
  const std::size_t needed = bytes + HostBuffer::kSlack;
  const std::size_t grain = needed < kSmallestPooled ? kCacheLine : std::bit_floor(needed) / 8;
  return (needed + grain - 1) / grain * grain;
}

void* system_block(std::size_t size) {
  if (size <= kLargestUnaligned) return std::malloc(size);
  void* block = nullptr;
  if (posix_memalign(&block, size >= kHugePage ? kHugePage : kCacheLine, size) != 0) return nullptr;
  // Only advice: without huge pages the block still works.
  if (size >= kHugePage) madvise(block, size, MADV_HUGEPAGE);
  return block;
}

class Pool {
 public:
  /// Null if the system has no room even once the idle blocks are freed.
  void* take(std::size_t size) {
    const Lock lock(mutex_);
    const auto newest = std::find_if(idle_.rbegin(), idle_.rend(),
                                     [&](const Block& block) { return block.size == size; });
    if (newest != idle_.rend()) {
      void* data = newest->data;
      idle_bytes_ -= size;
      idle_.erase(std::next(newest).base());
      return data;
    }
    ++taken;
    if (void* data = system_block(size)) return data;
    while (!idle_.empty()) free_oldest();
    return system_block(size);
  }

  void give(void* data, std::size_t size) {
    const Lock lock(mutex_);
    idle_.push_back({data, size});
    idle_bytes_ += size;
    while (idle_bytes_ > kMostIdleBytes || idle_.size() > kMostIdleBlocks) free_oldest();
  }

 private:
  struct Block {
    void* data;
    std::size_t size;
  };

  void free_oldest() {
    std::free(idle_.front().data);
    idle_bytes_ -= idle_.front().size;
    idle_.erase(idle_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> idle_;
  std::size_t idle_bytes_ = 0;
};

/// Never destroyed, since a user's static tensor may outlive every static of ours.
Pool& pool() {
  static Pool& instance = *new Pool;
  return instance;
}

}  // namespace

HostBuffer::HostBuffer(std::size_t bytes, Limit cap) : Buffer(bytes) {
  const std::size_t size = block_size(bytes);
  const std::int64_t limit = cap == Limit::applies ? host_memory_limit() : kAnyBytes;
  const bool allowed = in_use.add_within(bytes, limit);
  data_ = nullptr;
  if (allowed) {
    data_ = size < kSmallestPooled ? system_block(size) : pool().take(size);
    if (data_ != nullptr) return;
    in_use.subtract(bytes);
  }
  fail<DeviceError>(
      "allocate: the host is out of memory: {} bytes were asked for, with {} in use{}", bytes,
      in_use.live(), allowed ? "" : fmt::format(" and a limit of {}", limit));
}

HostBuffer::HostBuffer(std::shared_ptr<const void> data, std::size_t bytes, Origin origin)
    : Buffer(bytes, origin), data_(const_cast<void*>(data.get())), holder_(std::move(data)) {}

HostBuffer::~HostBuffer() {
  if (origin() != Origin::own) return;
  in_use.subtract(bytes());
  const std::size_t size = block_size(bytes());
  if (size < kSmallestPooled) {
    std::free(data_);
  } else {
    pool().give(data_, size);
  }
}

std::int64_t HostBuffer::live_bytes() { return in_use.live(); }
std::int64_t HostBuffer::take_peak_bytes() { return in_use.take_peak(); }
std::int64_t HostBuffer::allocations() { return taken; }

}  // namespace topos::detail
