#pragma once

// The threads that share a piece of work on the host. OpenMP gives the settings, but no thread.

#include "core/runtime/team.hpp"
#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// How many threads this one may use, itself included: one inside shared work, or inside an OpenMP
/// region. Another thread may change it at any time.
TOPOS_API int host_threads();

/// While it lives, `threads` stands for OpenMP's settings on this thread.
class ThreadAllowance {
 public:
  explicit ThreadAllowance(int threads);
  ~ThreadAllowance();
  ThreadAllowance(const ThreadAllowance&) = delete;
  ThreadAllowance& operator=(const ThreadAllowance&) = delete;

 private:
  int outer_;
};

/// Calls `work(0)` here, and `work` with some of the other numbers below `threads` on this thread's
/// team, each in IEEE mode. Any of those may be left out, so `work` takes tasks until none is left,
/// and never waits for another call. Rethrows an exception of one of them.
TOPOS_API void share_work(int threads, Turnout turnout, FunctionRef<void(int)> work);

}  // namespace topos::detail
