#include "core/runtime/team.hpp"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <optional>
#include <span>

#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/runtime/crowding.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Under `OMP_PROC_BIND` the caller is bound to one place, and a new thread inherits that.
void allow_every_place(pthread_t thread) {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> processors(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &allowed);
  }
  // If this is refused, the thread still works where it is.
  pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

}  // namespace

/// One thread, and the word through which it and the caller talk. They share no mutex, since a
/// thread might be paused while it held that. Processors fetch cache lines in pairs.
class alignas(128) Team::Member {
 public:
  using Clock = Crowding::Clock;

  Member(int number, Clock::duration patience) : number_(number), patience_(patience) {}

  bool start() {
    const auto main = [](void* member) -> void* {
      static_cast<Member*>(member)->serve();
      return nullptr;
    };
    if (pthread_create(&thread_, nullptr, main, this) != 0) return false;
    allow_every_place(thread_);
    return true;
  }

  void call(Turnout turnout, const FunctionRef<void(int)>& work) {
    work_ = &work;
    if (turnout == Turnout::uncrowded && state_ == State::resting) return;
    if (state_.exchange(State::called) != State::idle) wake();
  }

  /// Takes the call back, unless the thread has answered it.
  void withdraw() {
    if (state_ == State::called) change(State::called, State::idle);
  }

  /// Waits until the thread has no work. It does not yield, which could cost a time slice.
  void await() {
    std::optional<Clock::time_point> began;
    for (State state = state_; is_busy(state); state = state_) {
      const Clock::time_point now = Clock::now();
      if (!began) began = now;
      if (now - *began < std::min(patience_, kLongestSpinOfCaller)) {
        relax_core();
        continue;
      }
      // Relaxed, since ordering the caller's work before a late thread's would hide their races
      // from ThreadSanitizer.
      const State awaited = as_awaited(state);
      if (state_.compare_exchange_strong(state, awaited, std::memory_order_relaxed))
        sleep_in(awaited);
    }
  }

  void dismiss() {
    state_ = State::dismissed;
    wake();
  }

  void join() const { pthread_join(thread_, nullptr); }

 private:
  enum class State : std::uint32_t {
    /// It spins, and will see a call.
    idle,
    asleep,
    /// It sleeps for a time, because its core is crowded.
    resting,
    called,
    working,
    /// As `called` and `working`, and the caller sleeps until the work is done.
    called_and_awaited,
    working_and_awaited,
    dismissed,
  };

  static constexpr Clock::duration kLongestSpinOfCaller = std::chrono::milliseconds(1);

  static bool is_called(State state) {
    return state == State::called || state == State::called_and_awaited;
  }
  static bool is_busy(State state) {
    return is_called(state) || state == State::working || state == State::working_and_awaited;
  }
  static State as_awaited(State state) {
    return is_called(state) ? State::called_and_awaited : State::working_and_awaited;
  }

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  /// Returns at once in any other state, and may return early. A limit of zero is none.
  void sleep_in(State state, std::chrono::nanoseconds limit = {}) {
    const timespec time{limit.count() / std::nano::den, limit.count() % std::nano::den};
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, limit.count() > 0 ? &time : nullptr);
  }

  void wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 2); }

  void serve() {
    Crowding crowding;
    while (answer(crowding)) {
      (*work_)(number_);
      if (state_.exchange(State::idle) == State::working_and_awaited) wake();
    }
  }

  /// Waits for a call and takes it. False once the thread is dismissed.
  bool answer(Crowding& crowding) {
    Clock::time_point now = Clock::now();
    for (Clock::time_point began = now;; now = Clock::now()) {
      crowding.review(now);
      const State state = state_;
      if (state == State::dismissed) return false;
      if (is_called(state)) {
        if (change(state, state == State::called ? State::working : State::working_and_awaited))
          return true;
        continue;
      }
      const Clock::duration rest = crowding.rest_due();
      const State away = rest.count() > 0 ? State::resting : State::asleep;
      if (away == State::asleep && now - began < patience_) {
        relax_core();
      } else if (change(State::idle, away)) {
        sleep_in(away, rest);
        change(away, State::idle);
        crowding.resume();
        began = Clock::now();
      }
    }
  }

  std::atomic<State> state_ = State::idle;
  const FunctionRef<void(int)>* work_ = nullptr;
  int number_;
  Clock::duration patience_;
  pthread_t thread_{};
};

Team::Team(std::chrono::nanoseconds patience) : patience_(patience) {}

Team::~Team() {
  forget_threads_of_parent();
  for (const auto& member : others_) member->dismiss();
  for (const auto& member : others_) member->join();
}

void Team::forget_threads_of_parent() {
  if (generation_ == fork_generation()) return;
  const ForkDelay delay;
  others_.clear();
  generation_ = fork_generation();
}

int Team::grow_to(int members) {
  forget_threads_of_parent();
  const auto size = [&] { return static_cast<int>(others_.size()) + 1; };
  while (size() < members && std::chrono::steady_clock::now() >= next_attempt_) {
    const ForkDelay delay;
    others_.push_back(std::make_unique<Member>(size(), patience_));
    if (others_.back()->start()) continue;
    others_.pop_back();
    // Asking again costs more than a small step does.
    next_attempt_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
    break;
  }
  return std::min(size(), members);
}

void Team::run(int members, Turnout turnout, FunctionRef<void(int)> work) {
  const std::span called = std::span(others_).first(members - 1);
  for (const auto& member : called) member->call(turnout, work);
  work(0);
  if (turnout != Turnout::full) {
    for (const auto& member : called) member->withdraw();
  }
  for (const auto& member : called) member->await();
}

}  // namespace topos::detail
