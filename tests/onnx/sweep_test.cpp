// Each operator that is a formula, and its slopes, is finite and right wherever an oracle is.

#include "tests/transforms/sweep.hpp"

#include <algorithm>
#include <numbers>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"

namespace topos::test::onnx {
namespace {

using sweep::Dual;
using sweep::Point;
using sweep::Real;
using sweep::Scale;

/// A graph from x, of [points, arguments], to y.
struct SweptGraph {
  std::string name;
  int arguments;
  std::string nodes;
  std::function<Dual(const Point&)> oracle;
  Scale scale = Scale::unit;
  bool has_limits = true;
};

void PrintTo(const SweptGraph& one, std::ostream* stream) { *stream << one.name; }

io::Model swept_model(const std::string& nodes, DType dtype) {
  constexpr auto kDouble = static_cast<Type>(11);
  const Type type = dtype == DType::f16 ? kFloat16 : dtype == DType::f32 ? kFloat : kDouble;
  const std::string graph = input("x", {"points", "arguments"}, type) +
                            initializer("along", integers({1})) + nodes + output("y", type);
  const Scratch scratch;
  return io::load_model(scratch.write("m.onnx", model_message(graph, 24)));
}

std::string of_x(const std::string& op, const std::string& more = "") {
  return node(op, {"x"}, {"y"}, more);
}

std::string reducing_x(const std::string& op) { return node(op, {"x", "along"}, {"y"}); }

/// The operator on x with `axes` of length 1 added.
std::string with_axes(const std::vector<std::int64_t>& axes, const std::string& op,
                      const std::string& more = "") {
  return initializer("added", integers(axes)) + node("Unsqueeze", {"x", "added"}, {"image"}) +
         node(op, {"image"}, {"y"}, more);
}

/// A scalar of the dtype of x.
std::string number_named(const std::string& name, float value) {
  return initializer(name + "32", scalar(value)) + node("CastLike", {name + "32", "x"}, {name});
}

Dual length_of(const Point& x, Real p) {
  const Dual powers = total(x, [&](Dual element) { return pow(abs(element), p); });
  return powers.value == 0 ? 0 : pow(powers, 1 / p);
}

Dual direction_of(const Point& x, Real p) {
  return length_of(x, p).value == 0 ? 0 : x[0] / length_of(x, p);
}

Dual normal_share(Dual x) {
  const Real density = std::exp(-x.value * x.value / 2) / std::sqrt(2 * std::numbers::pi_v<Real>);
  return x.through(std::erfc(-x.value / std::numbers::sqrt2_v<Real>) / 2, density);
}

Dual tanh_share(Dual x) {
  const Dual bounded = std::clamp<Dual>(x, -100, 100);
  return sigmoid(std::sqrt(8 / std::numbers::pi_v<Real>) * (bounded + 0.044715 * pow(bounded, 3)));
}

std::vector<SweptGraph> swept_graphs() {
  using enum Scale;
#define OF_POINT(...) [](const Point& x) -> Dual { return __VA_ARGS__; }
#define OF_REAL(result, slope)           \
  [](const Point& at) {                  \
    const Real x = at[0].value;          \
    return at[0].through(result, slope); \
  }
  const auto elu = OF_POINT(x[0] < 0 ? exp(x[0]) - 1 : x[0]);
  return {
      {"Gelu", 1, of_x("Gelu"), OF_POINT(x[0] * normal_share(x[0]))},
      {"TanhGelu", 1, of_x("Gelu", attribute("approximate", "tanh")),
       OF_POINT(x[0] * tanh_share(x[0]))},
      {"Swish", 1, of_x("Swish"), OF_POINT(x[0] * sigmoid(x[0]))},
      {"Mish", 1, of_x("Mish"), OF_POINT(x[0] * tanh(softplus(x[0])))},
      {"HardSwish", 1, of_x("HardSwish"), OF_POINT(x[0] * std::clamp<Dual>(x[0] / 6 + 0.5, 0, 1))},
      {"Softplus", 1, of_x("Softplus"), OF_POINT(softplus(x[0]))},
      {"Softsign", 1, of_x("Softsign"), OF_POINT(x[0] / (1 + abs(x[0])))},
      {"Elu", 1, of_x("Elu"), elu},
      {"Celu", 1, of_x("Celu"), elu},
      {"FlatPRelu", 1, number_named("slope", 0) + node("PRelu", {"x", "slope"}, {"y"}),
       OF_POINT(x[0] < 0 ? 0 : x[0])},
      {"Sinh", 1, of_x("Sinh"), OF_REAL(std::sinh(x), std::cosh(x))},
      {"Cosh", 1, of_x("Cosh"), OF_REAL(std::cosh(x), std::sinh(x))},
      {"Asinh", 1, of_x("Asinh"), OF_REAL(std::asinh(x), 1 / std::sqrt(x * x + 1)), relative,
       false},
      {"Acosh", 1, node("Abs", {"x"}, {"size"}) + node("Acosh", {"size"}, {"y"}),
       OF_REAL(std::acosh(std::abs(x)), std::copysign(1 / std::sqrt(x * x - 1), x)), relative,
       false},
      {"Atan", 1, of_x("Atan"), OF_REAL(std::atan(x), 1 / (1 + x * x)), relative},
      {"Atanh", 1, of_x("Atanh"), OF_REAL(std::atanh(x), 1 / (1 - x * x))},
      {"Asin", 1, of_x("Asin"), OF_REAL(std::asin(x), 1 / std::sqrt(1 - x * x))},
      {"Acos", 1, of_x("Acos"), OF_REAL(std::acos(x), -1 / std::sqrt(1 - x * x))},
      {"Mean", 1, node("Mean", {"x", "x"}, {"y"}), OF_POINT(x[0]), relative},
      {"ReduceL2", 3, reducing_x("ReduceL2"), OF_POINT(length_of(x, 2))},
      {"ReduceLogSum", 2, reducing_x("ReduceLogSum"), OF_POINT(log(x[0] + x[1])), unit, false},
      {"GlobalLpPool", 3, with_axes({1}, "GlobalLpPool", attribute("p", 3)),
       OF_POINT(length_of(x, 3))},
      {"L2Normalization", 3, of_x("LpNormalization"), OF_POINT(direction_of(x, 2)), normalised,
       false},
      {"L1Normalization", 3, of_x("LpNormalization", attribute("p", 1)),
       OF_POINT(direction_of(x, 1)), normalised, false},
      {"LayerNormalization", 3,
       number_named("scale", 1) + node("LayerNormalization", {"x", "scale"}, {"y"}),
       OF_POINT((x[0] - mean_of(x)) * pow(mean_square(x, mean_of(x)) + 1e-5F, -0.5)), normalised,
       false},
      {"RMSNormalization", 3,
       number_named("scale", 1) + node("RMSNormalization", {"x", "scale"}, {"y"}),
       OF_POINT(x[0] * pow(mean_square(x) + 1e-5F, -0.5)), normalised, false},
      {"MeanVarianceNormalization", 3,
       of_x("MeanVarianceNormalization", list_attribute("axes", {1})),
       OF_POINT((x[0] - mean_of(x)) / (pow(mean_square(x, mean_of(x)), 0.5) + 1e-9)), normalised,
       false},
      {"LRN", 2, with_axes({2, 3}, "LRN", attribute("size", 3)),
       OF_POINT(x[0] * pow(1 + Real{1e-4F} / 3 * 2 * mean_square(x), -0.75)), unit, false},
  };
#undef OF_POINT
#undef OF_REAL
}

class OnnxSweep : public testing::TestWithParam<SweptGraph> {};

TEST_P(OnnxSweep, ValuesAndSlopesAreTheOracles) {
  const auto& [name, arguments, nodes, oracle, scale, has_limits] = GetParam();
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    const io::Model model = swept_model(nodes, dtype);
    const auto function = [&](const Tensor& x) { return model({{"x", x}}).at("y"); };
    sweep::expect_oracles_values({name, arguments, function, oracle, scale, has_limits}, dtype);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, OnnxSweep, testing::ValuesIn(swept_graphs()),
                         testing::PrintToStringParamName());

using OnnxExtremes = DeviceTest;

TEST_P(OnnxExtremes, AZeroRowHasPyTorchsGradients) {
  const Tensor x = tensor<float>({0, 0, 3, 4}, {2, 2}).to(device());
  const auto expect_gradient = [&](const std::string& nodes, const std::vector<double>& expected) {
    const io::Model model = swept_model(nodes, DType::f32);
    const auto loss = [&](const Tensor& at) { return sum(model({{"x", at}}).at("y")); };
    EXPECT_THAT(doubles(jit(grad(loss))(x)),
                testing::Pointwise(testing::DoubleNear(1e-6), expected));
  };
  expect_gradient(reducing_x("ReduceL2"), {0, 0, 0.6, 0.8});
  expect_gradient(of_x("LpNormalization"), {0, 0, 0.032, -0.024});
  expect_gradient(number_named("least", 0x1p-40F) + node("ReduceL2", {"x", "along"}, {"norm"}) +
                      node("Clip", {"norm", "least"}, {"clamped"}) +
                      node("Div", {"x", "clamped"}, {"y"}),
                  {0x1p40, 0x1p40, 0.032, -0.024});
}

TOPOS_ON_SETUPS(OnnxExtremes, all_setups());

TEST(OnnxLimits, ASumOrAProductMayPassOutOfRangeOnItsWay) {
  const auto result = [](const std::string& nodes, const Tensor& x) {
    return doubles(swept_model(nodes, x.dtype())({{"x", x}}).at("y")).front();
  };
  const Tensor big = full({1, 1}, 40960, DType::f16);
  EXPECT_EQ(result(node("Neg", {"x"}, {"less"}) + node("Sum", {"x", "x", "less"}, {"y"}), big),
            40960);
  const std::string quarter =
      field(5, field(1, "alpha") + varint((2 << 3) | 5) + raw_bytes(scalar(0.25F)) + field(20, 1));
  EXPECT_EQ(result(node("Gemm", {"x", "x"}, {"y"}, quarter), full({1, 1}, 256, DType::f16)), 16384);

  const std::string labels = initializer("labels", integers({0, 1}));
  EXPECT_EQ(result(labels + node("NegativeLogLikelihoodLoss", {"x", "labels"}, {"y"}),
                   full({2, 2}, -0x1p127)),
            0x1p127);
  EXPECT_EQ(result(labels + initializer("weights", tensor<float>({0, 1}, {2})) +
                       node("NegativeLogLikelihoodLoss", {"x", "labels", "weights"}, {"y"}),
                   tensor<float>({-INFINITY, 0, -1, -2}, {2, 2})),
            2);
}

}  // namespace
}  // namespace topos::test::onnx
