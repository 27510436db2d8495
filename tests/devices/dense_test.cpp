// Reductions, matrix products and `require` on every device, against the reference.

#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Dense = DeviceTest;

TEST_P(Dense, ReductionsAgreeOverEverySetOfAxes) {
  const auto all_axes = [](const Tensor& x) {
    std::vector<Tensor> sums;
    for (const Axes& axes : {Axes{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}})
      sums.push_back(sum(x, axes));
    return sums;
  };
  for (const Shape& shape : {Shape{3, 1030, 5}, {300, 7, 33}, {2, 3, 2100}, {1, 65, 1}}) {
    SCOPED_TRACE(to_string(shape));
    expect_reference_bits(all_axes, Random(1).tensor(shape));
  }
}

TEST_P(Dense, EveryReductionAgreesInEveryDType) {
  const auto reductions = [](const Tensor& flat) {
    const Tensor x = reshape(flat, {35, 70});
    if (x.dtype() == DType::boolean) return std::vector{any(x, {0}), all(x, {1})};
    return std::vector{sum(x, {1}), prod(x, {0}), max(x, {1}), min(x)};
  };
  for (const DType dtype : kAllDTypes) {
    SCOPED_TRACE(to_string(dtype));
    expect_reference_bits(reductions, Random(2).any_bits(35 * 70, dtype));
  }
}

TEST_P(Dense, WorkFusedAroundAReductionKeepsItsBits) {
  const auto softmax = [](const Tensor& x) {
    const Tensor e = exp(x - max(x, {1}, {.keepdims = true}));
    return std::pair{e / sum(e, {1}, {.keepdims = true}), sqrt(sum(x * x, {0})) > 3};
  };
  expect_reference_bits(softmax, Random(3).tensor({27, 1300}));
}

TEST_P(Dense, ProductsAgreeAtAwkwardSizes) {
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  Random random(4);
  for (const auto& [left, right] :
       std::vector<std::pair<Shape, Shape>>{{{1, 1}, {1, 1}},
                                            {{270, 33}, {33, 261}},
                                            {{7, 600}, {600, 65}},
                                            {{300, 70}, {70}},
                                            {{70}, {70, 300}},
                                            {{3, 1, 5, 9}, {4, 9, 17}}}) {
    SCOPED_TRACE(to_string(left) + " x " + to_string(right));
    expect_reference_bits(product, random.tensor(left), random.tensor(right));
  }
}

TEST_P(Dense, ProductsAgreeThroughViewsInEveryDType) {
  const auto layer = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return maximum(matmul(flip(x, 1), transpose(w)) + b, 0);
  };
  for (const DType dtype :
       {DType::i8, DType::i32, DType::u64, DType::bf16, DType::f32, DType::f64}) {
    SCOPED_TRACE(to_string(dtype));
    Random random(5);
    expect_reference_bits(layer, random.tensor({13, 290}, dtype), random.tensor({21, 290}, dtype),
                          random.tensor({21}, dtype));
  }
}

/// Two thirds of the columns are zeros of either sign in every row, and a few more in some rows.
Tensor mostly_zeros(Random& random, const Shape& shape, DType dtype) {
  const Tensor x = random.tensor(shape, dtype);
  const Tensor dead = sin(iota(shape[shape.rank() - 1], dtype) * 1.7) < 0.5;
  return where(dead, x * 0, relu(x));
}

TEST_P(Dense, AFactorOfMostlyZerosKeepsItsBits) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    SCOPED_TRACE(to_string(dtype));
    Random random(6);
    const Tensor w = random.tensor({531, 70}, dtype);
    expect_reference_bits([&](const Tensor& x) { return matmul(x, w); },
                          mostly_zeros(random, {20, 531}, dtype));
  }
  Random random(7);
  const Tensor filters = random.tensor({64, 16, 3, 3});
  const auto convolve = [&](const Tensor& x) {
    return conv(transpose(x, {0, 3, 1, 2}), filters, {.padding = {{1, 1}, {1, 1}}});
  };
  expect_reference_bits(convolve, mostly_zeros(random, {1, 5, 9, 16}, DType::f32));
}

TEST_P(Dense, ZerosTimesInfinityAreNaNAndZerosAfterAnUnderflowDecideItsSign) {
  constexpr std::int64_t kRows = 7, kDepth = 32, kColumns = 64;
  std::vector<float> x(kRows * kDepth, 0), w(kDepth * kColumns, 1);
  for (std::int64_t row = 0; row < kRows; ++row) x[row * kDepth] = 1e-30F;
  // The first term gives -0. In column 0 every later one is -0 too, and in column 1 they are +0.
  for (std::int64_t term = 0; term < kDepth; ++term) w[term * kColumns] = -1e-30F;
  w[1] = -1e-30F;
  const auto product = [&] {
    const Tensor weights = tensor(w, {kDepth, kColumns});
    const auto layer = jit([&](const Tensor& in) { return matmul(in, weights); });
    return layer(tensor(x, {kRows, kDepth}).to(device())).to_vector<float>();
  };
  const std::vector<float> finite = product();
  EXPECT_TRUE(finite[0] == 0 && std::signbit(finite[0]));
  EXPECT_TRUE(finite[1] == 0 && !std::signbit(finite[1]));
  EXPECT_EQ(finite[kColumns - 1], 1e-30F);
  w.back() = std::numeric_limits<float>::infinity();
  w[0] = w[1] = 1;
  EXPECT_TRUE(std::isnan(product().back()));
}

TEST_P(Dense, RequireNamesTheFirstFailureOfTheFirstCheck) {
  const auto guarded = jit([](const Tensor& x) {
    require(x < 10, "x is below 10");
    require(x >= 0, "x is not negative");
    return x + 1;
  });
  std::vector<float> values(120'000, 1);
  const auto run = [&] {
    return guarded(tensor(values, {3, 40'000}).to(device())).to_vector<float>();
  };
  values[5] = -1;
  values[41'000] = values[41'001] = values[119'000] = 11;
  EXPECT_EQ(thrown<RequireError>(run), "require: x is below 10 (false at [1, 1000] of [3, 40000])");
  values.assign(values.size(), 1);
  EXPECT_EQ(run().back(), 2);
}

TEST_P(Dense, AResultThatIsAnArgumentStillCarriesTheFault) {
  const auto guarded = jit([](const Tensor& x) {
    require(x > 0, "positive");
    return std::pair{x, x + 1};
  });
  EXPECT_EQ(guarded(scalar(3).to(device())).first.item<int>(), 3);
  EXPECT_EQ(thrown<RequireError>([&] { guarded(scalar(0).to(device())).first.item<int>(); }),
            "require: positive");
}

TEST_P(Dense, RequireThrowsWhenThereIsNoResultToRead) {
  EXPECT_EQ(thrown<RequireError>([&] { require(scalar(false).to(device()), "it \"holds\" {}"); }),
            "require: it \"holds\" {}");
}

TOPOS_ON_SETUPS(Dense, all_setups());

}  // namespace
}  // namespace topos::test
