// Worked values, on every device, where a formula meets 0 * inf, 0 / 0 or an overflow.

#include <cmath>
#include <span>

#include <gmock/gmock.h>

#include "core/ops/strong_zeros.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsNan;
using testing::Pointwise;

class Extremes : public DeviceTest {
 protected:
  Tensor here(const std::vector<float>& values, const Shape& shape,
              DType dtype = DType::f32) const {
    return cast(tensor(values, shape).to("reference"), dtype).to(device());
  }

  template <class Function>
  static std::vector<double> gradient_of(Function function, const Tensor& x) {
    return doubles(jit(grad([&](const Tensor& at) { return sum(function(at)); }))(x));
  }
};

TEST_P(Extremes, AZeroFactorWinsOnlyWhereIeeeHasNoAnswer) {
  const auto both = [](const Tensor& a, const Tensor& b) {
    const Tensor column = reshape(a, {a.shape()[0], 1});
    return stack({detail::strong_multiply(column, b), detail::strong_divide(column, b),
                  detail::strong_divide(b, column + b)});
  };
  const std::vector<float> given{0, -0.0F, 2, -INFINITY, NAN};
  const std::vector<double> found = doubles(jit(both)(here(given, {5}), here(given, {5})));
  for (std::size_t i = 0; i < 25; ++i) {
    const double a = given[i / 5];
    const double b = given[i % 5];
    const auto expected = [](double ieee, bool has_zero) {
      return testing::NanSensitiveDoubleEq(std::isnan(ieee) && has_zero ? 0 : ieee);
    };
    EXPECT_THAT(found[i], expected(a * b, a == 0 || b == 0)) << a << " * " << b;
    EXPECT_THAT(found[25 + i], expected(a / b, a == 0 || std::isinf(b))) << a << " / " << b;
  }
  EXPECT_TRUE(std::signbit(found[7]));
  Random random(3);
  for (const DType dtype : {DType::f32, DType::f64})
    expect_reference_bits(both, random.any_bits(19, dtype), random.any_bits(301, dtype));
}

TEST_P(Extremes, AZeroRowOverItsClampedNormHasAFiniteGradient) {
  const auto norm = [](const Tensor& x) { return sqrt(sum(x * x, {1}, {.keepdims = true})); };
  const Tensor x = here({0, 0, 3, 4}, {2, 2});
  EXPECT_THAT(gradient_of(norm, x), Pointwise(DoubleNear(1e-6), {0.0, 0.0, 0.6, 0.8}));
  EXPECT_THAT(gradient_of([&](const Tensor& t) { return t / maximum(norm(t), 0x1p-40); }, x),
              Pointwise(DoubleNear(1e-6), {0x1p40, 0x1p40, 0.032, -0.024}));
}

TEST_P(Extremes, ARowOfMinusInfinityAddsNothingToANestedLogsumexp) {
  const auto nested = [](const Tensor& x) { return logsumexp(logsumexp(x, {1}), {0}); };
  const Tensor x = here({-INFINITY, -INFINITY, 0, 0}, {2, 2});
  EXPECT_THAT(gradient_of(nested, x), ElementsAreArray<double>({0, 0, 0.5, 0.5}));
  EXPECT_THAT(doubles(jvp(nested, x, here({1, 1, 1, 0}, {2, 2})).second), ElementsAreArray({0.5}));
}

TEST_P(Extremes, ABranchThatIsNotTakenAddsNothingButATrueInfinityStays) {
  const Tensor x = here({-1, 0, 4}, {3});
  const auto guarded = [](const Tensor& t) { return where(t > 0, sqrt(t), 0); };
  EXPECT_THAT(gradient_of(guarded, x), ElementsAreArray<double>({0, 0, 0.25}));
  EXPECT_THAT(gradient_of(grad([&](const Tensor& t) { return sum(guarded(t)); }), x),
              ElementsAre(0, 0, -1.0 / 32));
  EXPECT_THAT(gradient_of([](const Tensor& t) { return sqrt(t); }, x),
              ElementsAre(IsNan(), INFINITY, 0.25));
}

TEST_P(Extremes, ALoopsGradientHasStrongZerosToo) {
  const auto decayed = [](const Tensor& rates) {
    const auto step = [](const Tensor& carry, const Tensor& rate) {
      return std::pair{carry / rate * rate, std::tuple{}};
    };
    const Tensor last = scan(step, ones({2}), rates).first;
    return where(abs(last) < 2, last, 0);
  };
  EXPECT_THAT(gradient_of(decayed, here({0, 2, INFINITY, 4}, {2, 2})), testing::Each(0));
}

