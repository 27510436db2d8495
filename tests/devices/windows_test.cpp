// Convolutions and pools: against plain loops, and fused against unfused.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Windows = DeviceTest;
using testing::ElementsAre;
using testing::ElementsAreArray;

struct ConvCase {
  Shape image, weights;
  ConvOptions options;
};

/// Calls `term(image position, weight position, result position)` for each product of a
/// two-dimensional convolution whose result has the shape `out`.
template <class Term>
void for_each_term(const ConvCase& c, const Shape& out, Term term) {
  const std::int64_t taps = c.weights[2] * c.weights[3];
  for (std::int64_t r = 0; r < out.elements(); ++r) {
    const std::int64_t output = r / (out[2] * out[3]) % out[1];
    const std::int64_t group = output / (out[1] / c.options.groups);
    for (std::int64_t w = 0; w < c.weights[1] * taps; ++w) {
      const auto source = [&](int axis, std::int64_t position, std::int64_t tap) {
        return position * c.options.slides[axis].stride + tap * c.options.slides[axis].dilation -
               c.options.padding[axis].before;
      };
      const std::int64_t y = source(0, r / out[3] % out[2], w % taps / c.weights[3]);
      const std::int64_t x = source(1, r % out[3], w % c.weights[3]);
      if (y < 0 || y >= c.image[2] || x < 0 || x >= c.image[3]) continue;
      const std::int64_t plane =
          r / (out.elements() / out[0]) * c.image[1] + group * c.weights[1] + w / taps;
      term((plane * c.image[2] + y) * c.image[3] + x, output * c.weights[1] * taps + w, r);
    }
  }
}

TEST_P(Windows, ConvolutionsAndTheirTransposesMatchPlainLoops) {
  const std::vector<ConvCase> cases{
      {{2, 40, 7, 7}, {18, 40, 3, 3}, {{{}, {}}, {{1, 1}, {1, 1}}}},
      {{1, 6, 9, 12}, {4, 3, 2, 3}, {{{2, 2}, {3, 1}}, {{2, 0}, {1, 2}}, 2}},
      {{2, 5, 6, 7}, {5, 1, 3, 3}, {{{}, {2, 1}}, {{1, 1}, {0, 0}}, 5}}};
  for (const ConvCase& c : cases) {
    SCOPED_TRACE(to_string(c.weights));
    Random random(1);
    const Tensor x = random.tensor(c.image, DType::f64);
    const Tensor w = random.tensor(c.weights, DType::f64);
    const auto both = jit([&](const Tensor& image) {
      const Tensor y = conv(image, w, c.options);
      return std::pair{y, conv_transpose(y, w, c.options)};
    });
    const auto [y, back] = both(x.to(device()));
    ASSERT_EQ(back.shape(), c.image);

    const std::vector<double> pixels = doubles(x);
    const std::vector<double> weights = doubles(w);
    std::vector<double> forward(y.shape().elements());
    std::vector<double> backward(pixels.size());
    for_each_term(c, y.shape(),
                  [&](auto i, auto k, auto r) { forward[r] += pixels[i] * weights[k]; });
    for_each_term(c, y.shape(),
                  [&](auto i, auto k, auto r) { backward[i] += forward[r] * weights[k]; });
    EXPECT_THAT(doubles(y), testing::Pointwise(testing::DoubleNear(1e-11), forward));
    EXPECT_THAT(doubles(back), testing::Pointwise(testing::DoubleNear(1e-11), backward));
  }
}

TEST_P(Windows, AResidualBlockHasNoStepButItsProductsAndKeepsItsBits) {
  Random random(2);
  const Tensor w = random.tensor({64, 64, 3, 3});
  const Tensor v = abs(random.tensor({64}));
  const ConvOptions same{.padding = {{1, 1}, {1, 1}}};
  const auto block = [&](const Tensor& x) {
    const auto layer = [&](const Tensor& y) { return batch_norm(conv(y, w, same), v, v, v, v); };
    const Tensor stem = relu(layer(x));
    return max_pool(relu(layer(relu(layer(stem))) + stem), {2, 2});
  };
  const Tensor x = random.tensor({2, 64, 6, 5});
  expect_reference_bits(block, x);
  if (device() == DeviceId("reference")) return;
  // Three products, the pool, and the transpositions of the argument and the result.
  const PlanSummary plan = jit(block).plan(x.to(device()));
  EXPECT_EQ(plan.steps, 6) << plan;
  EXPECT_LE(plan.arena_bytes, 3 * x.shape().elements() * sizeof(float)) << plan;
}

