#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

#include "core/runtime/host_threads.hpp"

namespace topos::io {

/// Calls `body(0)` to `body(count - 1)` on the host's threads, in IEEE mode. If some throw, the
/// lowest one's exception is rethrown, so that the message does not depend on the schedule.
template <class Body>
void parallel_for(std::int64_t count, const Body& body) {
  std::atomic<std::int64_t> next = 0, lowest_failure = count;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto threads = static_cast<int>(std::min<std::int64_t>(detail::host_threads(), count));
  detail::share_work(threads, detail::Turnout::timely, [&](int /*member*/) {
    for (std::int64_t index = next++; index < lowest_failure; index = next++) {
      try {
        body(index);
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (index > lowest_failure) return;
        lowest_failure = index;
        failure = std::current_exception();
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace topos::io