TEST_P(Extremes, ALoopsStrongZerosHoldInEveryVectorOfColumns) {
  constexpr int kColumns = 512;
  std::vector<float> rates(kColumns, 2);
  std::vector<double> expected(kColumns, 4);
  for (int column = 0; column < kColumns; column += 83) {
    rates[column] = INFINITY;
    expected[column] = 0;
  }
  const Tensor rate = here(rates, {kColumns});
  const auto grown = [&](const Tensor& start) {
    const auto step = [&](const Tensor& carry, const Tensor& /*row*/) {
      return std::pair{carry * rate, std::tuple{}};
    };
    return minimum(scan(step, start, iota(2)).first, 5);
  };
  EXPECT_EQ(gradient_of(grown, here(std::vector<float>(kColumns, 1), {kColumns})), expected);
}

TEST_P(Extremes, AHeldElementLeavesASharedInfiniteSlopeInfinite) {
  const auto batch = [&](const Tensor& shared) {
    const auto element = [&](const Tensor& x) {
      return cond(x > 0, [&] { return sqrt(x * shared); }, [&] { return x; });
    };
    return vmap(element)(here({1, -1}, {2}));
  };
  EXPECT_THAT(gradient_of(batch, here({0}, {})), ElementsAre(INFINITY));
}

TEST_P(Extremes, AProductIsInRangeWhateverItsPartialProductsAre) {
  std::vector<float> factors;
  for (int pair = 0; pair < 2; ++pair) factors.insert(factors.end(), {0x3p100F, 0x1p-100F});
  const auto whole = [](const Tensor& x) { return prod(x); };
  EXPECT_THAT(gradient_of(whole, here(factors, {4})),
              ElementsAreArray({0x3p-100, 0x9p100, 0x3p-100, 0x9p100}));
  for (int pair = 0; pair < 600; ++pair) factors.insert(factors.end(), {16, 0.0625});
  EXPECT_THAT(doubles(jit(whole)(here(factors, {std::ssize(factors)}))), ElementsAreArray({9}));
}

TEST_P(Extremes, NormsAndSoftmaxTakeAnyMagnitude) {
  const auto all = jit([](const Tensor& x, const Tensor& logits) {
    return std::tuple{nn::LayerNorm::make(2)(x), nn::RmsNorm::make(2)(x), softmax(logits)};
  });
  const auto [centred, scaled, shares] = all(here({-1e30F, 1e30F}, {2}), here({0, INFINITY}, {2}));
  EXPECT_THAT(doubles(centred), Pointwise(DoubleNear(1e-6), {-1.0, 1.0}));
  EXPECT_THAT(doubles(scaled), Pointwise(DoubleNear(1e-6), {-1.0, 1.0}));
  EXPECT_THAT(doubles(shares), ElementsAreArray({0, 1}));
  const auto bare = jit([](const Tensor& x) { return nn::LayerNorm::make(2)(x, 0); });
  EXPECT_THAT(doubles(bare(here({-0x1p-100F, 0x1p-100F}, {2}))), ElementsAreArray({-1, 1}));
}

TEST_P(Extremes, AVarianceIsInRangeWhateverItsSumOfSquaresIs) {
  const auto both_ways = jit([](const Tensor& x) {
    return concatenate({variance(x, {1}), variance(transpose(x), {0})}, 0);
  });
  for (const std::int64_t length : {1000, 3072}) {
    // Equal sizes, one outlier, a variance that is too large, and an ordinary row.
    std::vector<float> rows(4 * length);
    for (std::int64_t i = 0; i < length; ++i) {
      const float sign = i % 2 == 0 ? 1 : -1;
      rows[i] = sign * 0x1p63F;
      rows[2 * length + i] = sign * 0x1p65F;
      rows[3 * length + i] = sign * 3;
    }
    rows[length + 7] = 0x1p68F;
    const double outlier = 0x1p136 * static_cast<double>(length - 1) / std::pow(length, 2);
    const std::vector<double> found = doubles(both_ways(here(rows, {4, length})));
    for (const std::size_t first : {0, 4}) {
      EXPECT_THAT(std::span(found).subspan(first, 4),
                  ElementsAre(DoubleNear(0x1p126, 0x1p106), DoubleNear(outlier, outlier * 1e-6),
                              INFINITY, DoubleNear(9, 1e-5)));
    }
  }
}

