#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace topos::plugin {

/// Throws to report a fault.
using Operation = std::function<void()>;

/// The work of one stream. It runs as late as it may, so that a missing wait shows as stale data.
class Queue {
 public:
  void push(Operation operation);

  /// How many operations were pushed so far.
  std::uint64_t end() const { return finished_ + pending_.size(); }
  bool reached(std::uint64_t position) const { return finished_ >= position; }

  /// Runs the operations before `position`. After a fault they are skipped, until it is reported.
  void advance(std::uint64_t position);

  /// Throws the first fault since the last report, if there was one.
  void report();

 private:
  std::deque<Operation> pending_;
  std::uint64_t finished_ = 0;
  std::optional<std::string> fault_;
};

/// A place in a queue. The default is one that has been passed.
struct Mark {
  std::shared_ptr<Queue> queue;
  std::uint64_t position = 0;

  static Mark end_of(const std::shared_ptr<Queue>& queue) { return {queue, queue->end()}; }

  bool reached() const { return !queue || queue->reached(position); }

  /// Runs the work before it, and throws if that faulted.
  void wait() const {
    if (queue) {
      queue->advance(position);
      queue->report();
    }
  }
};

}  // namespace topos::plugin
