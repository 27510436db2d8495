#include <cmath>
#include <future>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::test::onnx {
namespace {

using testing::Each;
using testing::ElementsAreArray;
using testing::HasSubstr;

class OnnxModels : public OnnxTest {
 protected:
  /// One node with the input `x`, then constant inputs, of which an empty one is left out.
  Tensor apply(const std::string& op, const Tensor& x,
               const std::vector<std::optional<Tensor>>& constants = {},
               const std::string& attributes = "", int opset = 20) const {
    std::string graph = input("x", {x.shape().begin(), x.shape().end()}) + output("y");
    Names inputs{"x"};
    for (const std::optional<Tensor>& constant : constants) {
      inputs.push_back(constant ? "c" + std::to_string(inputs.size()) : "");
      if (constant) graph += initializer(inputs.back(), *constant);
    }
    return load(graph + node(op, inputs, {"y"}, attributes), opset)({{"x", x}}).at("y");
  }

  static Tensor floats(const std::vector<float>& values) {
    return tensor(values, {std::ssize(values)});
  }

  /// Flattens all but the first axis as exporters do, with Shape, Gather and Concat.
  io::Model flattening() const {
    return load(input("x", {"batch", 2, "?"}) + initializer("first", integers({0})) +
                initializer("rest", integers({-1})) + node("Relu", {"x"}, {"positive"}) +
                node("Shape", {"positive"}, {"shape"}) +
                node("Gather", {"shape", "first"}, {"batch"}) +
                node("Concat", {"batch", "rest"}, {"flat"}, attribute("axis", 0)) +
                node("Reshape", {"positive", "flat"}, {"y"}) + output("y"));
  }
};

TEST_F(OnnxModels, ShapeArithmeticFollowsTheInputsAndLeavesNoEquation) {
  const io::Model model = flattening();
  EXPECT_EQ(io::to_string(model.inputs().at(0)), "x: f32[batch, 2, x.2]");
  for (const std::int64_t batch : {1, 5}) {
    const io::NamedTensors inputs = model.generate_inputs({{"batch", batch}, {"x.2", 3}});
    EXPECT_EQ(model.output_shapes(inputs).at("y"), Shape({batch, 6}));
    EXPECT_EQ(digest({model(inputs).at("y")}), digest({reshape(relu(inputs.at("x")), {batch, 6})}));
    EXPECT_THAT(model.program(inputs).text, testing::Not(HasSubstr("i64")));
  }
}

TEST_F(OnnxModels, ManyThreadsCallOneModelAtDifferentShapes) {
  const io::Model model = flattening();
  std::vector<std::future<Tensor>> calls;
  for (std::int64_t batch = 1; batch <= 4; ++batch) {
    calls.push_back(std::async(std::launch::async, [&model, batch] {
      return sum(model({{"x", ones({batch, 2, 3})}}).at("y"));
    }));
  }
  for (std::size_t i = 0; i < calls.size(); ++i)
    EXPECT_EQ(calls[i].get().item<float>(), 6 * (i + 1));
}

TEST_F(OnnxModels, AnInputThatDecidesAShapeIsReadAtEachCall) {
  const io::Model model = load(input("x", {6}) + input("shape", {2}, kInt64) +
                               node("Reshape", {"x", "shape"}, {"y"}) + output("y"));
  const auto reshaped = [&](const Tensor& x, const Tensor& shape) {
    return model({{"x", x}, {"shape", shape}}).at("y");
  };
  const Tensor x = ones({6});
  for (const std::int64_t rows : {2, 3, 2}) {
    EXPECT_EQ(reshaped(x, integers({rows, -1})).shape(), Shape({rows, 6 / rows}));
  }
  const Tensor column = integers({6, 1});
  EXPECT_EQ(jit([&](const Tensor& in) { return reshaped(in, column); })(x).shape(), Shape({6, 1}));
  EXPECT_THAT(thrown([&] { jit(reshaped)(x, column); }), HasSubstr("cannot be traced"));
  EXPECT_THAT(thrown([&] { model.generate_inputs({}); }), HasSubstr("cannot be generated"));
}

TEST_F(OnnxModels, GeneratedIntegersAreValidIndices) {
  const io::Model model =
      load(input("ids", {200}, kInt64) + initializer("table", floats({0, 1, 2, 3, 4})) +
           node("Gather", {"table", "ids"}, {"y"}) + output("y"));
  const std::vector<double> picked = doubles(model(model.generate_inputs({})).at("y"));
  EXPECT_THAT(std::set(picked.begin(), picked.end()), ElementsAreArray({0, 1, 2, 3, 4}));
}

TEST_F(OnnxModels, ACoordinateOutOfRangeIsAnErrorEvenIfItsOffsetExists) {
  const Tensor tuple = tensor<std::int64_t>({0, 3}, {1, 2});
  EXPECT_THAT(thrown<RequireError>([&] { doubles(apply("GatherND", ones({2, 3}), {tuple})); }),
              HasSubstr("out of range for an axis of length 3"));
}

TEST_F(OnnxModels, AScatterReducesEveryUpdateOfAPosition) {
  Random random(7);
  constexpr std::int64_t kUpdates = 37;
  const std::vector<float> start{1, -2, 4, 0.5};
  std::vector<std::int64_t> indices;
  std::vector<float> updates;
  for (std::int64_t i = 0; i < kUpdates; ++i) {
    indices.push_back(random.integer(0, 2));
    // Powers of two, whose product is the same in any order.
    updates.push_back(
        std::ldexp(i % 3 == 0 ? -1.0F : 1.0F, static_cast<int>(random.integer(-6, 6))));
  }
  for (const auto& [reduction, combine] : std::map<std::string, float (*)(float, float)>{
           {"mul", [](float a, float b) { return a * b; }},
           {"max", std::fmax},
           {"min", std::fmin}}) {
    std::vector<float> expected = start;
    for (std::int64_t i = 0; i < kUpdates; ++i) {
      expected[indices[i]] = combine(expected[indices[i]], updates[i]);
    }
    const Tensor found =
        apply("ScatterElements", floats(start), {integers(indices), floats(updates)},
              attribute("reduction", reduction));
    EXPECT_EQ(found.to_vector<float>(), expected) << reduction;
  }
}

TEST_F(OnnxModels, AnAveragePoolCountsItsPadsButNotItsOverhang) {
  const Tensor x = tensor<float>({2, 4, 6}, {1, 1, 3});
  const std::string pool = list_attribute("kernel_shape", {2}) + list_attribute("strides", {2}) +
                           attribute("ceil_mode", 1) + attribute("count_include_pad", 1);
  EXPECT_THAT(doubles(apply("AveragePool", x, {}, pool + list_attribute("pads", {0, 0}))),
              ElementsAreArray({3, 6}));
  EXPECT_THAT(doubles(apply("AveragePool", x, {}, pool + list_attribute("pads", {0, 1}))),
              ElementsAreArray({3, 3}));
  EXPECT_THAT(thrown([&] { apply("AveragePool", x, {}, pool); }), HasSubstr("without pads"));
}

TEST_F(OnnxModels, WeightsThatAreMostlyZerosAreSparseOnlyUnderFast) {
  const Tensor weights = tensor<float>({0, 0, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0}, {3, 4});
  const io::Model model =
      load(input("x", {1, 4}) + initializer("w", weights) +
           node("Gemm", {"x", "w"}, {"y"}, attribute("transB", 1)) + output("y"));
  const io::NamedTensors inputs{{"x", tensor<float>({1, 2, 3, 4}, {1, 4}).to("cpu")}};
  for (const Numerics numerics : {Numerics::exact, Numerics::fast}) {
    const NumericsScope scope(numerics);
    const std::int64_t before = counters("cpu").executed_edges;
    EXPECT_THAT(doubles(model(inputs).at("y")), ElementsAreArray({8, 0, 3}));
    EXPECT_EQ(counters("cpu").executed_edges - before, numerics == Numerics::fast ? 2 : 0);
  }
}

TEST_F(OnnxModels, SoftmaxFollowsTheModelsOpset) {
  const Tensor x = zeros({1, 2, 4});
  EXPECT_THAT(doubles(apply("Softmax", x, {}, attribute("axis", 1), 12)), Each(0.125));
  EXPECT_THAT(doubles(apply("Softmax", x, {}, attribute("axis", 1), 13)), Each(0.5));
}

TEST_F(OnnxModels, PadWrapsReflectsRepeatedlyAndRemoves) {
  const Tensor x = floats({1, 2, 3});
  EXPECT_THAT(doubles(apply("Pad", x, {integers({4, 1})}, attribute("mode", "wrap"))),
              ElementsAreArray({3, 1, 2, 3, 1, 2, 3, 1}));
  EXPECT_THAT(doubles(apply("Pad", x, {integers({3, 3})}, attribute("mode", "reflect"))),
              ElementsAreArray({2, 3, 2, 1, 2, 3, 2, 1, 2}));
  EXPECT_THAT(doubles(apply("Pad", x, {integers({-1, 2})})), ElementsAreArray({2, 3, 0, 0}));
  EXPECT_THAT(doubles(apply("Pad", x, {integers({-4, 3})})), ElementsAreArray({0, 0}));
  EXPECT_THAT(doubles(apply("Pad", x, {integers({3, -5})})), ElementsAreArray({0}));
}

TEST_F(OnnxModels, SliceTakesTheExtremesThatExportersWrite) {
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  const Tensor x = floats({1, 2, 3});
  const auto backwards = [&](std::int64_t step) {
    return doubles(apply("Slice", x, {integers({-1}), integers({kLowest}), {}, integers({step})}));
  };
  EXPECT_THAT(backwards(-1), ElementsAreArray({3, 2, 1}));
  EXPECT_THAT(backwards(kLowest), ElementsAreArray({3}));
}

TEST_F(OnnxModels, ComposedFunctionsStayAccurateNearZeroAndNearOverflow) {
  const std::vector<float> moderate{-89, -21, -3, -1e-3F, 1e-30F, 0.5F, 19, 89};
  const std::vector<float> unit{-0.99999F, -1e-20F, 1e-4F, 0.5F, 0.99999F};
  using Case = std::tuple<const char*, double (*)(double), std::vector<float>>;
  for (const auto& [op, oracle, points] : std::vector<Case>{
           {"Sinh", std::sinh, moderate},
           {"Cosh", std::cosh, moderate},
           {"Asinh", std::asinh, {-3e38F, -2, 1e-30F, 1e-3F, 1e8F, 1e20F}},
           {"Acosh", std::acosh, {1, 1.000001F, 2, 1e8F, 3e38F}},
           {"Atanh", std::atanh, unit},
           {"Asin", std::asin, unit},
           {"Acos", std::acos, unit},
           {"Softplus", [](double x) { return std::log1p(std::exp(x)); }, {-80, -1, 0, 30, 500}}}) {
    const std::vector<double> found = doubles(apply(op, floats(points)));
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double expected = oracle(points[i]);
      EXPECT_NEAR(found[i], expected, 1e-6 * std::abs(expected)) << op << " at " << points[i];
    }
  }
}

TEST_F(OnnxModels, NewerNormalizationsFollowTheirDefinitions) {
  const auto near = [](const std::vector<double>& values) {
    return testing::Pointwise(testing::DoubleNear(1e-4), values);
  };
  const Tensor x = tensor<float>({1, 3, 10, 30}, {1, 4});
  const std::string groups = attribute("num_groups", 2);
  EXPECT_THAT(doubles(apply("GroupNormalization", x, {floats({2, 3}), floats({0, 1})}, groups, 18)),
              near({-2, 2, -2, 4}));
  EXPECT_THAT(
      doubles(apply("GroupNormalization", x, {floats({1, 2, 3, 4}), zeros({4})}, groups, 21)),
      near({-1, 2, -3, 4}));
  EXPECT_THAT(doubles(apply("RMSNormalization", floats({1, 7}), {floats({1, 2})}, "", 23)),
              near({0.2, 2.8}));
  EXPECT_THAT(doubles(apply("Gelu", floats({-1, 2}))), near({-0.158655, 1.9545}));
}

}  // namespace
}  // namespace topos::test::onnx
