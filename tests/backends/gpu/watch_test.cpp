// Calls that run a step at a time.

#include <gmock/gmock.h>

#include "backends/gpu/runtime/ceilings.hpp"
#include "core/runtime/profiler.hpp"
#include "tests/backends/gpu/support.hpp"
#include "tests/support/real_compilers.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

std::string marks;

constexpr abi::Ranges kRecordingRanges{abi::kRangesVersion,
                                       [](const char* name) { marks += '(' + std::string(name); },
                                       [] { marks += ')'; }};

class GpuWatch : public GpuTest {
 protected:
  /// A scan of two steps.
  static Tensor centred_often(const Tensor& x, std::int64_t times) {
    const auto step = [](const Tensor& c, const Tensor& /*number*/) {
      return std::pair{c - sum(c), std::tuple{}};
    };
    return scan(step, x, iota(times)).first;
  }

  std::int64_t replays() const { return backend().context().replays; }
};

TEST_P(GpuWatch, RangesNestAsStepsDoAndOnlyWhenAskedFor) {
  const auto site = jit([](const Tensor& x) { return centred_often(x, 2); });
  const Tensor x = random_.tensor({40}).to(device());
  detail::gpu::Context& context = backend().context();
  const abi::Ranges* const own = std::exchange(context.ranges, &kRecordingRanges);
  marks.clear();
  const Tensor plain = site(x);
  EXPECT_EQ(marks, "");
  context.marks_every_call = true;
  const Tensor marked = site(x);
  context.marks_every_call = false;
  context.ranges = own;

  const std::string body = "(1.1 reduce by add over 40 elements)(1.2 map)";
  EXPECT_EQ(marks, "(1 scan 2 rows" + body + body + ")");
  EXPECT_EQ(digest({marked}), digest({plain}));
}

TEST_P(GpuWatch, ALongLoopIsTimedWholeAndGraphsComeBackAfterwards) {
  constexpr std::int64_t kTimes = 600;  // More runs than wait to be read at once.
  const auto site = jit([](const Tensor& x) { return centred_often(x, kTimes); });
  const Tensor x = random_.tensor({40}).to(device());
  const std::int64_t replayed = replays();
  {
    detail::Profiler profiler;
    site(x);
    const std::vector<detail::StepRun> runs = profiler.take_runs();
    ASSERT_EQ(runs.size(), 2 * kTimes + 1);
    double last = runs.back().start;
    for (const detail::StepRun& run : std::span(runs).first(2 * kTimes)) {
      ASSERT_GE(run.start, last);
      ASSERT_GE(run.end, run.start);
      last = run.end;
    }
    EXPECT_GT(last, runs.back().start);
    EXPECT_LE(last, runs.back().end);
  }
  EXPECT_EQ(replays(), replayed);
  site(x);
  EXPECT_EQ(replays() > replayed, backend().context().device.captures_graphs);
}

TOPOS_ON_SETUPS(GpuWatch, kGpuSetups);

class CeilingKernels : public RealCompiler {};

TEST_P(CeilingKernels, DoNotSpill) {
  EXPECT_TRUE(compiles_without_spills(detail::gpu::ceilings_source()));
}

TOPOS_FOR_REAL_COMPILERS(CeilingKernels);

}  // namespace
}  // namespace topos::test
