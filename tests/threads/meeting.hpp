#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <thread>

#include "backends/cpu/parallel.hpp"

namespace topos::test {

/// A cost at which a step calls on every thread.
inline constexpr std::int64_t kLargeCost = std::numeric_limits<std::int64_t>::max();

/// Waits for `condition`, for far longer than any busy machine needs. False if it never held.
template <class Condition>
bool eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

/// Calls `visit` with each number below `threads`, in one step that stays open until as many
/// threads have taken one each. False if they did not all come.
template <class Visit>
bool on_each_thread(int threads, const Visit& visit) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  detail::cpu::parallel(threads, kLargeCost, [&](detail::cpu::Tasks& tasks) {
    while (const auto task = tasks.next()) {
      ++arrived;
      if (!eventually([&] { return arrived == threads; })) met = false;
      visit(*task);
    }
  });
  return met;
}

}  // namespace topos::test
