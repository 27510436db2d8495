// How the threads of the host share a step.

#include <array>
#include <atomic>
#include <csignal>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include "core/runtime/host_threads.hpp"
#include "core/shard/crew.hpp"
#include "io/models/parallel.hpp"
#include "tests/threads/meeting.hpp"
#include "topos/limits.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using detail::host_threads;
using detail::share_work;
using detail::Turnout;
using testing::Each;

constexpr int kTeam = 3;

class Sharing : public testing::Test {
 protected:
  Sharing() { omp_set_num_threads(kTeam); }
  ~Sharing() override { limit_threads(std::nullopt); }
};

/// How often each of `count` tasks was run, by whichever threads came.
std::vector<int> times_run(int count, Turnout turnout) {
  std::vector<int> times(count);
  std::atomic<int> next = 0;
  share_work(host_threads(), turnout, [&](int) {
    while (true) {
      const int task = next.fetch_add(1, std::memory_order_relaxed);
      if (task >= count) return;
      ++times[task];
    }
  });
  return times;
}

int allowed_processors() {
  cpu_set_t allowed;
  EXPECT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  return CPU_COUNT(&allowed);
}

/// While it lives, no thread can start, since its stack would not fit the address space.
class NoNewThreads {
 public:
  NoNewThreads() {
    pthread_getattr_default_np(&usual_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, std::size_t{1} << 60);
    pthread_setattr_default_np(&huge);
    pthread_attr_destroy(&huge);
  }
  ~NoNewThreads() {
    pthread_setattr_default_np(&usual_);
    pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_{};
};

TEST_F(Sharing, AShareStaysWithItsThreadFromStepToStep) {
  const auto owners = [] {
    std::array<std::thread::id, kTeam> ids;
    EXPECT_TRUE(on_each_thread(kTeam, [&](auto task) { ids[task] = std::this_thread::get_id(); }));
    return ids;
  };
  const auto first = owners();
  EXPECT_EQ(first[0], std::this_thread::get_id());
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), kTeam);
  EXPECT_EQ(owners(), first);
}

std::atomic<bool> is_paused = false, may_go_on = false;

TEST_F(Sharing, AStepDoesNotWaitForAPausedThread) {
  std::array<pthread_t, kTeam> threads{};
  ASSERT_TRUE(on_each_thread(kTeam, [&](auto task) { threads[task] = pthread_self(); }));
  is_paused = may_go_on = false;
  const auto usual = std::signal(SIGUSR1, [](int) {
    is_paused = true;
    eventually([] { return may_go_on.load(); });
    is_paused = false;
  });
  pthread_kill(threads[1], SIGUSR1);
  // ThreadSanitizer holds a signal back until its thread wakes.
  ASSERT_TRUE(eventually([] {
    times_run(1, Turnout::timely);
    return is_paused.load();
  }));
  for (const Turnout turnout : {Turnout::uncrowded, Turnout::timely})
    EXPECT_THAT(times_run(100, turnout), Each(1));
  EXPECT_TRUE(is_paused);
  may_go_on = true;
  EXPECT_TRUE(on_each_thread(kTeam, [](auto) {}));
  std::signal(SIGUSR1, usual);
}

TEST_F(Sharing, ManyCallersRunEachTaskOnceWhileTheLimitChanges) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      omp_set_num_threads(kTeam);
      for (int step = 0; step < 2000; ++step) {
        limit_threads(1 + step % kTeam);
        const Turnout turnout = step % 100 == 1 ? Turnout::full : static_cast<Turnout>(step % 2);
        ASSERT_EQ(times_run(200, turnout), std::vector(200, 1));
      }
    });
  }
}

TEST_F(Sharing, NestedWorkAndOpenMpRegionsHaveOneThread) {
  std::array<int, kTeam> inside{};
  EXPECT_TRUE(on_each_thread(kTeam, [&](auto task) { inside[task] = host_threads(); }));
  EXPECT_THAT(inside, Each(1));
  EXPECT_EQ(host_threads(), kTeam);
// Clang makes no region for libgomp, and ThreadSanitizer cannot see how libgomp orders one.
#if defined(_OPENMP) && !defined(__SANITIZE_THREAD__)
  int most = 0;
#pragma omp parallel reduction(max : most)
  most = host_threads();
  EXPECT_EQ(most, 1);
#endif
}

TEST_F(Sharing, AnotherThreadsExceptionReachesTheCaller) {
  const auto fail_elsewhere = [](auto task) {
    if (task > 0) throw std::range_error("task");
  };
  EXPECT_THROW(on_each_thread(kTeam, fail_elsewhere), std::range_error);
  EXPECT_TRUE(on_each_thread(kTeam, [](auto) {}));
}

TEST_F(Sharing, LoadingReportsItsLowestFailure) {
  std::atomic<bool> has_later_failed = false;
  const auto load = [&](std::int64_t index) {
    if (index == 1) eventually([&] { return has_later_failed.load(); });
    if (index == 7) has_later_failed = true;
    if (index == 1 || index == 7) throw std::range_error(std::to_string(index));
  };
  EXPECT_THAT([&] { io::parallel_for(20, load); },
              testing::ThrowsMessage<std::range_error>(testing::StrEq("1")));
  EXPECT_TRUE(has_later_failed);
}

TEST_F(Sharing, ThreadsAreNotBoundToTheCallersCore) {
  const int processors = omp_get_num_procs();
  std::array<int, kTeam> allowed{};
  EXPECT_TRUE(on_each_thread(kTeam, [&](auto task) { allowed[task] = allowed_processors(); }));
  EXPECT_THAT(std::span(allowed).subspan(1), Each(processors));
  detail::work_together(kTeam, 0, [&](std::size_t i) { allowed[i] = allowed_processors(); });
  EXPECT_THAT(std::span(allowed).subspan(1), Each(processors));
}

TEST_F(Sharing, HostDevicesDivideTheThreadsAndLeaveTheSettingAsItWas) {
  omp_set_num_threads(8);
  limit_threads(6);
  std::array<int, 2> each{};
  detail::work_together(2, 2, [&](std::size_t i) { each[i] = host_threads(); });
  EXPECT_THAT(each, Each(3));
  limit_threads(std::nullopt);
  EXPECT_EQ(host_threads(), 8);
}

TEST_F(Sharing, AStepGoesOnWithoutThreadsThatCannotStart) {
  std::jthread([] {
    omp_set_num_threads(kTeam);
    {
      const NoNewThreads refusal;
      EXPECT_THAT(times_run(100, Turnout::timely), Each(1));
      EXPECT_THROW(detail::work_together(64, 0, [](std::size_t) { FAIL(); }), DeviceError);
    }
    EXPECT_TRUE(eventually([] {
      std::atomic<int> members = 0;
      share_work(kTeam, Turnout::full, [&](int) { ++members; });
      return members == kTeam;
    }));
  }).join();
}

TEST_F(Sharing, ADestructorComputesAfterItsThreadsTeamHasEnded) {
  struct Last {
    ~Last() { *times = times_run(100, Turnout::timely); }
    std::vector<int>* times;
  };
  std::vector<int> times;
  std::jthread([&] {
    omp_set_num_threads(kTeam);
    thread_local const Last last{&times};
    EXPECT_TRUE(on_each_thread(kTeam, [](auto) {}));
  }).join();
  EXPECT_EQ(times, std::vector(100, 1));
}

}  // namespace
}  // namespace topos::test
