#include "backends/cpu/parallel.hpp"

#include <vector>

#include "core/tensor/float_mode.hpp"

namespace topos::detail::cpu {
namespace {

// ThreadSanitizer sees a race only between tasks that ran on two threads. So under it every step
// is shared, however small, and no thread takes another's share.
#if defined(__SANITIZE_THREAD__)
constexpr bool kExposesRaces = true;
#else
constexpr bool kExposesRaces = false;
#endif

/// About ten microseconds of SIMD work, several times the cost of calling a team.
constexpr std::int64_t kLeastCostOfATeam = kExposesRaces ? 0 : 100'000;
/// About one of the system's time slices, which is what a thread on a crowded core may cost.
constexpr std::int64_t kLeastCostOfACrowdedCore = 30'000'000;

}  // namespace

void parallel(std::int64_t tasks, std::int64_t cost, FunctionRef<void(Tasks&)> worker) {
  // Read once, since another thread may change the limit.
  const int threads = tasks < 2 || cost < kLeastCostOfATeam
                          ? 1
                          : static_cast<int>(std::min<std::int64_t>(host_threads(), tasks));
  if (threads == 1) {
    const IeeeMode mode;
    Tasks::Share all{0, tasks};
    Tasks queue({&all, 1}, 0);
    worker(queue);
    return;
  }
  std::vector<Tasks::Share> shares(threads);
  for (int i = 0; i < threads; ++i) {
    shares[i].next.store(tasks * i / threads, std::memory_order_relaxed);
    shares[i].end = tasks * (i + 1) / threads;
  }
  const auto take_from = [&](std::span<Tasks::Share> some, int own) {
    Tasks queue(some, own);
    worker(queue);
  };
  if constexpr (kExposesRaces) {
    share_work(threads, Turnout::full, [&](int member) { take_from({&shares[member], 1}, 0); });
    // What is left are the shares of threads that could not start.
    const IeeeMode mode;
    take_from(shares, 0);
  } else {
    share_work(threads, cost < kLeastCostOfACrowdedCore ? Turnout::uncrowded : Turnout::timely,
               [&](int member) { take_from(shares, member); });
  }
}

}  // namespace topos::detail::cpu
