#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/cpu/cache.hpp"
#include "core/runtime/host_threads.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail::cpu {

/// One thread's way through the numbers from 0 up to a count, each of which goes to one thread.
/// They are divided into a share for each thread. A thread takes its own share first, so that from
/// step to step it meets the data that it wrote itself, and then helps with the others in turn.
/// Within a share, and for the first thread throughout, the numbers ascend.
class Tasks {
 public:
  /// Processors fetch cache lines in pairs.
  struct alignas(2 * kCacheLineBytes) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  Tasks(std::span<Share> shares, std::size_t own) : shares_(shares), at_(own) {}

  std::optional<std::int64_t> next() {
    for (; finished_ < shares_.size(); ++finished_, at_ = (at_ + 1) % shares_.size()) {
      Share& share = shares_[at_];
      if (share.next.load(std::memory_order_relaxed) >= share.end) continue;
      const std::int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) return task;
    }
    return std::nullopt;
  }

 private:
  std::span<Share> shares_;
  std::size_t at_, finished_ = 0;
};

/// Runs `worker` on as many threads as pay, each in IEEE mode; it takes tasks until none is left.
/// The caller may be the only one to come, so no task may wait for another. `cost` is about the
/// number of element operations in all. Rethrows a worker's exception.
void parallel(std::int64_t tasks, std::int64_t cost, FunctionRef<void(Tasks&)> worker);

constexpr std::int64_t divide_up(std::int64_t total, std::int64_t part) {
  return (total + part - 1) / part;
}

/// Piece number `index` of a range that is split every `size` elements.
struct Piece {
  Piece(std::int64_t index, std::int64_t size, std::int64_t total)
      : begin(index * size), count(std::min(size, total - begin)) {}

  static Piece between(std::int64_t begin, std::int64_t end) {
    Piece piece(0, end - begin, end - begin);
    piece.begin = begin;
    return piece;
  }

  std::int64_t end() const { return begin + count; }

  std::int64_t begin, count;
};

/// `parallel` for tasks that share nothing within a thread: calls `work` with the number of each.
template <class Work>
void parallel_for(std::int64_t tasks, std::int64_t cost, const Work& work) {
  parallel(tasks, cost, [&](Tasks& queue) {
    while (const auto task = queue.next()) work(*task);
  });
}

/// The same with each Piece of `total` elements that are split every `size`.
template <class Work>
void parallel_pieces(std::int64_t total, std::int64_t size, std::int64_t cost, const Work& work) {
  parallel_for(divide_up(total, size), cost, [&](std::int64_t i) { work(Piece(i, size, total)); });
}

}  // namespace topos::detail::cpu
