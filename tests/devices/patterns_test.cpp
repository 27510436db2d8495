// Each dense pattern: recordings that must match, near misses that must not, and fused bits against
// the reference, which fuses nothing.

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

auto fuses(const std::string& pattern) { return ContainsRegex("fuses  [a-z ,-]*" + pattern); }

class Patterns : public DeviceTest {
 protected:
  /// The plan of a recording, once it has given the reference's bits.
  template <class Function>
  PlanSummary checked(Function function, const Tensor& x) const {
    expect_reference_bits(function, x);
    return jit(function).plan(x.to(device()));
  }

  /// Discovery is the same for every backend, so a near miss needs no kernel of this device.
  template <class Function>
  static std::string near_miss(Function function, const Tensor& x) {
    EXPECT_TRUE(check(CheckOptions{.devices = {DeviceId("cpu")}}, function, x).ok());
    return jit(function).plan(x.to("cpu")).text;
  }

  Random random_{5};
  /// [batch, length, channels], and one value for each channel.
  const Tensor line_ = random_.tensor({3, 20, 8});
  const Tensor gain_ = abs(random_.tensor({8})) + 1;
  const Tensor shift_ = random_.tensor({8});
  const std::vector<Padding> border_{{}, {2, 1}, {}};
};

TEST_P(Patterns, AConvolutionWrittenByHandIsAWindowProduct) {
  const Tensor w = random_.tensor({24, 5});
  const auto patches = [&](const Tensor& x) {
    return reshape(transpose(unfold(pad(x, border_, 0.5), 1, 3), {0, 1, 3, 2}), {63, 24});
  };
  const PlanSummary plan =
      checked([&](const Tensor& x) { return relu(matmul(patches(x), w)); }, line_);
  EXPECT_THAT(plan.text, fuses("window product"));
  EXPECT_EQ(plan.steps, 1) << plan;

  // With the factors commuted, a backend may store the padded image, but never the patches.
  const PlanSummary commuted =
      checked([&](const Tensor& x) { return matmul(transpose(w), transpose(patches(x))); }, line_);
  EXPECT_THAT(commuted.text, HasSubstr("window product"));
  EXPECT_LT(commuted.arena_bytes, 63 * 24 * sizeof(float) / 2) << commuted;

  EXPECT_THAT(near_miss([&](const Tensor& x) { return matmul(exp(patches(x)), w); }, line_),
              Not(HasSubstr("window product")));
}

TEST_P(Patterns, APoolWrittenByHandIsAReduceWindow) {
  const auto windows = [&](const Tensor& x) {
    return unfold(pad(tanh(x), border_, -1), 1, 3, {2, 2});
  };
  const PlanSummary plan =
      checked([&](const Tensor& x) { return sum(windows(x), {3}) / 3; }, line_);
  EXPECT_THAT(plan.text, fuses("reduce window"));
  EXPECT_EQ(plan.steps, 1) << plan;

  const auto axes_commuted = [&](const Tensor& x) {
    return max(unfold(unfold(x, 2, 2, {2}), 1, 3), {3, 4});
  };
  EXPECT_THAT(checked(axes_commuted, line_).text, fuses("reduce window"));

  for (const Axes& other : {Axes{1}, Axes{2, 3}}) {
    EXPECT_THAT(near_miss([&](const Tensor& x) { return sum(windows(x), other); }, line_),
                Not(HasSubstr("reduce window")));
  }
}

TEST_P(Patterns, AProductThatIsFoldedIsNeverStored) {
  const Tensor w = random_.tensor({8, 12});
  const auto folded = [](const Tensor& product) {
    return fold(transpose(reshape(product, {3, 20, 3, 4}), {0, 1, 3, 2}), 1, 42, {2});
  };
  const PlanSummary plan = checked([&](const Tensor& x) { return folded(matmul(x, w)); }, line_);
  EXPECT_THAT(plan.text, fuses("window fold"));
  EXPECT_EQ(plan.steps, 1) << plan;

  const auto shared = [&](const Tensor& x) {
    const Tensor product = matmul(x, w);
    return std::pair{folded(product), sum(product)};
  };
  EXPECT_THAT(near_miss(shared, line_),
              AllOf(Not(fuses("window fold")), HasSubstr("read elsewhere")));
  const auto taps_last = [&](const Tensor& x) {
    return fold(reshape(matmul(x, w), {3, 20, 4, 3}), 1, 42, {2});
  };
  EXPECT_THAT(near_miss(taps_last, line_), HasSubstr("its rows are not the windows"));
}