TEST_P(Extremes, HugeMomentsHaveTheReferencesBits) {
  const auto all = [](const Tensor& x, const Tensor& y) {
    return std::tuple{variance(x, {1}), variance(y, {0}), nn::LayerNorm::make(1030)(x * 0x1p60)};
  };
  Random random(4);
  expect_reference_bits(all, random.tensor({3, 1030}) * 0x1p62,
                        random.tensor({1024, 9}, DType::f64) * 0x1p510);
}

TEST_P(Extremes, BatchNormIsRightEvenWhereItsVarianceIsOutOfRange) {
  std::vector<float> rows;
  for (int pair = 0; pair < 500; ++pair) rows.insert(rows.end(), {1e18F, 1e20F, -1e18F, -1e20F});
  const auto train = jit([](const Tensor& x) {
    return nn::BatchNorm::make(2).train(x, nn::RunningStatistics::make(2));
  });
  const auto [output, running] = train(here(rows, {1000, 2}));
  EXPECT_THAT(doubles(slice(output, 0, 0, 2)),
              testing::Pointwise(DoubleNear(1e-6), {1, 1, -1, -1}));
  EXPECT_THAT(doubles(running.variance), ElementsAre(DoubleNear(1e38 / 999, 1e30), INFINITY));
}

TEST_P(Extremes, BatchNormHasEveryResultAndSlopeWhereItsSquaresOverflow) {
  const std::vector<float> pattern{1, 2, 4, -3}, weights{1, 0, 3, 2};
  const auto all = jit([](const Tensor& x, const Tensor& scale, const Tensor& dy) {
    const auto train = [&](const Tensor& at) { return batch_norm_training(at, scale, scale * 0); };
    return stack({train(x).output,
                  grad([&](const Tensor& at) { return sum(train(at).output * dy); })(x),
                  grad([&](const Tensor& at) { return sum(train(at).variance); })(x),
                  jvp([&](const Tensor& at) { return train(at).output; }, x, dy).second});
  });
  struct Case {
    float size, scale, cotangent;
  };
  for (const auto [size, scale, cotangent] : {Case{1e19, 1, 1},
                                              {1e19, 1e-17, 1},
                                              {1e19, 1, 1e12},
                                              {1e25, 1, 1},
                                              {1e36, 1, 1e4},
                                              {1e30, 1e-17, 1e17},
                                              {8e37, 1, 1e8}}) {
    const std::vector<double> found = doubles(
        all(here(pattern, {4, 1}) * size, here({scale}, {1}), here(weights, {4, 1}) * cotangent));
    // The pattern's mean is 1, the weights' is 1.5, and their covariance is 0.25.
    const double deviation = std::sqrt(6.5), slope = double{scale} * cotangent / (deviation * size);
    for (std::size_t i = 0; i < 4; ++i) {
      const double normal = (pattern[i] - 1) / deviation;
      EXPECT_NEAR(found[i] / scale, normal, 1e-5) << size;
      EXPECT_NEAR(found[4 + i] / slope, weights[i] - 1.5 - normal * 0.25 / deviation, 1e-5) << size;
      // The Jacobian is symmetric.
      EXPECT_NEAR(found[12 + i] / slope, found[4 + i] / slope, 1e-5) << size;
      EXPECT_NEAR(found[8 + i] / size, (pattern[i] - 1) / 2, 1e-5) << size;
    }
  }
}

TEST_P(Extremes, BatchNormTakesADistanceFromTheMeanThatOverflows) {
  const Tensor x = here({3e38, 3e38, 3e38, -3e38}, {4, 1});
  const double third = 1 / std::sqrt(3.0);
  EXPECT_THAT(doubles(batch_norm_training(x, ones({1}), zeros({1})).output),
              Pointwise(DoubleNear(1e-6), {third, third, third, -3 * third}));
}

TEST_P(Extremes, PlainBatchNormsOfOneShapeKeepTheirOwnAxisAndEpsilon) {
  const Tensor x = here({0, 2, 6, 8}, {2, 2});
  const auto output = [&](int axis, double epsilon) {
    BatchNormOptions options;
    options.channel_axis = axis;
    options.epsilon = epsilon;
    return doubles(batch_norm_training(x, ones({2}), zeros({2}), options).output);
  };
  EXPECT_THAT(output(1, 0), Pointwise(DoubleNear(1e-6), {-1, -1, 1, 1}));
  EXPECT_THAT(output(0, 0), ElementsAreArray({-1, 1, -1, 1}));
  EXPECT_THAT(output(0, 3), ElementsAreArray({-0.5, 0.5, -0.5, 0.5}));
}

