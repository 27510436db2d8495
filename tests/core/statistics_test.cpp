#include <cmath>

#include <gmock/gmock.h>

#include "kernels/math/threefry.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Pointwise;

BatchNormTraining trained(const std::vector<float>& values, const Shape& shape) {
  return batch_norm_training(tensor(values, shape), ones({1}), zeros({1}));
}

TEST(ApiStatistics, BatchNormKeepsASmallVarianceAroundALargeMean) {
  const BatchNormTraining result = trained({10000, 10001, 10002, 10003}, {4, 1});
  EXPECT_EQ(result.variance.item<float>(), 1.25F);
  EXPECT_THAT(doubles(result.output),
              Pointwise(DoubleNear(1e-4), {-1.3416, -0.4472, 0.4472, 1.3416}));
}

TEST(ApiStatistics, AConstantChannelNormalisesToExactlyZero) {
  for (const std::int64_t count : {9, 131'072, 100'003}) {
    EXPECT_THAT(trained(std::vector(count, 100.1F), {count, 1}).output.to_vector<float>(), Each(0))
        << count;
  }
}

TEST(ApiStatistics, BatchNormUsesTheBiasedVarianceAndAlsoGivesTheUnbiased) {
  const BatchNormTraining result =
      trained({1, 2, 3, 4, 2, 3, 4, 5, 3, 4, 5, 6, 4, 5, 6, 7}, {4, 1, 4});
  EXPECT_NEAR(doubles(result.output)[0], -1.8974, 1e-4);
  EXPECT_NEAR(0.9 + 0.1 * result.unbiased_variance.item<float>(), 1.1667, 1e-4);
  EXPECT_EQ(thrown([] { trained({1}, {1, 1}); }),
            "batch_norm: training needs more than one value a channel, but [1, 1] has 1");
}

TEST(ApiStatistics, BatchNormTakesAnyChannelAxis) {
  const auto pair = [](float a, float b) { return tensor<float>({a, b}, {2}); };
  const Tensor y = batch_norm(tensor<float>({3, 5, 7, 9}, {2, 2}), pair(2, 3), pair(1, -1),
                              pair(1, 5), pair(4, 16), {.channel_axis = -1, .epsilon = 0});
  EXPECT_THAT(y.to_vector<float>(), ElementsAreArray({3, -1, 7, 2}));
}

TEST(ApiStatistics, MeansAndVariancesTakeAxesAndKeepInfinities) {
  const Tensor x = tensor<double>({1, 2, 6, 4, 4, 4}, {2, 3});
  EXPECT_THAT(doubles(mean(x, {-1})), ElementsAreArray({3, 4}));
  EXPECT_THAT(doubles(variance(x, {0})), ElementsAreArray<double>({2.25, 1, 1}));
  EXPECT_EQ(mean(tensor<float>({1, INFINITY}, {2})).item<float>(), INFINITY);
  EXPECT_TRUE(std::isnan(mean(zeros({0})).item<float>()));
}

TEST(ApiStatistics, ArgmaxGivesTheFirstExtremeOrNaN) {
  const Tensor x = tensor<float>({1, 7, 7, 5, NAN, -3}, {2, 3});
  EXPECT_THAT(argmax(x, 1).to_vector<std::int64_t>(), ElementsAreArray({1, 1}));
  EXPECT_THAT(argmin(x, 0).to_vector<std::int64_t>(), ElementsAreArray({0, 1, 1}));
}

TEST(ApiStatistics, SoftmaxAndItsKinSurviveHugeValues) {
  const Tensor x = tensor<double>({1000, 1000 + std::log(3.0)}, {2});
  EXPECT_THAT(doubles(softmax(x)), Pointwise(DoubleNear(1e-12), {0.25, 0.75}));
  EXPECT_NEAR(doubles(log_softmax(x))[0], std::log(0.25), 1e-12);
  EXPECT_NEAR(logsumexp(x, {0}).item<double>(), 1000 + std::log(4.0), 1e-12);
  EXPECT_EQ(logsumexp(full({3}, -INFINITY), {0}).item<float>(), -INFINITY);
}