TEST_P(Windows, OneAndThreeDimensionsAgree) {
  const auto layers = [](const Tensor& line, const Tensor& volume, const Tensor& w) {
    return std::vector{conv(line, reshape(w, {9, 3, 4}), {.slides = {{2, 3}}}),
                       conv(volume, w, {.padding = {{1, 0}, {}, {0, 1}}}),
                       conv(volume, reshape(w, {36, 3, 1, 1, 1})),
                       avg_pool(volume, {2, 3, 2}, {.ceil_mode = true})};
  };
  Random random(3);
  expect_reference_bits(layers, random.tensor({2, 3, 50}), random.tensor({2, 3, 5, 7, 4}),
                        random.tensor({3, 3, 2, 3, 2}));
}

TEST_P(Windows, MaxPoolingPropagatesNaNAndNeverTakesPadding) {
  const Tensor x = tensor<float>({NAN, NAN, 0, NAN, -INFINITY, -INFINITY}, {1, 1, 6}).to(device());
  EXPECT_THAT(max_pool(x, {2}).to_vector<float>(),
              ElementsAre(testing::IsNan(), testing::IsNan(), -INFINITY));
  const Tensor negative = tensor<int>({-5, -4, -3, -2, -9}, {1, 1, 5}).to(device());
  // No fourth window, which would lie wholly in the padding.
  EXPECT_THAT(max_pool(negative, {2}, {.padding = {{1, 1}}, .ceil_mode = true}).to_vector<int>(),
              ElementsAreArray({-5, -3, -2}));
}

TEST_P(Windows, APoolOfAFunctionOfEachPlaneKeepsItsBitsWhateverTheOperands) {
  const auto pools = [](const Tensor& x, const Tensor& a, const Tensor& b) {
    return std::array{max_pool(relu((x - b) * a + b), {2, 2}), max_pool(b - x / a, {2, 2}),
                      max_pool(minimum(x * a, b), {3, 3}, {.slides = {{2, 1}, {2, 1}}}),
                      max_pool(a / (x + b), {2, 2}), max_pool(x * -3 + 1, {2, 2})};
  };
  // A plane for each pair of operands, some of which keep no order or make a NaN.
  const Tensor values = tensor<float>({2, -3, 1e-42F, 0.0F, -0.0F, INFINITY, NAN}, {7});
  const auto planes = [&](const Shape& shape) {
    return reshape(broadcast_to(reshape(values, shape), {7, 7}), {49, 1, 1});
  };
  // Windows with both zeros, infinities and ties are common among so few different elements.
  const Tensor elements =
      tensor<float>({-INFINITY, -2, -0.0F, 0.0F, 1e-30F, 2, INFINITY, NAN}, {8});
  const Tensor picks = cast(abs(Random(4).tensor({1, 49, 15, 37})) * 7.2, DType::i64);
  expect_reference_bits(pools, take(elements, picks, 0), planes({7, 1}), planes({1, 7}));
}

TEST_P(Windows, AnAverageCountsPaddingOnlyWhenAskedAndNeverTheOverhang) {
  const auto averages = jit([](const Tensor& x) {
    PoolOptions options{.slides = {{2, 1}}, .padding = {{1, 1}}, .ceil_mode = true};
    const Tensor counted = avg_pool(x, {3}, options);
    options.count_padding = false;
    return std::pair{counted, avg_pool(x, {3}, options)};
  });
  const auto [counted, inside] = averages(tensor<float>({3, 6, 9, 12}, {1, 1, 4}).to(device()));
  EXPECT_THAT(counted.to_vector<float>(), ElementsAreArray({3, 9, 6}));
  EXPECT_THAT(inside.to_vector<float>(), ElementsAreArray<double>({4.5, 9, 12}));
}

TEST_P(Windows, FoldAddsWhatUnfoldRead) {
  const Tensor windows =
      unfold(iota(6, DType::i32).to(device()) + 1, 0, 2, {.stride = 1, .dilation = 2});
  EXPECT_THAT(windows.to_vector<int>(), ElementsAreArray({1, 3, 2, 4, 3, 5, 4, 6}));
  EXPECT_THAT(fold(windows, 0, 6, {.dilation = 2}).to_vector<int>(),
              ElementsAreArray({1, 2, 6, 8, 5, 6}));
}

TOPOS_ON_SETUPS(Windows, all_setups());

TEST(ApiWindows, ShapesThatDoNotFitAreNamed) {
  const Tensor x = zeros({1, 4, 3});
  EXPECT_EQ(thrown([&] { conv(x, zeros({2, 3, 1})); }),
            "conv: the image [1, 4, 3] has 4 channels, but the weights [2, 3, 1] take 3 in each of "
            "1 groups");
  EXPECT_EQ(thrown([&] { max_pool(x, {4}); }),
            "max_pool: a window spans 4 positions, but spatial axis 0 has 3 with its padding");
  EXPECT_THAT(thrown([&] { conv(x, zeros({2, 4, 1}), {.slides = {{0, 1}}}); }),
              testing::HasSubstr("stride 0"));
}

}  // namespace
}  // namespace topos::test
