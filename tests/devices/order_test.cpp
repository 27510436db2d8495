// Each device against the documented order of each sum, written out again here, and against sums
// in higher precision.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace topos::test {
namespace {

using Order = DeviceTest;

/// The documented tree, top down: within a block, the even positions' sum plus the odd ones'.
float tree_sum(const std::vector<float>& terms) {
  if (terms.size() == 1) return terms[0];
  std::vector<std::vector<float>> parts(terms.size() > 1024 ? (terms.size() + 1023) / 1024 : 2);
  for (std::size_t i = 0; i < terms.size(); ++i)
    parts[terms.size() > 1024 ? i / 1024 : i % 2].push_back(terms[i]);
  std::vector<float> sums;
  sums.reserve(parts.size());
  for (const auto& part : parts) sums.push_back(tree_sum(part));
  return sums.size() == 2 ? sums[0] + sums[1] : tree_sum(sums);
}

float chunked_dot(const std::vector<float>& a, const std::vector<float>& b) {
  float total = -0.0F;
  float chunk = 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    chunk = std::fma(a[k], b[k], chunk);
    if (k % 256 == 255 || k + 1 == a.size()) total += std::exchange(chunk, 0.0F);
  }
  return total;
}

TEST_P(Order, SumsFollowTheTreeOnAnyAxis) {
  const auto sums = jit([](const Tensor& x) {
    const Shape wide{x.shape()[0], 33};
    return std::array{sum(x), sum(broadcast_to(reshape(x, {wide[0], 1}), wide), {0})};
  });
  for (const std::int64_t length : {3, 100, 1024, 5003}) {
    const Tensor x = Random(length).tensor({length});
    const float expected = tree_sum(x.to_vector<float>());
    const auto [inner, outer] = sums(x.to(device()));
    EXPECT_EQ(inner.item<float>(), expected) << length;
    EXPECT_THAT(outer.to_vector<float>(), testing::Each(expected)) << length;
  }
}

TEST_P(Order, ManyLinesFollowTheTreeTogether) {
  const auto sums = jit([](const Tensor& x) { return sum(x, {1}); });
  for (const std::int64_t length : {65, 384, 513}) {
    const Tensor x = Random(length).tensor({37, length});
    std::vector<float> expected(37);
    for (std::int64_t line = 0; line < 37; ++line)
      expected[line] = tree_sum(slice(x, 0, line, line + 1).to_vector<float>());
    EXPECT_EQ(sums(x.to(device())).to_vector<float>(), expected) << length;
    expect_reference_bits([](const Tensor& y) { return moments(y, {1}).variance; }, x);
  }
}

TEST_P(Order, ALongSumIsAsAccurateAsAPairwiseOne) {
  // Added one by one in f32, these would be off by a percent.
  constexpr std::int64_t kCount = 1'100'003;
  const auto total = jit([](const Tensor& x) { return sum(broadcast_to(x, {kCount})); });
  const double exact = double{0.1F} * kCount;
  EXPECT_NEAR(total(scalar(0.1F).to(device())).item<float>(), exact, exact * 3e-7);
}

TEST_P(Order, MomentsAreAccurateAroundALargeMeanOnAnyAxis) {
  const auto both_ways = [](const Tensor& x) {
    const Moments along = moments(x, {0});
    const Moments across =
        moments(broadcast_to(reshape(x, {x.shape()[0], 1}), {x.shape()[0], 70}), {0});
    return std::array{along.mean, along.variance, across.mean, across.variance};
  };
  for (const std::int64_t length : {7, 1024, 5003}) {
    const Tensor x = Random(length).tensor({length}) + 1000;
    const std::vector<double> values = doubles(x);
    const double centre = std::reduce(values.begin(), values.end()) / static_cast<double>(length);
    double variance = 0;
    for (const double value : values)
      variance += std::pow(value - centre, 2) / static_cast<double>(length);

    expect_reference_bits(both_ways, x);
    const auto found = jit(both_ways)(x.to(device()));
    // The textbook formula, E[x^2] - E[x]^2, is off by a tenth here.
    EXPECT_NEAR(found[0].item<float>(), centre, centre * 2e-7) << length;
    EXPECT_NEAR(found[1].item<float>(), variance, variance * 2e-4) << length;
    EXPECT_THAT(found[2].to_vector<float>(), testing::Each(found[0].item<float>()));
    EXPECT_THAT(found[3].to_vector<float>(), testing::Each(found[1].item<float>()));
  }
}

TEST_P(Order, AWholeBlockOfMomentsKeepsAnInfinity) {
  const auto with_one = [](const Tensor& x) { return mean(where(iota(2048) == 700, INFINITY, x)); };
  EXPECT_EQ(jit(with_one)(ones({2048}).to(device())).item<float>(), INFINITY);
}

