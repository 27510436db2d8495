#pragma once

// Locks that a child of `fork` can take, whatever the parent's other threads were doing.

#include <cstdint>
#include <mutex>

#include "topos/api.hpp"

namespace topos::detail {

/// Is greater in a child of `fork` than in its parent, and changes at no other time.
std::uint32_t fork_generation();

/// While it lives, another thread's `fork` waits, so no child sees the work half done.
class TOPOS_API ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// The guard for a mutex over data that outlasts a call.
template <class Mutex>
class Lock {
 public:
  explicit Lock(Mutex& mutex) : guard_(mutex) {}

 private:
  ForkDelay delay_;
  std::lock_guard<Mutex> guard_;
};

/// A recursive mutex that guards no data, and only has threads take turns. A turn may last
/// indefinitely, so `fork` does not wait for it, and the child finds it free.
class Turnstile {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_mutex mutex_;
  std::uint32_t generation_ = 0;
};

}  // namespace topos::detail
