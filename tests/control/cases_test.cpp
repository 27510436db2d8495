// Worked cases that have broken other libraries, on every device.

#include <cmath>

#include "tests/control/support.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

class ControlCases : public DeviceTest {
 protected:
  Tensor one(double value) const { return scalar(value).to(device()); }
  Tensor each(const std::vector<double>& values) const { return f64s(values).to(device()); }
};

TEST_P(ControlCases, NestedDerivativesKeepTheirPerturbationsApart) {
  const Unary outer = [](const Tensor& x) {
    return x * gradient_of([&](const Tensor& y) { return x + y; })(x);
  };
  EXPECT_EQ(gradient_of(outer)(one(3)).item<double>(), 1);
  EXPECT_EQ(tangent_of(outer)(one(3)).item<double>(), 1);
}

TEST_P(ControlCases, AScannedLossHasItsValueAndSlope) {
  const Unary loss = [](const Tensor& w) {
    const auto add_square = [&](const Tensor& total, const Tensor& t) {
      const Tensor error = sin(w * t) - sin(3 * t);
      return total + error * error;
    };
    return last_carry(add_square, scalar(0.0), iota(16, DType::f64) / 4);
  };
  const auto [value, slope] = value_and_grad(loss)(one(2.5));
  EXPECT_NEAR(value.item<double>(), 8.656353, 1e-6);
  EXPECT_NEAR(slope.item<double>(), -31.290789, 1e-6);
}

TEST_P(ControlCases, IterateHasTheDerivativeOfTheStepsTaken) {
  const Unary halved = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t < 1; }, [](const Tensor& t) { return t / 2; },
                      x);
  };
  const auto [value, slope] = value_and_grad(halved)(one(3));
  EXPECT_EQ(value.item<double>(), 0.75);
  EXPECT_EQ(slope.item<double>(), 0.25);
  EXPECT_EQ(tangent_of(halved)(one(3)).item<double>(), 0.25);
}

TEST_P(ControlCases, AHeldElementPassesItsChecks) {
  const Unary doubled = mapped([](const Tensor& x) {
    const auto step = [](const Tensor& t) {
      require(t < 55, "too large");
      return t * 2;
    };
    return loop_until([](const Tensor& t) { return t >= 10; }, step, x, 4);
  });
  EXPECT_THAT(doubles(doubled(each({1, 60}))), ElementsAreArray({16, 60}));
  EXPECT_EQ(failure_of([&] { return doubled(each({1, 0.5})); }),
            "iterate: until is still false after step 4 in batch element 1; raise max if the loop "
            "needs more");
}

TEST_P(ControlCases, AHeldElementAddsNoNanToAGradient) {
  const Unary f = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t >= 10; },
                      [](const Tensor& t) { return log(15 - t) + 2 * t; }, x);
  };
  double slope = 1;
  double t = 1;
  while (t < 10) {
    slope *= 2 - 1 / (15 - t);
    t = std::log(15 - t) + 2 * t;
  }
  EXPECT_THAT(doubles(gradient_of(summed(mapped(f)))(each({1, 20}))), is_near({slope, 1}));
}

TEST_P(ControlCases, EachBatchElementHasTheGradientOfItsOwnSteps) {
  const Unary f = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t >= 3; },
                      [](const Tensor& t) { return 1.5 * t + 1; }, x);
  };
  EXPECT_THAT(doubles(mapped(gradient_of(f))(each({0.5, 2, 4}))),
              ElementsAreArray<double>({2.25, 1.5, 1}));
}

TEST_P(ControlCases, ATotalCountsOnlyTheRunningBatchElements) {
  const Total total;
  const Unary counted = [&](const Tensor& x) {
    const auto until = [&](const Tensor& t) {
      total.add(100);
      return t >= 3;
    };
    const auto step = [&](const Tensor& t) {
      total.add(1);
      return t + 1;
    };
    return loop_until(until, step, x);
  };
  const auto sum_of = [&](const Unary& f) -> Unary {
    return [&total, f](const Tensor& x) {
      return total.collect(scalar(0.0), [&] { return f(x); }).second;
    };
  };
  const Tensor x = each({0, 2, 5});
  for (const Unary& f : {counted, gradient_of(counted)}) {
    EXPECT_EQ(jitted(sum_of(mapped(f)))(x).item<double>(), 704);
    EXPECT_THAT(doubles(mapped(sum_of(f))(x)), ElementsAreArray({403, 201, 100}));
  }
}

TEST_P(ControlCases, AScanReadsEveryBatchElement) {
  const LaneAxis batch;
  const Unary f = [&](const Tensor& x) {
    return last_carry([&](const Tensor& t, const Tensor&) { return t + sum(lanes(batch, t)); }, x,
                      iota(2));
  };
  EXPECT_THAT(doubles(vmap(batch, f)(each({1, 4}))), ElementsAreArray({21, 24}));
}

TEST_P(ControlCases, CondHasTheGradientOfTheTakenBranch) {
  const Unary slope = jitted(gradient_of(
      [](const Tensor& x) { return either(x > 0, [&] { return log(x); }, [&] { return x; }); }));
  EXPECT_EQ(slope(one(-1)).item<double>(), 1);
  EXPECT_EQ(slope(one(0)).item<double>(), 1);
  EXPECT_EQ(slope(one(2)).item<double>(), 0.5);
}

