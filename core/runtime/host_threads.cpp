#include "core/runtime/host_threads.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <utility>

#include <omp.h>
#include <strings.h>

#include "core/runtime/launcher.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/limits.hpp"

namespace topos::detail {
namespace {

/// Zero where OpenMP's settings hold.
constinit thread_local int allowed_threads = 0;
constinit thread_local bool has_team_ended = false;

std::chrono::nanoseconds patience_of_wait_policy() {
  using namespace std::chrono_literals;
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  if (policy != nullptr && strcasecmp(policy, "passive") == 0) return 0ns;
  if (policy != nullptr && strcasecmp(policy, "active") == 0) return 1min;
  // Enough to bridge the serial work between two steps.
  return 2ms;
}

/// Null once the thread is ending, when the destructor of a user's object may still compute.
Team* own_team() {
  struct Owner {
    ~Owner() { has_team_ended = true; }
    Team team{patience_of_wait_policy()};
  };
  if (has_team_ended) return nullptr;
  thread_local Owner owner;
  return &owner.team;
}

int openmp_threads() {
  return omp_in_parallel() != 0 ? 1 : std::min(omp_get_max_threads(), omp_get_thread_limit());
}

}  // namespace

int host_threads() {
  return std::min(
      {allowed_threads > 0 ? allowed_threads : openmp_threads(), share_of_cores(), thread_limit()});
}

ThreadAllowance::ThreadAllowance(int threads) : outer_(std::exchange(allowed_threads, threads)) {}

ThreadAllowance::~ThreadAllowance() { allowed_threads = outer_; }

void share_work(int threads, Turnout turnout, FunctionRef<void(int)> work) {
  Team* const team = threads > 1 ? own_team() : nullptr;
  if (team == nullptr) {
    const IeeeMode mode;
    work(0);
    return;
  }
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  team->run(team->grow_to(threads), turnout, [&](int member) {
    const ThreadAllowance alone(1);
    const IeeeMode mode;
    try {
      work(member);
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace topos::detail
