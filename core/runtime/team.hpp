#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/tensor/function_ref.hpp"

namespace topos::detail {

/// Which members of a team take part in a job. The caller always does.
enum class Turnout : std::uint8_t {
  /// Those that have a core to themselves, and arrive before the caller has done its part.
  uncrowded,
  /// Those that arrive before the caller has done its part.
  timely,
  /// All, however long they take to arrive.
  full,
};

/// Threads that last from job to job. The caller is member 0, and each other number stays with one
/// thread. Calls must not overlap. In a child of `fork`, it starts new threads.
class Team {
 public:
  /// A thread that waits spins for at most `patience` before it sleeps.
  explicit Team(std::chrono::nanoseconds patience);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// Starts threads until there are `members`. Gives how many of those there are, which is fewer
  /// if the system refuses a thread.
  int grow_to(int members);

  /// Calls `work`, which must not throw, with the number of each of the first `members` that takes
  /// part, and waits for those calls alone. `grow_to` must have given that many.
  void run(int members, Turnout turnout, FunctionRef<void(int)> work);

 private:
  class Member;

  void forget_threads_of_parent();

  std::chrono::nanoseconds patience_;
  std::vector<std::unique_ptr<Member>> others_;
  std::uint32_t generation_ = 0;
  std::chrono::steady_clock::time_point next_attempt_;
};

}  // namespace topos::detail