TEST_P(ControlCases, RowsSurviveAFailedCheck) {
  const Probe probe;
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    probe.emit(row);
    require(row == row, "the row is NaN");  // NOLINT(misc-redundant-expression)
    probe.emit(row);
    return carry + row;
  };
  const auto run = [&] { return last_carry(step, one(0), each({1, 2, NAN, 4})); };
  EXPECT_EQ(failure_of([&] { return probe.collect(run); }), "require: the row is NaN");
  ASSERT_EQ(probe.rows().size(), 2U);
  EXPECT_THAT(doubles(probe.rows()[0]), ElementsAre(1, 2, IsNan()));
  EXPECT_THAT(doubles(probe.rows()[1]), ElementsAreArray({1, 2}));
}

TEST_P(ControlCases, ARootHasTheImplicitDerivativeInBothModes) {
  const Unary cubic_root = [](const Tensor& c) {
    const Unary residual = [&](const Tensor& t) { return t * t * t + c * t - 1; };
    const auto newton = [&](const Tensor& t, const Tensor&) {
      return t - residual(t) / (3 * t * t + c);
    };
    return root(residual, [&] { return last_carry(newton, scalar(1.0), iota(8)); });
  };
  const auto [value, slope] = value_and_grad(cubic_root)(one(0.7));
  const double x = value.item<double>();
  EXPECT_NEAR(x * x * x + 0.7 * x, 1, 1e-15);
  EXPECT_NEAR(slope.item<double>(), -x / (3 * x * x + 0.7), 1e-15);
  EXPECT_NEAR(tangent_of(cubic_root)(one(0.7)).item<double>(), -x / (3 * x * x + 0.7), 1e-15);
}

TEST_P(ControlCases, APullbackUnderRematHoldsOnlyItsInput) {
  constexpr std::int64_t kCount = 1 << 14;
  const Unary f = remat([](const Tensor& x) { return sin(x) * exp(x); });
  const auto pullback = [&] {
    return vjp(f, tensor(std::vector(kCount, 0.0F), {kCount}).to(device())).second;
  };
  pullback();
  const std::int64_t before = counters(device()).live_bytes;
  const auto held = pullback();
  EXPECT_EQ(counters(device()).live_bytes - before, 4 * kCount);
  EXPECT_EQ(held(tensor(std::vector(kCount, 2.0F), {kCount})).to_vector<float>(),
            std::vector(kCount, 2.0F));
}

TEST_P(ControlCases, ABatchElementThatHasStoppedTakesNoMoreSteps) {
  const Unary f = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t > 0; }, [](const Tensor& t) { return t + 1; },
                      x);
  };
  EXPECT_THAT(doubles(mapped(f)(each({0, 1, 2}))), ElementsAreArray({1, 1, 2}));
}

TEST_P(ControlCases, ABatchElementDoesNotLoopInABranchThatItDoesNotTake) {
  const Unary f = mapped([](const Tensor& x) {
    const auto doubled = [&] {
      return loop_until([](const Tensor& t) { return t >= 10; },
                        [](const Tensor& t) { return t * 2; }, x, INT64_MAX);
    };
    return either(x > 0, doubled, [&] { return x; });
  });
  EXPECT_THAT(doubles(f(each({-1, 3}))), ElementsAreArray({-1, 12}));
  EXPECT_THAT(doubles(f(each({-1, 0}))), ElementsAreArray({-1, 0}));
}

TEST_P(ControlCases, ABranchThatABatchElementDoesNotTakeAddsNoNanToItsGradient) {
  const Unary f = [](const Tensor& x) {
    return either(x > 0, [&] { return sqrt(x); }, [] { return scalar(0.0); });
  };
  EXPECT_THAT(doubles(gradient_of(summed(mapped(f)))(each({-1, 4}))),
              ElementsAreArray<double>({0, 0.25}));
}

TOPOS_ON_SETUPS(ControlCases, all_setups());

TEST(ApiControl, RunsAsTheManualWritesIt) {
  namespace tp = topos;
  Tensor s = scalar(2.5);
  const Tensor init = scalar(0.0);
  const Tensor xs = f64s({1, 2, 3});
  // clang-format off
  auto [last, ys] = tp::scan([](Tensor carry, Tensor row) { return std::pair{carry + row, carry}; }, init, xs);
  Tensor small = tp::iterate(100, [](Tensor t) { return t < 1; }, [](Tensor t) { return t / 2; }, s);
  Tensor safe = tp::cond(s > 0, [&] { return tp::log(s); }, [&] { return s; });
  Tensor r = tp::root([&](Tensor t) { return t * t - s; }, [&] { return tp::sqrt(s); });
  // clang-format on
  EXPECT_EQ(last.item<double>(), 6);
  EXPECT_THAT(doubles(ys), ElementsAreArray({0, 1, 3}));
  EXPECT_EQ(small.item<double>(), 0.625);
  EXPECT_DOUBLE_EQ(safe.item<double>(), std::log(2.5));
  EXPECT_EQ(r.item<double>(), std::sqrt(2.5));
}

}  // namespace
}  // namespace topos::test
