#include "backends/gpu/runtime/pool.hpp"

#include <algorithm>
#include <bit>

#include "core/tensor/fail.hpp"
#include "core/tensor/limits.hpp"

namespace topos::detail::gpu {
namespace {

/// There are eight sizes to each power of two, so that near sizes share blocks and little is lost.
std::size_t block_size(std::size_t bytes) {
  constexpr std::size_t kSmallest = 256;
  constexpr std::size_t kSizesPerDoubling = 8;
  const std::size_t step = std::max(std::bit_floor(bytes) / kSizesPerDoubling, kSmallest);
  return std::max((bytes + step - 1) / step * step, kSmallest);
}

}  // namespace

Block Pool::take(int stream, std::size_t bytes) {
  Block block;
  {
    const std::lock_guard lock(mutex_);
    std::vector<Block>& blocks = free_[{stream, block_size(bytes)}];
    if (!blocks.empty()) {
      block = std::move(blocks.back());
      blocks.pop_back();
      free_bytes_ -= block.memory.size();
    }
  }
  if (block.memory.size() == 0) block.memory = allocate(bytes);
  in_use_.add(bytes);
  return block;
}

void Pool::give_back(int stream, std::size_t bytes, Block block) {
  // A thread of the parent may have held the mutex.
  if (device_.is_inherited()) return;
  in_use_.subtract(bytes);
  const std::lock_guard lock(mutex_);
  free_bytes_ += block.memory.size();
  free_[{stream, block_size(bytes)}].push_back(std::move(block));
}

Allocation Pool::allocate(std::size_t bytes) {
  // Other libraries in the process cannot ask this one for memory, so it hoards no more than this.
  const std::size_t most_free_bytes = device_.limits.memory_bytes / 4;
  if (free_bytes_ > most_free_bytes) trim();
  ++allocations_;
  const std::int64_t limit = card_memory_limit(DeviceId(device_.id));
  const auto size = static_cast<std::int64_t>(block_size(bytes));
  const auto attempt = [&] {
    try {
      if (held_bytes_.fetch_add(size) + size > limit)
        fail<OutOfMemory>("{}: its memory is limited to {} bytes", device_.id, limit);
      return Allocation(device_, size);
    } catch (...) {
      held_bytes_ -= size;
      throw;
    }
  };
  try {
    return attempt();
  } catch (const OutOfMemory&) {
    trim();
  }
  try {
    return attempt();
  } catch (const OutOfMemory& cause) {
    fail<DeviceError>("{}: out of memory: no room for {} bytes, with {} in use here of {} ({})",
                      device_.id, bytes, live_bytes(), device_.limits.memory_bytes, cause.what());
  }
}

void Pool::trim() {
  decltype(free_) blocks;
  {
    const std::lock_guard lock(mutex_);
    blocks.swap(free_);
    held_bytes_ -= static_cast<std::int64_t>(free_bytes_.exchange(0));
  }
}

DeviceBuffer::DeviceBuffer(Pool& pool, int stream, std::size_t bytes, Allocation memory)
    : Buffer(bytes),
      pool_(&pool),
      writer_(stream),
      memory_(std::move(memory)),
      address_(memory_.data()),
      users_(StreamSet{1} << stream) {}

DeviceBuffer::DeviceBuffer(const std::shared_ptr<const DeviceBuffer>& whole, std::size_t offset,
                           std::size_t bytes)
    : Buffer(bytes, whole->origin_of_part()),
      error(whole->error),
      writer_(whole->writer_),
      address_(whole->data() + offset),
      whole_(whole->whole_ ? whole->whole_ : whole) {}

DeviceBuffer::DeviceBuffer(int stream, const void* address, std::size_t bytes)
    : Buffer(bytes, Origin::borrowed),
      writer_(stream),
      address_(const_cast<void*>(address)),
      users_(StreamSet{1} << stream) {}

DeviceBuffer::~DeviceBuffer() {
  if (pool_ != nullptr) pool_->give_back(writer_, bytes(), {std::move(memory_), users_});
}

bool DeviceBuffer::add_user(int stream) const {
  if (whole_) return whole_->add_user(stream);
  const StreamSet bit = StreamSet{1} << stream;
  return (users_ & bit) == 0 && (users_.fetch_or(bit) & bit) == 0;
}

}  // namespace topos::detail::gpu
