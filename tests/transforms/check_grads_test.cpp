// `check_grads` fails wrong rules and passes right ones, at every scale.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

/// The identity, whose rule gives `factor` for its slope.
Tensor with_slope(const Tensor& x, const Operand& factor) {
  return custom_jvp([](const Tensor& t) { return t; },
                    [&](const Tensor&, const Tensor&, const Tensor& dt) { return dt * factor; })(x);
}

using CheckGradsOn = DeviceTest;

TEST_P(CheckGradsOn, AWrongSignFailsAtASmallSlope) {
  const Tensor x = tensor<float>({1, 2}, {2}).to(device());
  const auto passes = [&](double factor) {
    return check_grads(
               {.order = 1}, [&](const Tensor& t) { return 1e-3 * with_slope(t, factor); }, x)
        .ok();
  };
  EXPECT_TRUE(passes(1));
  EXPECT_FALSE(passes(-1));
}

TOPOS_ON_SETUPS(CheckGradsOn, all_setups());

TEST(CheckGrads, TellsRightFromWrongAtAnyScale) {
  struct Scales {
    double offset, height, width, centre;
  };
  for (const DType dtype : {DType::f32, DType::f64}) {
    const double far = dtype == DType::f32 ? 1e3 : 1e9;
    for (const Scales at : {Scales{0, 1e-3, 1, 0},
                            {0, 1e-20, 1, 0},
                            {0, 1e20, 1, 0},
                            {far, 1e-2, 1, 0},
                            {0, 1, 1e-12, 0},
                            {0, 1, 1e12, 0},
                            {0, 1, 1, far}}) {
      const Tensor x = cast(at.centre + at.width * tensor<double>({0.3, 0.9}, {2}), dtype);
      for (const double factor : {1, -1, 0}) {
        const auto f = [&](const Tensor& t) {
          return at.offset + at.height * sin((with_slope(t, factor) - at.centre) / at.width);
        };
        const Comparison result = check_grads({.order = factor == 1 ? 2 : 1}, f, x);
        EXPECT_EQ(result.ok(), factor == 1)
            << to_string(dtype) << " " << at.offset << " + " << at.height << " sin((x - "
            << at.centre << ") / " << at.width << "), slope times " << factor << ": "
            << result.first_mismatch;
      }
    }
  }
}

TEST(CheckGrads, ALargeSlopeExcusesNoSmallOne) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor is_small = iota(40) == 7;
    const Tensor weights = where(is_small, 1e-3, full({40}, dtype == DType::f32 ? 10 : 1e6, dtype));
    const Tensor x = Random(1).tensor({40}, dtype);
    for (const double sign : {1, -1}) {
      const Tensor factors = where(is_small, sign, ones({40}, dtype));
      const auto each = [&](const Tensor& t) { return weights * with_slope(t, factors); };
      const auto total = [&](const Tensor& t) { return sum(each(t)); };
      const auto leaves = [&](const Tensor& a, const Tensor& b) {
        return sum(100 * (a - x) + 1e-6 * with_slope(b, sign));
      };
      const auto transposed = [&](const Tensor& t) {
        const auto small = custom_transpose([](const Tensor& v) { return 1e-6 * v; },
                                            [&](const Tensor& v) { return sign * 1e-6 * v; });
        return concatenate({1e6 * t, small(t)});
      };
      EXPECT_EQ(check_grads({.order = 1}, each, x).ok(), sign == 1);
      EXPECT_EQ(check_grads({.order = 1}, total, x).ok(), sign == 1);
      EXPECT_EQ(check_grads({.order = 1}, leaves, x, x).ok(), sign == 1);
      EXPECT_EQ(check_grads({.order = 1}, transposed, x).ok(), sign == 1);
    }
  }
}