TEST_P(Patterns, TrainingBatchNormReadsItsInputTwiceAndStoresNoImage) {
  const auto stage = [&](const Tensor& x) {
    const BatchNormTraining norm = batch_norm_training(x, gain_, shift_);
    return std::vector{max_pool(relu(norm.output + x), {2, 2}), norm.mean, norm.variance};
  };
  const Tensor x = random_.tensor({5, 8, 18, 14});
  const PlanSummary plan = checked(stage, x);
  EXPECT_THAT(plan.text, AllOf(fuses("batch-norm training"), fuses("reduce window")));
  EXPECT_LE(plan.arena_bytes, 1024) << plan;
}

TEST_P(Patterns, StatisticsWrittenByHandMatchAsTrainingAndKeepTheirBits) {
  const auto by_hand = [&](const Tensor& x) {
    const Tensor centred = x - sum(x, {0, 1}) / 60;
    return shift_ + gain_ * (centred / sqrt(sum(centred * centred, {0, 1}) / 60 + 1e-5));
  };
  const PlanSummary plan = checked(by_hand, line_);
  EXPECT_THAT(plan.text, AllOf(fuses("batch-norm training"), Not(HasSubstr("inference"))));
  EXPECT_LE(plan.arena_bytes, 1024) << plan;

  const auto of_another = [&](const Tensor& x) { return (x - mean(x * x, {0, 1})) * gain_; };
  EXPECT_THAT(near_miss(of_another, line_), Not(HasSubstr("training")));
}

TEST_P(Patterns, InferenceBatchNormRidesInTheProductBeforeIt) {
  const Tensor w = random_.tensor({8, 8});
  const PlanSummary plan =
      checked([&](const Tensor& x) { return shift_ + gain_ * (matmul(x, w) - shift_); }, line_);
  EXPECT_THAT(plan.text, fuses("batch-norm inference"));
  EXPECT_EQ(plan.steps, 1) << plan;

  const Tensor by_position = random_.tensor({20, 1});
  const std::vector<std::function<Tensor(const Tensor&)>> misses{
      [&](const Tensor& x) { return (shift_ - x) * gain_; },
      [&](const Tensor& x) { return gain_ / (x - shift_); },
      [&](const Tensor& x) { return (x - shift_) * by_position; }};
  for (const auto& miss : misses) EXPECT_THAT(near_miss(miss, line_), Not(HasSubstr("batch-norm")));
  const auto observed = [&](const Tensor& x) {
    const Tensor scaled = (x - shift_) * gain_;
    return std::pair{scaled, scaled + shift_};
  };
  EXPECT_THAT(near_miss(observed, line_), AllOf(Not(fuses("batch-norm")), HasSubstr("is open")));
}

TEST_P(Patterns, AGradientStoresNoPatchMatrix) {
  const auto loss = [&](const Tensor& x, const Tensor& w) {
    const Tensor y = conv(x, w, {.padding = {{1, 1}, {1, 1}}});
    return sum(max_pool(relu(batch_norm_training(y, gain_, shift_).output), {2, 2}));
  };
  const auto both = [&](const Tensor& x, const Tensor& w) { return grad<0, 1>(loss)(x, w); };
  const Tensor x = random_.tensor({12, 8, 14, 14});
  const Tensor w = random_.tensor({8, 8, 3, 3});
  expect_reference_bits(both, x, w);
  const PlanSummary plan = jit(both).plan(x.to(device()), w);
  // The patches would take nine times the image.
  EXPECT_LT(plan.arena_bytes, 5 * x.shape().elements() * sizeof(float)) << plan;
}

TEST_P(Patterns, NorDoesThatOfAGroupedOrDepthwiseConvolution) {
  const Tensor x = random_.tensor({6, 8, 14, 14});
  for (const std::int64_t groups : {2, 8}) {
    const auto slope = [&](const Tensor& image, const Tensor& w) {
      const auto layer = [&](const Tensor& t) { return conv(t, w, {.groups = groups}); };
      return vjp(layer, image).second(slice(slice(image, 2, 0, 12), 3, 0, 12));
    };
    const Tensor w = random_.tensor({8, 8 / groups, 3, 3});
    expect_reference_bits(slope, x, w);
    const PlanSummary plan = jit(slope).plan(x.to(device()), w);
    EXPECT_LT(plan.arena_bytes, 3 * x.shape().elements() * sizeof(float)) << plan;
  }
}

