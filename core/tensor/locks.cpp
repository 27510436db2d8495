#include "core/tensor/locks.hpp"

#include <atomic>
#include <chrono>
#include <limits>
#include <memory>
#include <thread>

#include <pthread.h>

namespace topos::detail {
namespace {

constexpr int kForking = std::numeric_limits<int>::min();

/// How many threads delay a fork, plus `kForking` while one is under way. Only a fork acquires it,
/// so it orders no other threads, which would hide their races from ThreadSanitizer.
constinit std::atomic<int> delaying_threads = 0;
constinit std::atomic<int> waiting_forks = 0;
constinit std::atomic<std::uint32_t> forks_survived = 0;
constinit thread_local int own_delays = 0;
constinit std::mutex turnstile_renewal;

void doze() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

// The forking thread counts as a delay of its own, so other handlers may call the library. A fork
// from within a delay is a vendor's compiler starting a program. It cannot wait for the other
// threads, which may be waiting for its lock.
void before_fork() {
  if (own_delays++ > 0) return;
  ++waiting_forks;
  for (int none = 0; !delaying_threads.compare_exchange_strong(none, kForking); none = 0) doze();
  --waiting_forks;
}

void after_fork_in_parent() {
  if (--own_delays == 0) delaying_threads -= kForking;
}

void after_fork_in_child() {
  delaying_threads = --own_delays > 0 ? 1 : 0;
  waiting_forks = 0;
  ++forks_survived;
}

[[maybe_unused]] const int kForkHandlersStatus =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

std::uint32_t fork_generation() { return forks_survived.load(std::memory_order_relaxed); }

ForkDelay::ForkDelay() {
  if (own_delays++ > 0) return;
  // A waiting fork goes first, but not for ever: the delay that it waits for may need this thread.
  constexpr int kMostDozes = 20;
  for (int i = 0; i < kMostDozes && waiting_forks.load(std::memory_order_relaxed) > 0; ++i) doze();
  while (delaying_threads.fetch_add(1, std::memory_order_relaxed) < 0) {
    delaying_threads.fetch_sub(1, std::memory_order_relaxed);
    doze();
  }
}

ForkDelay::~ForkDelay() {
  if (--own_delays == 0) delaying_threads.fetch_sub(1, std::memory_order_release);
}

void Turnstile::lock() {
  if (const std::uint32_t generation = fork_generation(); generation > 0) {
    const Lock lock(turnstile_renewal);
    if (generation_ != generation) std::construct_at(&mutex_);
    generation_ = generation;
  }
  mutex_.lock();
}

}  // namespace topos::detail
