// Worked values and refusals. tests/transforms/jax_test.cpp compares values and gradients with JAX.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Initialisers, HaveTheirVariance) {
  const Tensor key = random::key(3);
  const Shape shape{200, 100};
  for (const auto& [drawn, expected] : {std::pair{nn::glorot_uniform(key, shape, {30, 10}), 0.05},
                                        {nn::he_normal(key, shape, 10), 0.2},
                                        {nn::lecun_normal(key, shape, 10, DType::bf16), 0.1},
                                        {nn::Conv::make(key, {1000, 5, 2, 2}).weight, 0.1}}) {
    EXPECT_NEAR(doubles(mean(drawn))[0], 0, 0.01);
    EXPECT_NEAR(doubles(variance(drawn))[0], expected, 0.03 * expected);
  }
  EXPECT_EQ(thrown([&] { nn::he_normal(key, shape, 0); }),
            "he_normal: the fan is 0; expected 1 or more");
}

TEST(Layers, AConvolutionAddsABiasToEachChannel) {
  const nn::Conv layer{tensor<float>({1, 1, 1, -1}, {2, 1, 2}), tensor<float>({10, 20}, {2})};
  EXPECT_THAT(doubles(layer(tensor<float>({1, 2, 4}, {1, 1, 3}))),
              ElementsAreArray({13, 16, 19, 18}));
}

TEST(Layers, BatchNormRunsOnTheUnbiasedVariance) {
  const Tensor x =
      reshape(reshape(iota(4, DType::f32), {4, 1}) + iota(4, DType::f32) + 1, {1, 1, 4, 4});
  const nn::BatchNorm layer = nn::BatchNorm::make(1);
  const auto [y, running] = layer.train(x, nn::RunningStatistics::make(1));
  EXPECT_NEAR(doubles(y)[0], -1.8974, 1e-4);
  EXPECT_NEAR(running.mean.item<float>(), 0.4, 1e-6);
  EXPECT_NEAR(running.variance.item<float>(), 1.1667, 1e-4);
  EXPECT_NEAR(doubles(layer(x, running))[0], 0.6 / std::sqrt(1.16667), 1e-4);
  EXPECT_THAT(thrown([&] { layer.train(x, nn::RunningStatistics::make(2)); }),
              StartsWith("BatchNorm: a vector has the shape [2]; expected [1]"));
}

TEST(Layers, DropoutKeepsTheMeanAndPassesTheGradientThroughTheSameMask) {
  const auto dropped = [](const Tensor& x) { return nn::dropout(random::key(1), x, 0.75); };
  const Tensor x = ones({10'000});
  EXPECT_THAT(doubles(dropped(x)), Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(mean(dropped(x)).item<float>(), 1, 0.06);
  EXPECT_EQ(digest({vjp(dropped, x).second(x)}), digest({dropped(x)}));
  EXPECT_EQ(thrown([&] { nn::dropout(random::key(1), x, 1); }),
            "dropout: the rate is 1; expected 0 up to 1");
}

TEST(Layers, AQueryThatSeesNothingGivesZerosAndNoNaN) {
  const Tensor keys = tensor<double>({1, 2}, {2, 1});
  const Tensor mask = tensor<bool>({false, false, false, true}, {2, 2});
  const auto masked = [&](const Tensor& x) { return nn::attention(x, x, x, {.mask = mask}); };
  const auto [y, pullback] = vjp(masked, keys);
  EXPECT_THAT(doubles(y), ElementsAreArray({0, 2}));
  EXPECT_THAT(doubles(pullback(keys)), ElementsAreArray({0, 2}));
  // One causal query is the last, so it sees every key.
  EXPECT_EQ(nn::attention(zeros({1, 1}, DType::f64), keys, keys, {.causal = true}).item<double>(),
            1.5);
  const Tensor batch = ones({5, 3, 8});
  EXPECT_EQ(nn::Attention::make(random::key(0), 8, 2)(batch, ones({5, 7, 8})).shape(),
            batch.shape());
  EXPECT_THAT(thrown([] { nn::Attention::make(random::key(0), 8, 3); }),
              HasSubstr("do not divide"));
}

TEST(Losses, AreFiniteAtTheExtremesAndRefuseWhatDoesNotFit) {
  const Tensor logits = tensor<float>({1000, -INFINITY, 0}, {1, 3});
  EXPECT_EQ(nn::cross_entropy(logits, tensor<int>({2}, {1})).item<float>(), 1000);
  EXPECT_EQ(
      thrown<RequireError>([&] { doubles(nn::cross_entropy(logits, tensor<int>({3}, {1}))); }),
      "cross_entropy: the index 3 (at [0] of [1]) is out of range; expected 0 to 2");
  const auto binary = [](const Tensor& x) { return nn::binary_cross_entropy(x, scalar(0.25)); };
  EXPECT_EQ(binary(scalar(-4000.0)).item<double>(), 1000);
  EXPECT_THAT(grad(binary)(scalar(0.0)).item<double>(), DoubleNear(0.25, 1e-15));
  EXPECT_THAT(hessian(binary)(scalar(0.0)).item<double>(), DoubleNear(0.25, 1e-15));
  EXPECT_EQ(thrown([] { nn::squared_error(ones({3, 1}), ones({3})); }),
            "squared_error: the targets have the shape [3]; expected [3, 1]");
}

TEST(Prune, KeepsTheLargestWeightsAndTheFirstOfEquals) {
  const nn::Linear dense{tensor<float>({1, -5, 0, 0, 2, -2, 3, 2}, {4, 2}), ones({2})};
  const nn::SparseLinear sparse = nn::prune(dense, 0.5);
  EXPECT_THAT(sparse.weight.offsets(), ElementsAreArray({0, 1, 1, 3, 4}));
  EXPECT_THAT(sparse.weight.columns(), ElementsAreArray({1, 0, 1, 0}));
  EXPECT_THAT(doubles(sparse(ones({4}))), ElementsAreArray({6, -6}));
  EXPECT_EQ(nn::prune(dense, 0).weight.entries(), 0);
  EXPECT_EQ(thrown([&] { nn::prune(dense, 90); }), "prune: the density is 90; expected 0 to 1");
}

}  // namespace
}  // namespace topos::test
