#pragma once

// Faults that depend on values. A call that can fault has an error word on the device, and its
// results refer to it. A call that reads such a result takes over its fault, on the device, so
// nothing waits until a download reads the word. `synchronize` reads those that nothing else has.

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "backends/gpu/lower/schedule.hpp"
#include "backends/gpu/runtime/pool.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail::gpu {

class UnreadWords;

struct ErrorWord {
  ErrorWord(DeviceBufferRef buffer, UnreadWords& device_words);
  ~ErrorWord();
  ErrorWord(const ErrorWord&) = delete;
  ErrorWord& operator=(const ErrorWord&) = delete;

  /// A `kernels::Fault`.
  DeviceBufferRef word;
  UnreadWords& unread;
  /// Later words have higher numbers.
  std::uint64_t number;
  /// A download has seen that it holds no fault, so later calls need not carry it.
  mutable std::atomic<bool> is_clear = false;
};

using ErrorWordRef = std::shared_ptr<const ErrorWord>;

/// The error words of one device that the host has not read, and that no later word has taken over.
/// It is safe across threads.
class UnreadWords {
 public:
  std::uint64_t next_number() { return ++numbered_; }

  /// For a word whose call has been submitted.
  void add(const ErrorWord& error);
  /// For a word that has been read or taken over.
  void remove(const ErrorWord& error);
  /// For a word that no result refers to any more.
  void abandon(const ErrorWord& error);

  /// Leaves at most one of the abandoned words that `stream` wrote. `merge(into, from)` must pass a
  /// later word's fault on to that one.
  void merge_abandoned(int stream,
                       FunctionRef<void(const DeviceBuffer&, const DeviceBuffer&)> merge);

  /// Removes them all. The earliest is first.
  std::vector<DeviceBufferRef> take();

 private:
  std::atomic<std::uint64_t> numbered_ = 0;
  std::mutex mutex_;
  std::map<std::uint64_t, DeviceBufferRef> held_, abandoned_;
};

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
