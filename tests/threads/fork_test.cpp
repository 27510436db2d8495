// A child of `fork` computes on the host, whatever its parent has done or is doing.

#include <atomic>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iostream>
#include <mutex>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/tensor/locks.hpp"
#include "tests/threads/meeting.hpp"
#include "topos/io.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

class Fork : public testing::Test {
 protected:
  Fork() { omp_set_num_threads(4); }
};

/// Whether `holds` gives true in a child. An alarm ends a child that hangs.
testing::AssertionResult in_child(const std::function<bool()>& holds) {
  const pid_t child = fork();
  if (child < 0) return testing::AssertionFailure() << "fork failed";
  if (child == 0) {
    alarm(60);
    try {
      std::_Exit(holds() ? EXIT_SUCCESS : EXIT_FAILURE);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      std::_Exit(EXIT_FAILURE);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the child's wait status is " << status;
}

Tensor times_ones(const Tensor& x) { return matmul(x, ones(x.shape())); }

/// Whether `product` multiplies a square of ones by itself.
template <class Product>
bool multiplies(const Product& product, std::int64_t side, const Placement& placement = "cpu") {
  return product(ones({side, side}).to(placement)).template to_vector<float>() ==
         std::vector(side * side, static_cast<float>(side));
}

bool has_a_team() {
  return on_each_thread(4, [](auto) {});
}

TEST_F(Fork, AChildAndItsChildMultiplyOnThreadsOfTheirOwn) {
  const auto works = [] { return multiplies(times_ones, 256) && has_a_team(); };
  ASSERT_TRUE(works());
  EXPECT_TRUE(in_child([&] { return works() && in_child(works); }));
  EXPECT_TRUE(works());
}

TEST_F(Fork, AChildLoadsAndRunsModelsAfterItsParent) {
  const auto load = [] { return io::load_model("random:1024x4").to("cpu"); };
  const io::Model model = load();
  const io::NamedTensors inputs{{model.inputs().at(0).name, ones({64, 1024})}};
  const auto run = [&](const io::Model& some) {
    return some(inputs).begin()->second.to_vector<float>();
  };
  const std::vector<float> expected = run(model.to("reference"));
  EXPECT_TRUE(in_child([&] { return run(model) == expected && run(load()) == expected; }));
}

TEST_F(Fork, AChildUsesSeveralHostDevices) {
  const auto works = [] {
    return multiplies(times_ones, 256, Placement::split({"cpu:0", "cpu:1"}, 0));
  };
  ASSERT_TRUE(works());
  EXPECT_TRUE(in_child(works));
}

TEST_F(Fork, AChildsThreadEndsWithoutItsParentsTeam) {
  std::jthread([] {
    omp_set_num_threads(4);
    ASSERT_TRUE(has_a_team());
    // This handler runs after the thread's own objects are destroyed.
    EXPECT_TRUE(in_child([]() -> bool {
      std::atexit([] { std::_Exit(multiplies(times_ones, 256) ? EXIT_SUCCESS : EXIT_FAILURE); });
      std::exit(EXIT_FAILURE);
    }));
  }).join();
}

TEST_F(Fork, WaitsUntilAnotherThreadHasLeftALock) {
  std::mutex mutex;
  std::atomic<int> halves_done = 0;
  const std::jthread writer([&] {
    const detail::Lock lock(mutex);
    ++halves_done;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    ++halves_done;
  });
  ASSERT_TRUE(eventually([&] { return halves_done > 0; }));
  EXPECT_TRUE(in_child([&] { return halves_done == 2 && mutex.try_lock(); }));
}

TEST_F(Fork, AChildCallsAFunctionThatAnotherThreadWasTracing) {
  const pid_t parent = getpid();
  std::atomic<bool> is_tracing = false, has_forked = false;
  const auto site = jit([&](const Tensor& x) {
    is_tracing = true;
    if (getpid() == parent) eventually([&] { return has_forked.load(); });
    return times_ones(x);
  });
  const std::jthread tracer([&] { EXPECT_TRUE(multiplies(site, 8)); });
  ASSERT_TRUE(eventually([&] { return is_tracing.load(); }));
  EXPECT_TRUE(in_child([&] { return multiplies(site, 8); }));
  has_forked = true;
}

TEST_F(Fork, AChildComputesWhateverBusyThreadsWereDoing) {
  const auto site = jit([](const Tensor& x) { return times_ones(x); });
  const std::vector<std::function<bool(int)>> jobs{
      // Large blocks come from the block cache.
      [](int turn) { return multiplies(times_ones, 128 + turn % 8); },
      // So many shapes are planned again and again.
      [&](int turn) { return multiplies(site, 1 + turn % 100); },
      [&](int) { return multiplies(site, 16, Placement::split({"cpu:0", "cpu:1"}, 0)); }};
  std::vector<std::jthread> busy;
  busy.reserve(jobs.size());
  for (const auto& job : jobs) {
    ASSERT_TRUE(job(0));
    busy.emplace_back([&job](const std::stop_token& stop) {
      for (int turn = 0; !stop.stop_requested(); ++turn) ASSERT_TRUE(job(turn));
    });
  }
  for (int turn = 0; turn < 50; ++turn) {
    ASSERT_TRUE(in_child(
        [&] { return std::ranges::all_of(jobs, [&](const auto& job) { return job(turn); }); }));
  }
}

}  // namespace
}  // namespace topos::test
