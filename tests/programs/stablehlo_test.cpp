// What the text says. That XLA agrees with it is checked by bench/peers/check_stablehlo.py.

#include <gmock/gmock.h>

#include "tests/programs/samples.hpp"
#include "tests/support/data.hpp"
#include "topos/conformance.hpp"

namespace topos::test {
namespace {

template <class Function, class... Args>
std::string stablehlo_of(const Function& function, const Args&... args) {
  const io::Model model = io::trace_model(function, args...);
  return io::to_stablehlo(model, model.generate_inputs({}));
}

int count_of(const std::string& text, const std::string& operation) {
  const std::string quoted = "\"stablehlo." + operation + '"';
  int count = 0;
  for (auto at = text.find(quoted); at != std::string::npos; at = text.find(quoted, at + 1))
    ++count;
  return count;
}

TEST(StableHlo, MainTakesTheInputsAndHoldsTheConstants) {
  const Tensor weights = tensor<float>({1, -2}, {2});
  const auto scaled = [&](const io::NamedTensors& in) { return in.begin()->second * weights; };
  EXPECT_EQ(stablehlo_of(scaled, io::NamedTensors{{"a\"}\n", ones({2})}}), R"(module {
  func.func public @main(%0: tensor<2xf32> {topos.name = "a\22}\0A"}) -> (tensor<2xf32> {topos.name = "y"}) {
    %1 = "stablehlo.constant"() {value = dense<"0x0000803F000000C0"> : tensor<2xf32>} : () -> (tensor<2xf32>)
    %2 = "stablehlo.multiply"(%0, %1) : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
    "func.return"(%2) : (tensor<2xf32>) -> ()
  }
}
)");
}

TEST(StableHlo, LayersAreSingleOperations) {
  const Tensor line = ones({6});
  const auto layers = [&](const Tensor& x, const Tensor& weights) {
    const Tensor y =
        conv(x, weights, {.slides = {{2}, {1, 2}}, .padding = {{1, 1}, {0, 2}}, .groups = 2});
    const Tensor trained = batch_norm_training(y, line, line).output;
    return max_pool(batch_norm(trained, line, line, line, line, {.epsilon = 0.25}), {2, 2});
  };
  const std::string text = stablehlo_of(layers, ones({2, 4, 9, 9}), ones({6, 2, 3, 3}));
  for (const char* name :
       {"convolution", "reduce_window", "batch_norm_training", "batch_norm_inference"})
    EXPECT_EQ(count_of(text, name), 1) << name;
  for (const char* name : {"gather", "pad", "dot_general", "reduce", "sqrt"})
    EXPECT_EQ(count_of(text, name), 0) << name;
  EXPECT_THAT(text, testing::HasSubstr(
                        "window_strides = array<i64: 2, 1>, padding = dense<[[1, 1], [0, 2]]> : "
                        "tensor<2x2xi64>, lhs_dilation = array<i64: 1, 1>, rhs_dilation = "
                        "array<i64: 1, 2>, feature_group_count = 2"));
  EXPECT_THAT(text, testing::HasSubstr("epsilon = 2.500000000e-01 : f32, feature_index = 1"));
}

constexpr const char* kNanText = "0x0000C07F";

TEST(StableHlo, AnIndexOutOfRangeMakesFloatingResultsNan) {
  const auto lookup = [](const Tensor& table, const Tensor& rows) { return take(table, rows); };
  EXPECT_THAT(stablehlo_of(lookup, ones({3}), iota(2)), testing::HasSubstr(kNanText));
  EXPECT_THAT(stablehlo_of(lookup, iota(3), iota(2)), testing::Not(testing::HasSubstr(kNanText)));
}

TEST(StableHlo, SoDoesOneInALoopOrABranchThatGivesOnlyIntegers) {
  const Tensor next = tensor<std::int64_t>({1, 2, 0}, {3});
  const auto looped = [&](const Tensor& rows) {
    const auto step = [&](const Tensor& sum, const Tensor& row) {
      return std::pair{sum + take(next, row), std::tuple{}};
    };
    return cast(scan(step, zeros({}, DType::i64), rows).first, DType::f32);
  };
  const auto chosen = [&](const Tensor& rows) {
    return cast(
        cond(sum(rows) > 0, [&] { return take(next, rows); }, [&] { return rows; }), DType::f32);
  };
  EXPECT_THAT(stablehlo_of(looped, iota(2)), testing::HasSubstr(kNanText));
  EXPECT_THAT(stablehlo_of(chosen, iota(2)), testing::HasSubstr(kNanText));
}

TEST(StableHlo, BothGradientsOfAConvolutionAreConvolutions) {
  const auto loss = [](const Tensor& x, const Tensor& weights) {
    return sum(tanh(conv(x, weights, {.slides = {{2}, {2}}, .padding = {{1, 1}, {1, 1}}})));
  };
  const std::string text = stablehlo_of(grad<0, 1>(loss), ones({2, 4, 8, 8}), ones({5, 4, 3, 3}));
  EXPECT_EQ(count_of(text, "convolution"), 3);
  EXPECT_EQ(count_of(text, "gather") + count_of(text, "scatter"), 0);
}

TEST(StableHlo, LoopsAndBranchesStayWhole) {
  const auto loop = [](const Tensor& rows) {
    const auto step = [](const Tensor& carry, const Tensor& row) {
      return std::pair{cond(row > 0, [&] { return sin(carry); }, [&] { return row; }), carry};
    };
    return scan(step, scalar(1.0F), rows);
  };
  const std::string text = stablehlo_of(loop, ones({1000}));
  for (const char* name : {"while", "case", "sine"}) EXPECT_EQ(count_of(text, name), 1) << name;
}

TEST(StableHlo, OnlyCircuitsAndTheUsersChecksAreRefused) {
  const auto checked = [](const Tensor& x) {
    require(x > 0, "positive");
    return x;
  };
  EXPECT_EQ(thrown([&] { stablehlo_of(checked, ones({2})); }),
            "stablehlo: it cannot express the operation require{\"positive\"}, since a module has "
            "no way to fail");
  int circuits = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const io::Model model = io::random_model(seed);
    const std::string message = thrown([&] { io::to_stablehlo(model, model.generate_inputs({})); });
    if (message == "nothing was thrown") continue;
    EXPECT_THAT(message,
                testing::StartsWith("stablehlo: it cannot express the operation circuit{"));
    ++circuits;
  }
  EXPECT_GT(circuits, 0);
}

}  // namespace
}  // namespace topos::test