TEST_P(Order, ADeepProductOfTransposedFactorsKeepsItsBits) {
  Random random(8);
  const auto gradients = [](const Tensor& x, const Tensor& y) {
    return std::pair{matmul(transpose(x), y),
                     matmul(transpose(slice(x, 1, 0, 9)), slice(y, 1, 0, 16))};
  };
  expect_reference_bits(gradients, random.tensor({2100, 130}), random.tensor({2100, 20}));
}

TEST_P(Order, EveryProductFollowsTheChunkedChain) {
  for (const std::int64_t length : {5, 256, 257, 1500}) {
    Random random(length);
    const Tensor a = random.tensor({length});
    const Tensor b = random.tensor({length});
    std::vector<std::int32_t> positions(length);
    std::iota(positions.begin(), positions.end(), 0);
    const SparseTensor row = csr({0, length}, positions, a, {1, length});
    const SparseTensor column = transposed(row);
    const auto products = jit([&](const Tensor& x, const SparseTensor& r, const SparseTensor& c) {
      return std::array{matmul(a, x), matmul(row, x), matmul(x, column), matmul(r, x),
                        matmul(x, c)};
    });
    const float expected = chunked_dot(a.to_vector<float>(), b.to_vector<float>());
    for (const Tensor& product : products(b.to(device()), row, column)) {
      EXPECT_EQ(product.item<float>(), expected) << length;
    }
  }
}

TEST_P(Order, ZerosKeepTheirSigns) {
  const auto signs = jit([](const Tensor& minus, const Tensor& both) {
    return std::array{sum(minus), min(both), max(both), matmul(minus, both), relu(sum(minus))};
  });
  std::vector<bool> negative;
  for (const Tensor& zero :
       signs(full({3}, -0.0).to(device()), tensor<float>({0, -0.0F, 0}, {3}))) {
    negative.push_back(std::signbit(zero.item<float>()));
  }
  EXPECT_THAT(negative, testing::ElementsAreArray({true, true, false, false, false}));
}

TEST_P(Order, AGradientAddsItsTermsFromTheLastTracedToTheFirst) {
  const auto slope = [&](const std::vector<float>& factors) {
    const auto function = [&](const Tensor& x) {
      Tensor total = scalar(0.0F);
      for (const float factor : factors) total = total + x * factor;
      return total;
    };
    return jit(grad(function))(scalar(1.0F).to(device())).item<float>();
  };
  // In f32, 2^24 + 1 rounds to 2^24.
  EXPECT_EQ(slope({1, 0x1p24F, -0x1p24F}), 1);
  EXPECT_EQ(slope({-0x1p24F, 0x1p24F, 1}), 0);
}

// A change here is a change of kNumericsVersion.
TEST_P(Order, TheDigestOfAMixedProgramIsPinned) {
  Random random(7);
  const SparseTensor w = random.sparse({40, 30}, 300);
  const auto program = jit([&](const Tensor& x, const Tensor& m) {
    return std::vector{sum(tanh(matmul(x, w) * 0.1), {0}), sum(exp(matmul(m, x)))};
  });
  const Tensor x = random.tensor({1100, 40});
  EXPECT_EQ(digest(program(x.to(device()), random.tensor({30, 1100}))),
            "e1c1559f2e8a3ae781f5c9fe212e8c27");
}

#if defined(__x86_64__)
TEST_P(Order, TheCallersFlushToZeroChangesNothing) {
  constexpr unsigned kFlushAndDenormalsAreZero = 0x8040;
  const SparseTensor half = csr<float>({0, 1}, {0}, {0.5F}, {1, 1});
  const auto halve =
      jit([&](const Tensor& x) { return std::pair{x * 0.5 + 0x1p-149, matmul(x, half)}; });
  const Tensor tiny = tensor<float>(std::vector(120'000, 0x1p-140F), {120'000, 1}).to(device());

  const unsigned saved = _mm_getcsr();
  _mm_setcsr(saved | kFlushAndDenormalsAreZero);
  const auto [mapped, product] = halve(tiny);
  const std::vector<float> first = mapped.to_vector<float>();
  const std::vector<float> second = product.to_vector<float>();
  const unsigned after = _mm_getcsr();
  _mm_setcsr(saved);

  EXPECT_EQ(after & kFlushAndDenormalsAreZero, kFlushAndDenormalsAreZero);
  EXPECT_EQ(std::ranges::count(first, 0x1.01p-141F), 120'000);
  EXPECT_EQ(std::ranges::count(second, 0x1p-141F), 120'000);
}
#endif

TOPOS_ON_SETUPS(Order, all_setups());

}  // namespace
}  // namespace topos::test
