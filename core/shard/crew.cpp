#include "core/shard/crew.hpp"

#include <algorithm>

#include "core/runtime/host_threads.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

/// Never destroyed, since a user's static may compute while the process ends. Its idle threads do
/// not spin, since the caller's own team needs the cores between calls.
Team& crew() {
  const ForkDelay delay;
  static Team& instance = *new Team(std::chrono::nanoseconds::zero());
  return instance;
}

}  // namespace

void work_together(std::size_t count, std::size_t host_shares,
                   FunctionRef<void(std::size_t)> work) {
  if (count == 1) return work(0);
  const int members = static_cast<int>(count);
  if (const int started = crew().grow_to(members); started < members) {
    fail<DeviceError>("jit: {} devices need a thread each, but the system allows only {}", members,
                      started);
  }
  const int each =
      std::max(1, host_threads() / static_cast<int>(std::max<std::size_t>(host_shares, 1)));
  crew().run(members, Turnout::full, [&](int member) {
    const ThreadAllowance allowance(each);
    work(member);
  });
}

}  // namespace topos::detail