TEST(ApiStatistics, LogSoftmaxKeepsAProbabilityNearOne) {
  const std::vector<double> found =
      doubles(log_softmax(tensor<float>({-30, 0, -30, 1, 1, -INFINITY}, {2, 3})));
  const double near_zero = -std::log1p(2 * std::exp(-30.0));
  EXPECT_NEAR(found[1], near_zero, -1e-6 * near_zero);
  EXPECT_NEAR(found[3], std::log(0.5), 1e-7);
  EXPECT_EQ(found[5], -INFINITY);
}

TEST(ApiStatistics, PrefixSumsCarryAcrossBlocksOnAnyAxis) {
  const std::vector<std::int64_t> sums =
      cumsum(stack({iota(2500), iota(2500) * 2}, 1), 0).to_vector<std::int64_t>();
  for (std::int64_t i = 0; i < 2500; ++i) {
    ASSERT_EQ(sums[2 * i], i * (i + 1) / 2);
    ASSERT_EQ(sums[2 * i + 1], i * (i + 1));
  }
}

TEST(ApiStatistics, EinsumFollowsNumPy) {
  const auto table = jit([](const Tensor& square, const Tensor& v) {
    const Tensor cube = reshape(iota(8, DType::i32), {2, 2, 2});
    return std::vector{einsum("ii", {square}),        einsum("ii->i", {square}),
                       einsum("ji", {square}),        einsum("i,j->ji", {v, v + 1}),
                       einsum("...i, i", {cube, v}),  einsum("i,ij,j", {v, square, v}),
                       einsum("iji,k->j", {cube, v}), einsum("bij,bjk->kb", {cube, cube})};
  });
  std::vector<std::vector<double>> found;
  for (const Tensor& result : table(tensor<int>({1, 2, 3, 4}, {2, 2}), tensor<int>({1, 2}, {2})))
    found.push_back(doubles(result));
  const std::vector<std::vector<double>> expected{
      {5}, {1, 4}, {1, 3, 2, 4}, {2, 4, 3, 6}, {2, 8, 14, 20}, {27}, {15, 27}, {8, 112, 14, 134}};
  EXPECT_EQ(found, expected);
  EXPECT_EQ(thrown([] { einsum("i,i", {ones({2}), ones({3})}); }),
            "einsum: \"i,i\" joins axes of the lengths 2 and 3");
  EXPECT_THAT(thrown([] { einsum("ij->k", {ones({2, 2})}); }), HasSubstr("the axis 'k'"));
  EXPECT_THAT(thrown([] { einsum("ijk...", {ones({2})}); }), HasSubstr("names 3 axes"));
}

TEST(ApiRandom, BitsAreThreefrysPublishedValues) {
  EXPECT_EQ(random::bits(random::key(0), {}).item<std::uint64_t>(), 0x6b20015999ba4efeU);
  EXPECT_EQ(math::threefry(~0UL, ~0UL), 0x1cb996fcbb002be7U);
  EXPECT_EQ(math::threefry(0x13198a2e03707344U, 0x243f6a8885a308d3U), 0xc4923a9c483df7a0U);
}

TEST(ApiRandom, DistributionsHaveTheirMomentsAndSplitKeysAreUnrelated) {
  const std::vector<Tensor> keys = random::split(random::key(42), 3);
  const Tensor u = random::uniform(keys[0], {40'000});
  const Tensor n = random::normal(keys[1], {40'000}, DType::f64);
  EXPECT_NEAR(mean(u).item<float>(), 0.5, 0.006);
  EXPECT_NEAR(variance(u).item<float>(), 1.0 / 12, 0.002);
  EXPECT_NEAR(mean(n).item<double>(), 0, 0.02);
  EXPECT_NEAR(variance(n).item<double>(), 1, 0.03);
  EXPECT_NEAR(mean((u - 0.5) * random::uniform(keys[2], {40'000})).item<float>(), 0, 0.004);
  EXPECT_THAT(doubles(max(random::uniform(keys[2], {40'000}, DType::bf16))),
              ElementsAre(1 - 0x1p-8));
}

}  // namespace
}  // namespace topos::test
