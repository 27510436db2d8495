// What a failing driver, a full card and one thread's mistake leave of the library.

#include <barrier>
#include <filesystem>
#include <set>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <omp.h>

#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

class DriverFailures : public GpuTest {
 protected:
  /// Makes each driver call of `work` fail in turn, alone and with all later ones. `work` makes
  /// what it needs, and calls the function that it is given on each step that may fail; it gives a
  /// digest. A step that failed is repeated with a sound driver, and the digest must be right.
  using Attempt = std::function<void(const std::function<void()>&)>;
  void sweep(const std::function<std::string(DeviceId, const Attempt&)>& work, int least_calls) {
    const Attempt plainly = [](const std::function<void()>& step) { step(); };
    const std::string expected = work("reference", plainly);
    ASSERT_EQ(work(device(), plainly), expected);
    const std::int64_t live = counters(device()).live_bytes;
    int calls = 0;
    for (const char* later : {"+", ""}) {
      for (int call = 1; *later == '+' || call <= calls; ++call) {
        const std::string fault = fmt::format("any:{}{}", call, later);
        SCOPED_TRACE(fault);
        std::optional<ScopedVariable> armed(std::in_place, "TOPOS_EMULATOR_FAULT", fault.c_str());
        const Attempt retrying = [&](const std::function<void()>& step) {
          try {
            step();
          } catch (const DeviceError& error) {
            EXPECT_THAT(error.what(), HasSubstr("injected fault"));
            armed.reset();
            step();
          }
        };
        ASSERT_EQ(work(device(), retrying), expected);
        const bool passed_all = armed.has_value() && *later == '+';
        armed.reset();
        ASSERT_EQ(counters(device()).live_bytes, live);
        if (!passed_all) continue;
        calls = call;
        EXPECT_GT(calls, least_calls);
        break;
      }
    }
  }
};

// It uploads, compiles, sorts a pattern, checks indices, loops on a predicate, and is called often
// enough to be captured and replayed. Another thread reads its result.
TEST_P(DriverFailures, AnyCallMayFailAndTheNextAttemptSucceeds) {
  const auto work = [](DeviceId device, const Attempt& attempt) {
    const SparseTensor matrix = csr<float>({0, 2, 3}, {1, 0, 1}, {2, 1, 3}, {2, 2});
    const auto site = jit([](const SparseTensor& w, const Tensor& x, const Tensor& rows) {
      const Tensor y = take(matmul(x, w), rows);
      return iterate(
          9, [](const Tensor& t) { return max(t) < 8; }, [](const Tensor& t) { return t / 2; }, y);
    });
    const Tensor rows = tensor<int>({1, 0}, {2});
    Tensor x;
    attempt([&] { x = tensor<float>({1, 2, 3, 4}, {2, 2}).to(device); });
    for (int call = 0; call < 3; ++call) attempt([&] { x = site(matrix, x, rows); });
    std::string result;
    std::jthread([&] { attempt([&] { result = digest({x}); }); }).join();
    return result;
  };
  sweep(work, 50);
}

// A card's work is deferred, so the reader's stream must wait for the writer's.
TEST_P(DriverFailures, AFailedEventLeavesNoStreamAheadOfAnother) {
  const auto work = [](DeviceId device, const Attempt& attempt) {
    static int round = 0;
    const std::vector<int> values(64, ++round);
    Tensor x;
    attempt([&] { x = tensor(values, {64}).to(device); });
    bool same = false;
    std::jthread([&] { attempt([&] { same = x.to_vector<int>() == values; }); }).join();
    return std::string(same ? "fresh" : "stale");
  };
  sweep(work, 3);
}

TEST_P(DriverFailures, EachKindOfCallCanBeChosen) {
  const auto negated = [&] {
    return jit([](const Tensor& t) { return -t; })(tensor<float>({1, 2}, {2}).to(device()));
  };
  for (const char* kind : {"compile", "copy", "launch"}) {
    const ScopedVariable armed("TOPOS_EMULATOR_FAULT", (kind + std::string(":1")).c_str());
    EXPECT_THAT(thrown<DeviceError>(negated), HasSubstr(std::string("injected fault: ") + kind));
    EXPECT_THAT(negated().to_vector<float>(), testing::ElementsAreArray({-1, -2}));
  }
  const ScopedVariable full("TOPOS_EMULATOR_FAULT", "allocate:1+");
  EXPECT_THAT(
      thrown<DeviceError>([&] { tensor(std::vector<int>(777'777), {777'777}).to(device()); }),
      HasSubstr("out of memory"));
  const ScopedVariable misspelt("TOPOS_EMULATOR_FAULT", "lunch:1");
  EXPECT_THAT(thrown<DeviceError>(negated), HasSubstr("expected KIND:N"));
}