TEST_P(Patterns, RunsOfCheapOperationsKeepNaNsAndSignedZeros) {
  const auto work = [](const Tensor& x) {
    const Tensor by_row = slice(x, 1, 0, 1);
    const Tensor by_column = slice(x, 0, 1, 2);
    const Tensor zeros = where(x < 0, -0.0, x * 0);
    return std::vector{minimum(maximum(by_row - x, by_column) * x + 1, flip(x, 1)),
                       maximum(minimum(zeros, flip(zeros, 1)), -zeros),
                       max_pool(reshape(zeros, {1, 2, 6, 350}), {2, 2}),
                       max_pool(reshape(x, {1, 2, 6, 350}), {3, 3}, {.slides = {{}, {2}}})};
  };
  expect_reference_bits(work, reshape(random_.any_bits(4200, DType::f32), {6, 700}));
}

TOPOS_ON_SETUPS(Patterns, planned_setups());

// Sizes that cross the CPU's bands, strips, tiles and tasks.
TEST(CpuWindows, RandomGeometriesGiveTheReferencesBits) {
  Random random(6);
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    const auto rank = random.integer(1, 3);
    ConvOptions options{.groups = trial % 5 == 0 ? 2 : 1};
    const std::int64_t channels = random.integer(1, trial % 2 == 0 ? 3 : 20);
    std::vector<std::int64_t> image{random.integer(1, 5), options.groups * channels};
    std::vector<std::int64_t> weights{options.groups * random.integer(1, 20), channels};
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t taps = random.integer(1, 3);
      weights.push_back(taps);
      image.push_back(random.integer(5, rank == 1 ? 3000 : 90 / rank / rank));
      options.slides.push_back({random.integer(1, 3), random.integer(1, 2)});
      options.padding.push_back({random.integer(0, taps - 1), random.integer(0, taps - 1)});
    }
    const auto all = [&](const Tensor& x, const Tensor& w) {
      const Shape window(std::vector(weights.begin() + 2, weights.end()));
      const PoolOptions pool{
          .slides = options.slides, .padding = options.padding, .ceil_mode = trial % 3 == 0};
      const Tensor y = conv(x, w, options);
      const Tensor back = conv_transpose(y, w, options);
      const Moments across = moments(y, {0, 2});
      const auto stage = [&](const Tensor& t, const Tensor& k) {
        const Tensor wide =
            conv(t, k, {.padding = std::vector(rank, Padding{2, 2}), .groups = options.groups});
        return sum(sin(max_pool(relu(wide), window, pool)));
      };
      const auto [dx, dw] = grad<0, 1>(stage)(x, w);
      return std::vector{
          back,
          dx,
          dw,
          max_pool(x * 2, window, pool),
          avg_pool(
              conv(x, w, {.padding = std::vector(rank, Padding{2, 2}), .groups = options.groups}),
              window, pool),
          across.mean,
          across.variance,
          variance(x, {-1})};
    };
    const DType dtype = trial % 4 == 3 ? DType::f64 : DType::f32;
    const Report report = check(CheckOptions{.devices = {DeviceId("cpu")}}, all,
                                random.tensor(image, dtype), random.tensor(weights, dtype));
    ASSERT_TRUE(report.ok()) << report;
  }
}

TEST(CpuTransposition, EverySizeOfSquareAndItsEdgesMoveEachElement) {
  for (const DType dtype : {DType::u8, DType::i32, DType::i64}) {
    for (const Shape& shape : {Shape{1, 4, 5}, {3, 9, 17}, {2, 530, 35}, {1, 19, 140}}) {
      const Tensor x = cast(iota(shape.elements()).to("cpu"), dtype);
      const std::vector<double> given = doubles(x);
      std::vector<double> expected;
      for (std::int64_t i = 0; i < shape.elements(); ++i) {
        const std::int64_t within = i % (shape[1] * shape[2]);
        expected.push_back(given[i - within + within % shape[1] * shape[2] + within / shape[1]]);
      }
      EXPECT_EQ(doubles(transpose(reshape(x, shape), {0, 2, 1})), expected) << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace topos::test
