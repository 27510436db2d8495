#include "core/tensor/limits.hpp"

#include <atomic>
#include <limits>
#include <map>
#include <mutex>

#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"

namespace topos {
namespace detail {
namespace {

constexpr int kAnyThreads = std::numeric_limits<int>::max();

std::atomic<int> most_threads{kAnyThreads};
std::atomic<std::int64_t> most_host_bytes{kAnyBytes};
std::mutex card_limits_mutex;

/// A rank is no part of the key, since a process allocates only on its own cards. The mutex is
/// held.
std::int64_t& card_limit(DeviceId device) {
  // Never destroyed, since a user's static may compute while the process ends.
  static auto& limits = *new std::map<std::pair<DeviceKind, int>, std::int64_t>;
  return limits.try_emplace({device.kind(), device.index()}, kAnyBytes).first->second;
}

}  // namespace

int thread_limit() { return most_threads.load(std::memory_order_relaxed); }

std::int64_t host_memory_limit() { return most_host_bytes.load(std::memory_order_relaxed); }

std::int64_t card_memory_limit(DeviceId device) {
  const Lock lock(card_limits_mutex);
  return card_limit(device);
}

}  // namespace detail

void limit_threads(std::optional<int> threads) {
  if (threads && *threads < 1)
    detail::fail("limit_threads: the limit is {}; expected 1 or more", *threads);
  detail::most_threads = threads.value_or(detail::kAnyThreads);
}

void limit_memory(DeviceId device, std::optional<std::int64_t> bytes) {
  if (bytes && *bytes < 0)
    detail::fail("limit_memory: the limit is {}; expected 0 or more", *bytes);
  if (device.kind() == DeviceKind::cpu || device.kind() == DeviceKind::reference) {
    detail::most_host_bytes = bytes.value_or(detail::kAnyBytes);
  } else {
    const detail::Lock lock(detail::card_limits_mutex);
    detail::card_limit(device) = bytes.value_or(detail::kAnyBytes);
  }
}

}  // namespace topos