TOPOS_ON_SETUPS(DriverFailures, std::vector<DeviceSetup>({{"emu32", "emu32"}}));

using SharedDevice = DeviceTest;

TEST_P(SharedDevice, OneThreadsBadIndexFailsOnlyItsOwnCall) {
  constexpr int kThreads = 4;
  const Tensor table = tensor<int>({10, 11, 12, 13}, {4}).to(device());
  const auto look_up = jit([&](const Tensor& index) { return take(table, index); });
  std::barrier all_started(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 20; ++round) {
        const bool errs = round % kThreads == thread;
        Tensor result;
        const std::string early =
            thrown<RequireError>([&] { result = look_up(scalar(errs ? 100 + round : thread)); });
        all_started.arrive_and_wait();
        if (!errs) {
          EXPECT_EQ(result.item<int>(), 10 + thread);
          continue;
        }
        const std::string message =
            early.starts_with("take") ? early : thrown<RequireError>([&] { result.item<int>(); });
        EXPECT_THAT(message, HasSubstr(fmt::format("the index {} ", 100 + round)));
      }
    });
  }
}

TEST_P(SharedDevice, ACallPastTheMemoryLimitFailsAndSmallerOnesGoOn) {
  constexpr std::int64_t kRoom = 64 << 20;
  const Tensor one = scalar(std::uint8_t{1}).to(device());
  const auto filled = [&](std::int64_t bytes) {
    return jit([=](const Tensor& x) { return broadcast_to(x, {bytes}) + x; })(one);
  };
  const std::int64_t live = counters(device()).live_bytes;
  limit_memory(device(), live + kRoom);
  EXPECT_THAT(thrown<DeviceError>([&] { filled(3 * kRoom); }),
              HasSubstr(std::to_string(live + kRoom)));
  EXPECT_EQ(filled(3).to_vector<std::uint8_t>(), std::vector<std::uint8_t>(3, 2));
  limit_memory(device(), std::nullopt);
  EXPECT_EQ(counters(device()).live_bytes, live);
  EXPECT_THROW(limit_memory(device(), -1), InputError);
}

TOPOS_ON_SETUPS(SharedDevice,
                std::vector<DeviceSetup>({{"cpu", "cpu"}, {"emu32", "emu32"}, {"gpu", "gpu"}}));

// Each thread that needs a team starts its own, so a new thread shows the team's size.
TEST(ThreadLimit, CapsTheThreadsThatACallStarts) {
  const Tensor x = ones({256, 256}).to("cpu");
  const auto square = jit([](const Tensor& t) { return max(matmul(t, t)); });
  const auto threads_started = [&](std::optional<int> limit) {
    const auto running = [] {
      const std::filesystem::directory_iterator tasks("/proc/self/task");
      return std::set<std::filesystem::path>(begin(tasks), end(tasks));
    };
    limit_threads(limit);
    std::filesystem::path caller;
    std::vector<std::filesystem::path> started;
    std::jthread([&] {
      caller = std::filesystem::canonical("/proc/thread-self");
      omp_set_num_threads(4);
      const auto before = running();
      EXPECT_EQ(square(x).item<float>(), 256);
      std::ranges::set_difference(running(), before, std::back_inserter(started));
    }).join();
    // A joined thread is listed a while longer, and a listing made as it goes may miss another.
    const auto is_listed = [](const auto& task) { return std::filesystem::exists(task); };
    while (is_listed(caller) || std::ranges::any_of(started, is_listed)) std::this_thread::yield();
    return started.size();
  };
  EXPECT_EQ(threads_started(std::nullopt), 3);
  EXPECT_EQ(threads_started(2), 1);
  EXPECT_EQ(threads_started(1), 0);
  EXPECT_EQ(threads_started(std::nullopt), 3);
  EXPECT_THROW(limit_threads(0), InputError);
}

}  // namespace
}  // namespace topos::test
