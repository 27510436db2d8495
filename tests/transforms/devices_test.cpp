#include "tests/support/devices.hpp"

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

using Gradients = DeviceTest;

TEST_P(Gradients, AtATieFollowTheDocumentedRule) {
  const auto slope = [](auto f, const Tensor& x) {
    return grad([&](const Tensor& t) { return sum(f(reshape(t, {1, 1, t.shape()[0]}))); })(x);
  };
  const auto all = jit([&](const Tensor& tied, const Tensor& lowest) {
    return std::array{
        slope([](const Tensor& x) { return max_pool(x, {4}); }, tied),
        slope([](const Tensor& x) { return max(x); }, tied),
        slope([](const Tensor& x) { return relu(x - 2); }, tied),
        slope([](const Tensor& x) { return maximum(x, 2); }, tied),
        slope([](const Tensor& x) { return max_pool(x, {2}); }, lowest),
        slope([](const Tensor& x) { return max_pool(x, {2}, {.padding = {{1, 1}}}); }, lowest)};
  });
  const auto [pool, most, rectified, larger, infinite, padded] = all(
      tensor<float>({1, 2, 2, 2}, {4}).to(device()), tensor<float>({-INFINITY, -INFINITY}, {2}));
  EXPECT_THAT(pool.to_vector<float>(), ElementsAreArray({0, 1, 0, 0}));
  EXPECT_THAT(most.to_vector<float>(), ElementsAre(0, 1 / 3.0F, 1 / 3.0F, 1 / 3.0F));
  EXPECT_THAT(rectified.to_vector<float>(), ElementsAreArray({0, 0, 0, 0}));
  EXPECT_THAT(larger.to_vector<float>(), ElementsAreArray<double>({0, 0.5, 0.5, 0.5}));
  EXPECT_THAT(infinite.to_vector<float>(), ElementsAreArray({1, 0}));
  EXPECT_THAT(padded.to_vector<float>(), ElementsAreArray({1, 1}));
}

TEST(PooledRelu, HasTheBitsAndGradientOfItsTwoSteps) {
  const Tensor x = tensor<float>({-1, -2, 3, 3, -0.0F, -5, -1, NAN, 0, 2}, {1, 1, 10}).to("cpu");
  const auto pooled = [](const Tensor& t) { return max_pool(relu(t), {2}); };
  // Outside a trace the two operations cannot change places.
  EXPECT_EQ(digest({jit(pooled)(x)}), digest({pooled(x)}));
  EXPECT_THAT(grad([&](const Tensor& t) { return sum(pooled(t)); })(x).to_vector<float>(),
              ElementsAreArray({0, 0, 1, 0, 0, 0, 0, 1, 0, 1}));
}

TOPOS_ON_SETUPS(Gradients, all_setups());

}  // namespace
}  // namespace topos::test
