#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "core/tensor/function_ref.hpp"

namespace topos::detail::cpu {

/// Hands out the numbers from 0 up to a count, each once, in ascending order.
class Tasks {
 public:
  explicit Tasks(std::int64_t count) : count_(count) {}

  std::optional<std::int64_t> next() {
    const std::int64_t task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_ ? std::optional(task) : std::nullopt;
  }

 private:
  std::int64_t count_;
  std::atomic<std::int64_t> next_{0};
};

/// The threads that `parallel` may use from here: one inside another parallel region.
int available_threads();

/// Runs `worker` on as many threads as pay, each in IEEE mode; it takes tasks until none is left.
/// `cost` is about the number of element operations in all. Rethrows a worker's exception.
void parallel(std::int64_t tasks, std::int64_t cost, FunctionRef<void(Tasks&)> worker);

constexpr std::int64_t divide_up(std::int64_t total, std::int64_t part) {
  return (total + part - 1) / part;
}

/// Piece number `index` of a range that is cut every `size` elements.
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

}  // namespace topos::detail::cpu
