#pragma once

// Faults that depend on values. A call that can fault has an error word on the device, and its
// results refer to it. A call that reads such a result takes over its fault, on the device, so
// nothing waits until a download reads the word.

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "backends/gpu/lower/schedule.hpp"
#include "backends/gpu/runtime/pool.hpp"

namespace topos::detail::gpu {

struct ErrorWord {
  explicit ErrorWord(DeviceBufferRef buffer) : word(std::move(buffer)) {}

  /// A `kernels::Fault`.
  DeviceBufferRef word;
  /// A download has seen that it holds no fault, so later calls need not carry it.
  mutable std::atomic<bool> is_clear = false;
};

using ErrorWordRef = std::shared_ptr<const ErrorWord>;

/// Numbers every element of every plan's conditions, so that one word says which one failed, even
/// after its plan has gone. It is safe across threads.
class Conditions {
 public:
  /// The position of the first element of the first. The others follow it in order.
  std::uint64_t enrol(std::span<const Condition> conditions);

  /// Throws the RequireError that an error word stands for.
  [[noreturn]] void raise(kernels::Fault fault);

 private:
  using Key = std::vector<std::pair<Message, std::vector<std::int64_t>>>;

  std::mutex mutex_;
  std::map<Key, std::uint64_t> first_positions_;
  std::map<std::uint64_t, Condition> by_position_;
  std::uint64_t end_ = 0;
};

}  // namespace topos::detail::gpu
