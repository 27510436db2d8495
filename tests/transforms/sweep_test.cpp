// Each function and slope of the library is finite, and right, wherever an oracle's is.

#include "tests/transforms/sweep.hpp"

#include <algorithm>
#include <numbers>

#include <gtest/gtest.h>

#include "topos/nn.hpp"

namespace topos::test::sweep {
namespace {

constexpr Real kNoValue = std::numeric_limits<Real>::quiet_NaN();

Tensor argument(const Tensor& x, int i) { return slice(x, 1, i, i + 1); }

Case unary(const char* name, Tensor (*function)(const Tensor&), Real (*value)(Real),
           Real (*slope)(Real), Scale scale = Scale::relative, bool has_limits = true) {
  const auto oracle = [=](const Point& x) {
    return x[0].through(value(x[0].value), slope(x[0].value));
  };
  return {name, 1, function, oracle, scale, has_limits};
}

Dual power_of(const Point& x) {
  const Real base = x[0].value;
  const Real exponent = x[1].value;
  if (base == 0) return exponent > 1 ? 0 : kNoValue;
  const Real y = std::pow(base, exponent);
  return {y,
          x[0].through(y, exponent * y / base).slope + x[1].through(y, y * std::log(base)).slope};
}

Dual angle_of(const Point& x) {
  const Real square = x[0].value * x[0].value + x[1].value * x[1].value;
  return {std::atan2(x[0].value, x[1].value),
          (x[0].slope * x[1].value - x[1].slope * x[0].value) / square};
}

Dual remainder_of(const Point& x) {
  Real rest = std::fmod(x[0].value, x[1].value);
  if (rest != 0 && (rest < 0) != (x[1] < 0)) rest += x[1].value;
  return {rest, x[0].slope - x[1].through(0, std::round((x[0].value - rest) / x[1].value)).slope};
}

Dual huber_of(const Point& x, Real delta) {
  const Dual size = abs(x[0] - x[1]);
  return size < delta ? size * size / 2 : delta * (size - delta / 2);
}

Dual first_standardised(const Point& x) {
  return (x[0] - mean_of(x)) * pow(mean_square(x, mean_of(x)) + 1e-5, -0.5);
}

Tensor labelled_entropy(const Tensor& x, double smoothing) {
  return nn::cross_entropy(x, zeros({x.shape()[0]}, DType::i32), smoothing);
}

/// Each point is a row of a sparse matrix that stores every entry.
Tensor sparse_softmax(const Tensor& x) {
  const std::int64_t width = x.shape()[1];
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  for (std::int64_t entry = 0; entry < x.shape().elements(); ++entry) {
    columns.push_back(entry % width);
    if (columns.back() == width - 1) offsets.push_back(entry + 1);
  }
  return row_softmax(csr(offsets, columns, reshape(x, {x.shape().elements()}), x.shape())).values();
}

/// A query and two keys of depth 1, whose values are 1 and 0. A third key is hidden padding. The
/// keys are quartered so that the sum of the scores' tangents is in range, though no score need be.
Tensor attended(const Tensor& x) {
  const Tensor column = reshape(x, {x.shape()[0], 3, 1});
  const Tensor keys = pad(slice(column, 1, 1, 3) / 4, {{}, {0, 1}, {}}, INFINITY);
  const Tensor values = cast(tensor<float>({1, 0, NAN}, {3, 1}), x.dtype());
  return nn::attention(slice(column, 1, 0, 1), keys, values, {.mask = iota(3) < 2});
}

std::vector<Case> library_cases() {
  using enum Scale;
#define OF_REAL(...) [](Real x) -> Real { return __VA_ARGS__; }
#define OF_TENSOR(...) [](const Tensor& x) -> Tensor { return __VA_ARGS__; }
#define OF_PAIR(function) OF_TENSOR(function(argument(x, 0), argument(x, 1)))
#define OF_POINT(...) [](const Point& x) -> Dual { return __VA_ARGS__; }
  return {
      unary("sqrt", topos::sqrt, OF_REAL(std::sqrt(x)), OF_REAL(0.5 / std::sqrt(x))),
      unary("exp", topos::exp, OF_REAL(std::exp(x)), OF_REAL(std::exp(x))),
      unary("expm1", topos::expm1, OF_REAL(std::expm1(x)), OF_REAL(std::exp(x))),
      unary("log", topos::log, OF_REAL(x < 1e400L ? std::log(x) : kNoValue), OF_REAL(1 / x)),
      unary("log1p", topos::log1p, OF_REAL(x < 1e400L ? std::log1p(x) : kNoValue),
            OF_REAL(1 / (1 + x))),
      unary("erf", topos::erf, OF_REAL(std::erf(x)),
            OF_REAL(2 * std::numbers::inv_sqrtpi_v<Real> * std::exp(-x * x)), unit),
      unary("sin", topos::sin, OF_REAL(std::sin(x)), OF_REAL(std::cos(x)), relative, false),
      unary("cos", topos::cos, OF_REAL(std::cos(x)), OF_REAL(-std::sin(x)), relative, false),
      unary("tan", topos::tan, OF_REAL(std::tan(x)), OF_REAL(1 / std::cos(x) / std::cos(x)),
            relative, false),
      {"tanh", 1, OF_TENSOR(tanh(x)), OF_POINT(tanh(x[0])), unit},
      {"sigmoid", 1, OF_TENSOR(sigmoid(x)), OF_POINT(sigmoid(x[0])), unit},
      {"abs", 1, OF_TENSOR(abs(x)), OF_POINT(abs(x[0]))},
      {"relu", 1, OF_TENSOR(relu(x)), OF_POINT(0 < x[0] ? x[0] : 0)},
      {"multiply", 2, OF_PAIR(operator*), OF_POINT(x[0] * x[1]), relative, false},
      {"divide", 2, OF_PAIR(operator/), OF_POINT(x[0] / x[1])},
      {"power", 2, OF_PAIR(topos::pow), power_of, relative, false},
      {"atan2", 2, OF_PAIR(topos::atan2), angle_of},
      {"remainder", 2, OF_PAIR(topos::remainder), remainder_of, relative, false},
      {"prod", 4, OF_TENSOR(prod(x, {1})), OF_POINT(x[0] * x[1] * x[2] * x[3]), relative, false},
      {"mean", 2, OF_TENSOR(mean(x, {1})), OF_POINT((x[0] + x[1]) / 2)},
      {"avg_pool", 2, OF_TENSOR(avg_pool(reshape(x, {x.shape()[0], 1, 2}), {2})),
       OF_POINT((x[0] + x[1]) / 2)},
      {"variance", 2, OF_TENSOR(variance(x, {1})), OF_POINT((x[0] - x[1]) * (x[0] - x[1]) / 4),
       relative, false},
      {"softmax", 3, OF_TENSOR(softmax(x)), OF_POINT(exp(log_share(x, 0))), unit},
      {"row_softmax", 3, sparse_softmax, OF_POINT(exp(log_share(x, 0))), unit},
      {"log_softmax", 3, OF_TENSOR(log_softmax(x)), OF_POINT(log_share(x, 0)), unit},
      {"logsumexp", 3, OF_TENSOR(logsumexp(x, {1})),
       [](const Point& x) {
         const auto top = std::ranges::max_element(x, {}, &Dual::value);
         return *top - log_share(x, top - x.begin());
       },
       unit},
      {"cross_entropy", 3, OF_TENSOR(labelled_entropy(x, 0)), OF_POINT(-log_share(x, 0)), unit},
      {"smoothed_cross_entropy", 3, OF_TENSOR(labelled_entropy(x, 0.75)),
       OF_POINT(-(2 * log_share(x, 0) + log_share(x, 1) + log_share(x, 2)) / 4), unit},
      {"binary_cross_entropy_of_1", 1,
       OF_TENSOR(nn::binary_cross_entropy(x, ones(x.shape(), x.dtype()))),
       OF_POINT(softplus(-x[0])), unit},
      {"binary_cross_entropy_of_0", 1,
       OF_TENSOR(nn::binary_cross_entropy(x, zeros(x.shape(), x.dtype()))),
       OF_POINT(softplus(x[0])), unit},
      {"squared_error", 2, OF_PAIR(nn::squared_error), OF_POINT((x[0] - x[1]) * (x[0] - x[1]))},
      {"huber", 2, OF_PAIR(nn::huber), OF_POINT(huber_of(x, 1)), unit},
      {"gentle_huber", 2, OF_TENSOR(nn::huber(argument(x, 0), argument(x, 1), 0.25)),
       OF_POINT(huber_of(x, 0.25)), unit},
      {"layer_norm", 3, OF_TENSOR(nn::LayerNorm::make(3, x.dtype())(x)), first_standardised,
       normalised, false},
      {"layer_norm_with_a_tiny_epsilon", 3, OF_TENSOR(nn::LayerNorm::make(3, x.dtype())(x, 1e-12)),
       OF_POINT((x[0] - mean_of(x)) * pow(mean_square(x, mean_of(x)) + 1e-12, -0.5)), normalised,
       false},
      {"rms_norm", 3, OF_TENSOR(nn::RmsNorm::make(3, x.dtype())(x)),
       OF_POINT(x[0] * pow(mean_square(x) + 1e-6, -0.5)), normalised, false},
      {"attention", 3, attended, OF_POINT(sigmoid(x[0] * (x[1] - x[2]) / 4)), bilinear, false},
  };
#undef OF_REAL
#undef OF_TENSOR
#undef OF_PAIR
#undef OF_POINT
}

class Sweep : public testing::TestWithParam<Case> {};

TEST_P(Sweep, ValuesAndSlopesAreTheOracles) {
  for (const DType dtype : {DType::f16, DType::f32, DType::f64})
    expect_oracles_values(GetParam(), dtype);
}

INSTANTIATE_TEST_SUITE_P(Library, Sweep, testing::ValuesIn(library_cases()),
                         testing::PrintToStringParamName());

TEST(NarrowSweep, BatchNormTakesEveryF16) {
  const auto function = [](const Tensor& x) {
    const nn::BatchNorm layer = nn::BatchNorm::make(x.shape()[0], x.dtype());
    return layer.train(x, nn::RunningStatistics::make(x.shape()[0]), 0.1, {.channel_axis = 0})
        .first;
  };
  expect_oracles_values({"batch_norm", 3, function, first_standardised, Scale::normalised, false},
                        DType::f16);
}

}  // namespace
}  // namespace topos::test::sweep
