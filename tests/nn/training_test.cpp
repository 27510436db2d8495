#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

struct Fit {
  nn::Linear layer;
  nn::SgdState<nn::Linear> state;
  TOPOS_FIELDS(layer, state)
};

TEST(Training, AWarmStepTracesCompilesAndAllocatesNothing) {
  for (const auto& [device, steps] : {std::pair{DeviceId("cpu"), 1000}, {DeviceId("emu32"), 100}}) {
    int traces = 0;
    const auto step = jit([&](const Fit& fit, const Tensor& x) {
      const auto loss = [&](const nn::Linear& f) {
        return mean(nn::squared_error(f(x), x * 3 + 1));
      };
      const auto [layer, state] = nn::Sgd{0.2}.update(fit.layer, grad(loss)(fit.layer), fit.state);
      return ++traces, Fit{layer, state};
    });
    const auto place = [on = device](const Tensor& leaf) { return leaf.to(on); };
    const nn::Linear first{zeros({1, 1}).to("cpu"), zeros({1})};
    Fit fit = tree_map(place, Fit{first, nn::Sgd::init(first)});
    const auto train = [&](int count) {
      for (int i = 0; i < count; ++i) fit = step(std::move(fit), tensor<float>({-1, 2}, {2, 1}));
    };
    train(4);
    const DeviceCounters warm = counters(device);
    train(steps);
    EXPECT_EQ(counters(device).compilations, warm.compilations);
    EXPECT_EQ(counters(device).allocations, warm.allocations);
    EXPECT_EQ(counters(device).live_bytes, warm.live_bytes);
    EXPECT_EQ(traces, 1);
    EXPECT_NEAR(fit.layer.weight.item<float>(), 3, 0.05);
    EXPECT_NEAR(fit.layer.bias.item<float>(), 1, 0.05);
  }
}

TEST(Training, AConvolutionsGradientsHaveNoPatchMatrixOnTheCpu) {
  const auto loss = [](const Tensor& x, const Tensor& weights, const nn::BatchNorm& norm) {
    const Tensor features = conv(x, weights, {.padding = {{2, 2}, {2, 2}}});
    return sum(
        max_pool(relu(batch_norm_training(features, norm.scale, norm.shift).output), {2, 2}));
  };
  const Tensor x = zeros({4, 8, 16, 16}).to("cpu");
  const PlanSummary plan =
      jit(grad<0, 1, 2>(loss)).plan(x, zeros({8, 8, 5, 5}), nn::BatchNorm::make(8));
  // A patch matrix alone would be 25 images.
  EXPECT_LT(plan.arena_bytes, 6 * x.shape().elements() * 4) << plan;
}

TEST(Optimisers, KeepWideStateAndLeaveIntegersAlone) {
  const std::vector params{ones({2}, DType::f16).to("cpu"), scalar(7)};
  const std::vector gradients{full({2}, 1e-5, DType::f16), scalar(1)};
  const auto start = nn::Adam::init(params);
  const auto [next, state] = nn::Adam{.rate = 0.5}.update(params, gradients, start);
  // The gradient's square is below the least f16.
  EXPECT_THAT(doubles(next[0]), testing::Each(testing::DoubleNear(0.5, 1e-3)));
  EXPECT_EQ(next[0].dtype(), DType::f16);
  EXPECT_EQ(next[1].item<int>(), 7);
  EXPECT_EQ(state.step.item<std::int64_t>(), 1);
  EXPECT_TRUE(start.step.committed());
}

TEST(Optimisers, AdamStepsAlikeWhereAGradientsSquareWouldOverflow) {
  for (const auto& [dtype, huge] : {std::pair{DType::f32, 3e38}, {DType::f64, 1e300}}) {
    Tensor p = zeros({3}, dtype);
    const Tensor gradient = cast(tensor<double>({huge, -huge / 1e10, INFINITY}, {3}), dtype);
    auto state = nn::Adam::init(p);
    for (int step = 0; step < 3; ++step)
      std::tie(p, state) = nn::Adam{.rate = 0.5}.update(p, gradient, state);
    // A steady gradient of any size moves its parameter by the rate.
    EXPECT_THAT(doubles(p), ElementsAre(testing::DoubleNear(-1.5, 1e-4),
                                        testing::DoubleNear(1.5, 1e-4), testing::IsNan()));
  }
}

TEST(Optimisers, RefuseWhatDoesNotFit) {
  const std::vector params{ones({2})};
  const auto state = nn::Adam::init(params);
  EXPECT_EQ(thrown([&] { nn::Adam{}.update(params, {ones({1})}, state); }),
            "Adam: parameter 0 is f32[2], but its gradient or state is f32[1]");
  EXPECT_THAT(thrown([&] { nn::Adam{}.update(params, {}, state); }), HasSubstr("differ in a size"));
  EXPECT_EQ(thrown([&] { nn::Adam{.beta2 = 1}.update(params, params, state); }),
            "Adam: beta2 is 1; expected 0 up to 1");
  EXPECT_THAT(doubles(nn::clip_by_global_norm(tensor<float>({0x3p100, 0x4p100}, {2}), 5)),
              ElementsAreArray({3, 4}));
  const auto clipped = [](double unit, double limit) {
    return doubles(nn::clip_by_global_norm(tensor<double>({3 * unit, 4 * unit}, {2}), limit));
  };
  EXPECT_THAT(clipped(0x1p700, 5), ElementsAreArray({3, 4}));
  EXPECT_THAT(clipped(0x1p1000, 0x5p-200), ElementsAreArray({0x3p-200, 0x4p-200}));
  EXPECT_THAT(clipped(0x1p700, 0x1p800), ElementsAreArray({0x3p700, 0x4p700}));
  EXPECT_THAT(clipped(0x1p-700, 0x5p-800), ElementsAreArray({0x3p-800, 0x4p-800}));
  EXPECT_THAT(thrown([] { random::split(random::key(0), std::int64_t{1} << 50); }),
              HasSubstr("expected 0 to 1048576"));
}

}  // namespace
}  // namespace topos::test
