#pragma once

#include <chrono>

namespace topos::detail {

/// Tells a thread whether others want its core. The system would pause it in the middle of a task,
/// for a time slice that is far longer than a small step, so it had better stay out of those.
/// Only that thread may use it.
class Crowding {
 public:
  using Clock = std::chrono::steady_clock;

  Crowding() { resume(); }

  /// Call it often, between tasks. Now and then it offers the core to other threads, so that a
  /// pause falls here, and finds out how long this thread has been paused.
  void review(Clock::time_point now);

  /// How long the thread should rest. It doubles while the core stays crowded. Zero if it is not.
  Clock::duration rest_due() const { return is_rest_due_ ? rest_ : Clock::duration::zero(); }

  /// Call it after a sleep or a rest, which is neither a pause nor a sign of calm.
  void resume();

 private:
  Clock::time_point reviewed_, calm_since_;
  Clock::duration processor_time_{}, rest_{};
  long preemptions_ = 0;
  bool is_rest_due_ = false;
};

}  // namespace topos::detail