TEST_P(Extremes, TheVarianceOfAConstantChannelHasItsCurvature) {
  const auto dispersion = [](const Tensor& x) {
    return sum(batch_norm_training(x, ones({1}), zeros({1})).variance);
  };
  EXPECT_THAT(doubles(jit(hessian(dispersion))(here({2, 2}, {2, 1}))),
              ElementsAreArray({0.5, -0.5, -0.5, 0.5}));
}

TEST_P(Extremes, BatchNormOfF16HoldsAVarianceThatF16CannotHold) {
  const Tensor x = here({-300, 300}, {2, 1}, DType::f16);
  const nn::BatchNorm layer = nn::BatchNorm::make(1, DType::f16);
  const auto train = jit([&](const Tensor& batch, const nn::RunningStatistics& running) {
    return layer.train(batch, running).second;
  });
  for (const DType dtype : {DType::f16, DType::f32}) {
    const nn::RunningStatistics running = train(x, nn::RunningStatistics::make(1, dtype));
    EXPECT_EQ(running.variance.dtype(), dtype);
    EXPECT_THAT(doubles(running.variance), ElementsAreArray({DoubleNear(18000, 1)}));
    EXPECT_THAT(doubles(layer(x, running)), Pointwise(DoubleNear(1e-3), {-2.236, 2.236}));
  }
  const Tensor larger = here({-1000, 1000}, {2, 1}, DType::f16);
  EXPECT_THAT(doubles(train(larger, nn::RunningStatistics::make(1)).variance),
              ElementsAreArray({DoubleNear(200'001, 1)}));
  EXPECT_THAT(thrown<RequireError>([&] {
                doubles(train(larger, nn::RunningStatistics::make(1, DType::f16)).variance);
              }),
              HasSubstr("too large for f16; keep them in f32"));
}

TOPOS_ON_SETUPS(Extremes, all_setups());

TEST(GuardedPlans, TakeNoMoreStepsThanThePlainFormulas) {
  const Tensor x = zeros({2, 3, 8, 8}).to("cpu");
  const auto steps = [&](const auto& function) { return jit(function).plan(x).steps; };
  EXPECT_EQ(steps([](const Tensor& t) { return nn::LayerNorm::make(8)(t); }), 3);
  EXPECT_EQ(steps([](const Tensor& t) { return avg_pool(t, {2, 2}); }), 1);
  EXPECT_EQ(steps([](const Tensor& t) { return softmax(t); }), 4);
}

TEST(GuardedPlans, LayerNormHasThePlainFormulasSecondDerivatives) {
  const Tensor x = Random(1).tensor({2, 5}, DType::f64) * 9;
  const Tensor direction = Random(2).tensor({2, 5}, DType::f64);
  const auto curvature = [&](const auto& norm) {
    return doubles(
        jvp(grad([&](const Tensor& t) { return sum(exp(norm(t))); }), x, direction).second);
  };
  const auto plain = [](const Tensor& t) {
    const Tensor centred = t - sum(t, {1}, {.keepdims = true}) / 5;
    return centred / sqrt(sum(centred * centred, {1}, {.keepdims = true}) / 5 + 1e-5);
  };
  EXPECT_THAT(curvature(nn::LayerNorm::make(5, DType::f64)),
              Pointwise(DoubleNear(1e-13), curvature(plain)));
}

TEST(NarrowDTypes, AnEinsumRoundsOnlyItsResult) {
  const Tensor large = full({2}, 49152, DType::f16);
  const Tensor small = full({2}, 0x1p-14, DType::f16);
  EXPECT_THAT(doubles(einsum("i,j->j", {large, small})), ElementsAreArray({6, 6}));
  EXPECT_THAT(doubles(einsum("i,i,i", {small, small, large})), ElementsAreArray({0x3p-13}));
}

TEST(NarrowDTypes, NormsTakeF32ParametersAndNoOthers) {
  const Tensor x = cast(tensor<float>({-300, 300}, {2, 1}), DType::bf16);
  const BatchNormTraining batch = batch_norm_training(x, ones({1}), zeros({1}));
  EXPECT_EQ(batch.output.dtype(), DType::bf16);
  EXPECT_EQ(batch.unbiased_variance.item<float>(), 180'000);
  EXPECT_THAT(doubles(nn::LayerNorm::make(2)(transpose(x))), ElementsAreArray({-1, 1}));
  EXPECT_THAT(thrown([&] { batch_norm_training(x, ones({1}, DType::f16), zeros({1})); }),
              HasSubstr("one operand is bf16 and another is f16"));
}

}  // namespace
}  // namespace topos::test