TEST(CheckGrads, FindsFaintErrors) {
  const auto leaks = [](const Tensor& t) { return relu(t) + 1e-2 * (t - detach(t)); };
  const auto lifted = [](const Tensor& t) { return 1000 + 1e-3 * with_slope(t, -1); };
  EXPECT_FALSE(check_grads(lifted, scalar(1.0F)).ok());
  const auto paired = [](const Tensor& t) { return stack({1e6 * t, 1e-3 * with_slope(t, -1)}); };
  EXPECT_FALSE(check_grads(paired, scalar(1.0F)).ok());
  EXPECT_FALSE(check_grads(leaks, scalar(-0.1F)).ok());
  EXPECT_THAT(check_grads([](const Tensor& t) { return 1e-9 * exp(with_slope(t, 1.001)); },
                          tensor<double>({0}, {1}))
                  .first_mismatch,
              testing::EndsWith("along element 0 of floating argument 0"));
  EXPECT_FALSE(check_grads([](const Tensor& t) { return with_slope(t, NAN); }, scalar(1.0)).ok());
}

TEST(CheckGrads, ALoopOrASteepNeighbourExcusesNoSlopeOfAThousandth) {
  const Tensor x = tensor<float>({0.3F, 0.9F}, {2});
  for (const double sign : {1, -1}) {
    const auto faint = [&](const Tensor& t) { return 5 + 1e-3 * with_slope(t, sign); };
    const auto paired = [&](const Tensor& t) { return concatenate({t, faint(t)}); };
    const auto solved = [&](const Tensor& t) {
      return solve(tensor<float>({2, 1, 1, 3}, {2, 2}), faint(t));
    };
    EXPECT_EQ(check_grads({.order = 1}, paired, x).ok(), sign == 1);
    EXPECT_EQ(check_grads({.order = 1}, solved, x).ok(), sign == 1);
  }
}

TEST(CheckGrads, AMaskedLogitNeitherFailsNorHidesTheOthers) {
  for (const double sign : {1, -1}) {
    const auto masked = [&](const Tensor& t) {
      return log_softmax(where(iota(4) == 1, -INFINITY, with_slope(t, sign)), 0);
    };
    EXPECT_EQ(check_grads(masked, sin(iota(4, DType::f32))).ok(), sign == 1);
  }
}

TEST(CheckGrads, PassesASolveThatStopsAtItsTolerance) {
  const auto solved = [](const Tensor& d) {
    const auto apply = [&](const Tensor& x) {
      return (5 + d) * x + pad(slice(x, 0, 1, 30), {{0, 1}});
    };
    return solve(LinearOperator{apply}, cos(iota(30, d.dtype()))).x;
  };
  EXPECT_EQ(check_grads({.order = 1}, solved, Random(2).tensor({30})).first_mismatch, "");
}

TEST(CheckGrads, PassesRightRulesThatSaturateCancelOrHaveSteps) {
  using Function = std::function<Tensor(const Tensor&)>;
  const std::vector<Function> functions{
      [](const Tensor& t) { return tanh(10 * t); },
      [](const Tensor& t) { return log(1 + exp(20 * t)); },
      [](const Tensor& t) { return (t + 1000) - 1000; },
      [](const Tensor& t) { return sum(exp(t) / sum(exp(t))); },
      [](const Tensor& t) { return sum(t - mean(t)); },
      [](const Tensor& t) { return floor(t * 3 + 100.5) + relu(t) * t; },
      [](const Tensor& t) { return log(1e-9 * abs(t)); },
      [](const Tensor& t) { return cos(t) * t * t * t; },
      [](const Tensor& t) {
        require(abs(t) < 1, "outside the domain");
        return sqrt(1 - t * t);
      }};
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (std::size_t i = 0; i < functions.size(); ++i) {
      EXPECT_EQ(check_grads(functions[i], Random(i).tensor({12}, dtype)).first_mismatch, "")
          << "function " << i << " in " << to_string(dtype);
    }
  }
}

}  // namespace
}  // namespace topos::test
