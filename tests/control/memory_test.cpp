// The bytes that reverse mode holds for a loop.

#include "tests/control/support.hpp"

namespace topos::test {
namespace {

constexpr std::int64_t kWidth = 4096;
constexpr std::int64_t kRowBytes = 4 * kWidth;

Tensor on_cpu(float value) { return tensor(std::vector(kWidth, value), {kWidth}).to("cpu"); }

Unary repeated(std::int64_t steps, const Unary& step) {
  return [=](const Tensor& x) {
    return last_carry([&](const Tensor& carry, const Tensor&) { return step(carry); }, x,
                      iota(steps));
  };
}

/// How many tensors like x the pullback holds, beside x and a few scalars.
std::int64_t rows_held(const Unary& f) {
  const Tensor x = on_cpu(0.5);
  vjp(f, x);
  const std::int64_t before = counters("cpu").live_bytes;
  const auto pullback = vjp(f, x).second;
  const std::int64_t bytes = counters("cpu").live_bytes - before;
  EXPECT_LT(bytes % kRowBytes, 1024);
  return bytes / kRowBytes;
}

/// The derivative of each `tanh` reads its result.
Tensor three_costly(const Tensor& x) { return tanh(tanh(tanh(x))); }

TEST(ReverseMode, StacksEachCostlyValueOfAScanOnce) {
  EXPECT_EQ(rows_held(repeated(16, three_costly)), 3 * 16);
  EXPECT_EQ(rows_held(repeated(64, three_costly)), 3 * 64);
}

TEST(ReverseMode, StacksOnlyTheCarryForArithmeticAndNothingForALinearStep) {
  const Unary polynomial = [](Tensor x) {
    for (int i = 0; i < 20; ++i) x = x - x * x / 4;
    return x;
  };
  EXPECT_EQ(rows_held(repeated(16, polynomial)), 16);
  EXPECT_EQ(rows_held(repeated(16, [](const Tensor& x) { return x / 2 + 1; })), 0);
}

TEST(ReverseMode, StacksNothingThatIsTheSameAtEveryStep) {
  const Tensor w = on_cpu(0.25);
  EXPECT_EQ(rows_held(repeated(16, [&](const Tensor& x) { return x * exp(w) * w; })), 1);
  const Unary threaded = [&](const Tensor& x) {
    using Pair = std::pair<Tensor, Tensor>;
    const auto step = [](const Pair& c, const Tensor&) {
      return std::pair{Pair{c.first * c.second, c.second}, std::tuple{}};
    };
    return scan(step, Pair{x, w}, iota(16)).first.first;
  };
  EXPECT_EQ(rows_held(threaded), 0);
}

TEST(ReverseMode, SetsAsideMaxRowsForIterate) {
  const Unary f = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return max(t) < 0.4; }, three_costly, x, 10);
  };
  EXPECT_EQ(rows_held(f), 3 * 10);
}

TEST(Remat, KeepsTheCarryOfEachStepOrOfEachBlock) {
  EXPECT_EQ(rows_held(repeated(64, remat(three_costly))), 64);
  EXPECT_EQ(rows_held(repeated(8, remat(repeated(8, three_costly)))), 8);
  EXPECT_EQ(rows_held(remat(repeated(64, three_costly))), 0);
}

TEST(Remat, CutsThePeakOfAPlanAndChangesNoBit) {
  const auto plain = jit(gradient_of(summed(repeated(256, three_costly))));
  const auto blocks =
      jit(gradient_of(summed(repeated(16, remat(repeated(16, remat(three_costly)))))));
  const Tensor x = Random(1).tensor({kWidth}).to("cpu");
  EXPECT_GE(plain.plan(x).arena_bytes, 3 * 256 * kRowBytes);
  EXPECT_LE(plain.plan(x).arena_bytes, (3 * 256 + 16) * kRowBytes);
  EXPECT_LE(blocks.plan(x).arena_bytes, (16 + 16 + 16) * kRowBytes);
  EXPECT_EQ(digest({blocks(x)}), digest({plain(x)}));
}

}  // namespace
}  // namespace topos::test
