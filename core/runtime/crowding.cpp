#include "core/runtime/crowding.hpp"

#include <algorithm>
#include <ctime>
#include <thread>
#include <utility>

#include <sys/resource.h>

namespace topos::detail {
namespace {

std::chrono::nanoseconds own_processor_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

long own_preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

void Crowding::review(Clock::time_point now) {
  using namespace std::chrono_literals;
  // A review takes about a microsecond, and a time slice at least 700.
  constexpr Clock::duration kBetweenReviews = 100us, kShortestPause = 500us;
  constexpr Clock::duration kShortestRest = 1ms, kLongestRest = 128ms;
  constexpr int kCrowdedOneIn = 4;
  if (now - reviewed_ < kBetweenReviews) return;

  std::this_thread::yield();
  const Clock::time_point began = std::exchange(reviewed_, Clock::now());
  const Clock::duration used_before = std::exchange(processor_time_, own_processor_time());
  const Clock::duration paused = (reviewed_ - began) - (processor_time_ - used_before);
  if (paused < kShortestPause) return;
  // Time also passes while a thread waits for a file.
  const long preemptions = own_preemptions();
  if (std::exchange(preemptions_, preemptions) == preemptions) return;

  is_rest_due_ = kCrowdedOneIn * paused > reviewed_ - std::exchange(calm_since_, reviewed_);
  rest_ = is_rest_due_ ? std::clamp(2 * rest_, kShortestRest, kLongestRest) : 0ms;
}

void Crowding::resume() {
  const Clock::time_point now = Clock::now();
  calm_since_ += now - std::exchange(reviewed_, now);
  processor_time_ = own_processor_time();
  is_rest_due_ = false;
}

}  // namespace topos::detail
