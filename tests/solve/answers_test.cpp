// A solve gives a solution or an error, whatever the units.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Element = std::function<double(int)>;
using Entry = std::function<double(int, int)>;

constexpr std::array kMethods{SolveMethod::conjugate_gradients, SolveMethod::bicgstab};
constexpr std::array kPrecisions{DType::f32, DType::f64};

Tensor vector_of(int size, DType dtype, const Element& element) {
  std::vector<double> values(size);
  for (int i = 0; i < size; ++i) values[i] = element(i);
  return cast(tensor(values, {size}), dtype);
}

Tensor square_of(int size, DType dtype, const Entry& entry) {
  return reshape(vector_of(size * size, dtype, [&](int i) { return entry(i / size, i % size); }),
                 {size, size});
}

SparseTensor tridiagonal(int size, DType dtype, const Entry& entry) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  for (int row = 0; row < size; ++row) {
    for (int column = std::max(row - 1, 0); column <= std::min(row + 1, size - 1); ++column) {
      columns.push_back(column);
      values.push_back(entry(row, column));
    }
    offsets.push_back(std::ssize(values));
  }
  if (dtype == DType::f64) return csr<double>(offsets, columns, values, {size, size});
  return csr<float>(offsets, columns, {values.begin(), values.end()}, {size, size});
}

Entry stencil(double below, double diagonal, double above) {
  return [=](int i, int j) { return j < i ? below : j == i ? diagonal : above; };
}

Entry neumann(int size) {
  return [=](int i, int j) { return i != j ? -1 : i == 0 || i == size - 1 ? 1 : 2; };
}

/// Within a share of the largest expected magnitude.
void expect_solution(const Tensor& found, const Element& expected, double share) {
  const Tensor wanted = vector_of(static_cast<int>(found.shape()[0]), DType::f64, expected);
  EXPECT_THAT(doubles(found),
              testing::Pointwise(testing::DoubleNear(share * max(abs(wanted)).item<double>()),
                                 doubles(wanted)));
}

template <class Work>
std::string refusal_of(Work work) {
  return thrown<RequireError>([&] { work().to_bytes(); });
}

using SolveAnswers = DeviceTest;

TEST_P(SolveAnswers, ADriftingResidualIsRestartedInDerivativesToo) {
  const SparseTensor a = tridiagonal(100, DType::f64, stencil(-1, 1, 0)).to(device());
  const auto total = [&](const Tensor& b) {
    const Solution found = solve(a, b);
    return std::pair{sum(found.x), found};
  };
  const auto [results, gradient] = jit(value_and_grad(total))(ones({100}, DType::f64));
  EXPECT_LE(results.second.residual.item<double>(), 1e-10);
  expect_solution(results.second.x, [](int i) { return i + 1; }, 1e-9);
  expect_solution(gradient, [](int i) { return 100 - i; }, 1e-9);
}

TEST_P(SolveAnswers, AGuessDoesNotDrownATinySolution) {
  const SparseTensor a = tridiagonal(8, DType::f32, stencil(-1, 4, -1)).to(device());
  const auto solved = jit(
      [&](const Tensor& b) { return solve(a, b, {.method = kMethods[0], .guess = ones({8})}).x; });
  const std::array numerators{56, 71, 75, 76, 76, 75, 71, 56};
  for (const double b : {1e-3, 1e-8, 1e-30, 1e30, 0.0})
    expect_solution(solved(full({8}, b)), [&](int i) { return b * numerators[i] / 153; }, 1e-5);
}

TEST_P(SolveAnswers, ASystemWithNoSolutionIsAnError) {
  const SparseTensor a = tridiagonal(10, DType::f64, neumann(10)).to(device());
  const Tensor b = vector_of(10, DType::f64, [](int i) { return 1 + std::sin(i); });
  EXPECT_THAT(refusal_of([&] { return solve(a, b, {.method = kMethods[0]}).x; }),
              testing::HasSubstr("solve: conjugate gradients "));
}

TEST_P(SolveAnswers, AResidualThatRoundingExplainsIsNoError) {
  const SparseTensor a = tridiagonal(1000, DType::f32, stencil(-3, 6, -3)).to(device());
  const Solution found = solve(a, ones({1000}), {.method = kMethods[0]});
  EXPECT_GT(found.residual.item<float>(), 1e-5);
  expect_solution(found.x, [](int i) { return (i + 1) * (1000 - i) / 6.0; }, 2e-4);
}

TEST_P(SolveAnswers, AMatrixThatIsSingularToWorkingPrecisionIsAnError) {
  const Tensor a = square_of(3, DType::f64, [](int i, int j) { return (3 * i + j + 1) / 10.0; });
  for (const Tensor& b : {tensor<double>({1, 0, 0}, {3}), sum(a, {1})}) {
    EXPECT_THAT(refusal_of([&] { return solve(a.to(device()), b); }),
                testing::HasSubstr("singular to working precision"));
  }
  const Tensor scaled = tensor<double>({1, 1e20, 0, 1, 1, 0, 0, 0, 1e-20}, {3, 3}).to(device());
  expect_solution(solve(scaled, sum(scaled, {1})), [](int) { return 1; }, 1e-15);
}

TOPOS_ON_SETUPS(SolveAnswers, all_setups());

TEST(IterativeSolve, TheDefaultMethodSolvesPoissonsEquationInF32) {
  for (const double scale : {1.0, 3.0, 1001.0 * 1001}) {
    const SparseTensor a = tridiagonal(1000, DType::f32, stencil(-scale, 2 * scale, -scale));
    expect_solution(
        solve(a, ones({1000})).x, [&](int i) { return (i + 1) * (1000 - i) / 2.0 / scale; }, 2e-4);
  }
}

TEST(IterativeSolve, ASingularMatrixTakesOnlyARightSideInItsRange) {
  Random random(1);
  for (const SolveMethod method : kMethods) {
    const SparseTensor a = tridiagonal(10, DType::f64, neumann(10));
    const auto solved = jit([&](const Tensor& b) { return solve(a, b, {.method = method}).x; });
    for (int trial = 0; trial < 20; ++trial) {
      const Tensor b = matmul(a, random.tensor({10}, DType::f64));
      EXPECT_LT(max(abs(matmul(a, solved(b)) - b)).item<double>(), 1e-9);
      for (const double excess : {1.0, 1e-3, 1e-7})
        EXPECT_THAT(refusal_of([&] { return solved(b + excess); }), testing::HasSubstr("solve: "));
    }
  }
}

TEST(IterativeSolve, NoChanceAgreementPassesASingularSystem) {
  // A single confirming solve lets about one in five hundred of these through.
  Random random(2);
  const SparseTensor full = tridiagonal(2, DType::f64, stencil(1, 1, 1));
  const auto solved = jit([&](const Tensor& factor, const Tensor& b) {
    return solve(with_values(full, reshape(matmul(factor, transpose(factor)), {4})), b).x;
  });
  for (int trial = 0; trial < 3000; ++trial) {
    const Tensor factor = random.tensor({2, 1}, DType::f64), b = random.tensor({2}, DType::f64);
    ASSERT_THAT(refusal_of([&] { return solved(factor, b); }), testing::HasSubstr("solve: "));
  }
}

TEST(IterativeSolve, OneBatchElementOrDerivativeWithNoSolutionIsAnError) {
  const SparseTensor a = tridiagonal(10, DType::f64, neumann(10));
  const Tensor inside = vector_of(10, DType::f64, [](int i) { return i - 4.5; });
  const Tensor outside = vector_of(10, DType::f64, [](int i) { return 1 + std::sin(i); });
  const auto solved = [&](const Tensor& b) { return solve(a, b, {.method = kMethods[0]}).x; };
  EXPECT_THAT(refusal_of([&] { return solved(stack({inside, outside}, 1)); }),
              testing::HasSubstr("false at [1] of [2]"));
  const auto weighed = [&](const Tensor& b) { return sum(outside * solved(b)); };
  EXPECT_THAT(refusal_of([&] { return grad(weighed)(inside); }), testing::HasSubstr("solve: "));
}

TEST(IterativeSolve, TheScaleOfTheMatrixDoesNotMatter) {
  for (const SolveMethod method : kMethods) {
    const auto solved = jit([&](const Tensor& scale, const Tensor& x) {
      const LinearOperator a{[&](const Tensor& v) { return scale * (3 * v + flip(v, 0)); }};
      return solve(a, a.apply(x), {.method = method}).x;
    });
    const Element wave = [](int i) { return std::sin(i); };
    for (const float scale : {1e-35F, 1e35F})
      expect_solution(solved(scalar(scale), vector_of(9, DType::f32, wave)), wave, 1e-5);
  }
}

TEST(IterativeSolve, RowsWithHugePenaltiesDoNotHideTheOthers) {
  for (const SolveMethod method : kMethods) {
    for (const DType dtype : kPrecisions) {
      const SparseTensor a = tridiagonal(21, dtype, [](int i, int j) {
        return i != j ? -1 : i % 20 == 0 ? 1e30 : 2;
      });
      const Tensor b = vector_of(21, dtype, [](int i) { return i % 20 == 0 ? 1e30 * (i + 1) : 0; });
      expect_solution(solve(a, b, {.method = method}).x, [](int i) { return i + 1; }, 1e-4);
    }
  }
}

TEST(IterativeSolve, PenaltiesHideNoRowOfAnOperatorThatStatesNoDiagonal) {
  const SparseTensor a = tridiagonal(21, DType::f64, [](int i, int j) {
    return i != j ? -1 : i % 20 == 0 ? 1e30 : 2;
  });
  const Tensor b =
      vector_of(21, DType::f64, [](int i) { return i % 20 == 0 ? 1e30 * (i + 1) : 0; });
  const LinearOperator unstated{[&](const Tensor& v) { return matmul(a, v); }};
  expect_solution(solve(unstated, b, {.method = kMethods[0]}).x, [](int i) { return i + 1; }, 1e-4);
  const SparseTensor mild = tridiagonal(21, DType::f32, [](int i, int j) {
    return i != j ? -1 : i % 20 == 0 ? 5e4 : 2;
  });
  const Element line = [](int i) { return i + 1; };
  const LinearOperator product{[&](const Tensor& v) { return matmul(mild, v); }};
  const Tensor right = product.apply(vector_of(21, DType::f32, line));
  expect_solution(solve(product, right, {.method = kMethods[0]}).x, line, 1e-2);
  // With no preconditioner, BiCGStab cannot solve them.
  EXPECT_THAT(refusal_of([&] { return solve(unstated, b).x; }),
              testing::HasSubstr("left rows unsolved"));
}

TEST(IterativeSolve, RowsMayRoundByMoreThanAllOfB) {
  const Entry entry = stencil(-1.3, 3.1, -1.3);
  const SparseTensor a = tridiagonal(
      20, DType::f32, [&](int i, int j) { return (i % 4 == 1 ? 1e9 : 1) * entry(i, j); });
  const Element right = [](int i) { return i % 4 == 1 ? 0 : 1; };
  const Tensor x = solve(a, vector_of(20, DType::f32, right)).x;
  expect_solution(matmul(tridiagonal(20, DType::f32, entry), x), right, 1e-4);
  expect_solution(
      solve(tridiagonal(60, DType::f64, stencil(-2, 1, 0)), ones({60}, DType::f64)).x,
      [](int i) { return std::ldexp(2, i) - 1; }, 1e-9);
}

TEST(IterativeSolve, APlainCallSharesItsPlanOnlyWithTheSameSolve) {
  const Tensor b = ones({12}, DType::f64);
  for (const double diagonal : {4.0, 8.0}) {
    const auto reciprocal = [&](int) { return 1 / diagonal; };
    const LinearOperator scaled{[&](const Tensor& v) { return diagonal * v; }};
    const LinearOperator divided{[&](const Tensor& v) { return v / diagonal; }};
    expect_solution(solve(scaled, b).x, reciprocal, 1e-12);
    expect_solution(solve(divided, b).x, [&](int) { return diagonal; }, 1e-12);
    expect_solution(solve(tridiagonal(12, DType::f64, stencil(0, diagonal, 0)), b).x, reciprocal,
                    1e-12);
  }
  const SparseTensor a = tridiagonal(12, DType::f64, stencil(-1, 4, -1));
  const Solution close = solve(a, b);
  EXPECT_LE(close.residual.item<double>(), 1e-10);
  EXPECT_GT(solve(a, b, {.tolerance = 0.1}).residual.item<double>(), 1e-6);
  EXPECT_THAT(refusal_of([&] { return solve(a, b, {.max_steps = 1}).x; }),
              testing::HasSubstr("in 1 steps"));
  EXPECT_LE(solve(a, b, {.max_steps = 1, .guess = close.x}).residual.item<double>(), 1e-10);
  const auto traced = jit([&](const Tensor& right) { return solve(a, right).x; });
  EXPECT_EQ(traced(b).to_bytes(), close.x.to_bytes());
}

TEST(IterativeSolve, RestartsShareTheSteps) {
  const SparseTensor a = tridiagonal(40, DType::f64, stencil(-1.5, 2, -0.5));
  const Probe probe;
  const auto run = [&] {
    return solve(a, ones({40}, DType::f64), {.method = kMethods[0], .probe = probe}).x;
  };
  EXPECT_THAT(refusal_of([&] { return probe.collect(run); }), testing::HasSubstr("in 400 steps"));
  EXPECT_EQ(probe.rows().at(0).shape()[0], 400);
}

TEST(DenseSolve, RefusesEveryProductOfThinFactors) {
  Random random(2);
  const auto solved = jit([](const Tensor& a) { return solve(a, sum(a, {1})); });
  for (const DType dtype : kPrecisions) {
    for (const std::int64_t size : {2, 3, 8, 50}) {
      for (int trial = 0; trial < 20; ++trial) {
        const Tensor a = matmul(random.tensor({size, size - 1}, DType::f64),
                                random.tensor({size - 1, size}, DType::f64));
        EXPECT_THAT(refusal_of([&] { return solved(cast(a, dtype)); }),
                    testing::HasSubstr("singular"));
      }
    }
  }
}

TEST(DenseSolve, RowsAndColumnsMayHaveAnyUnits) {
  constexpr int kSize = 20;
  Random random(3);
  const auto solved = jit([](const Tensor& a, const Tensor& b) { return solve(a, b); });
  for (const DType dtype : kPrecisions) {
    const auto units = [&](const Shape& shape) {
      return exp((dtype == DType::f64 ? 70 : 20) * random.tensor(shape, DType::f64));
    };
    for (int trial = 0; trial < 30; ++trial) {
      const Tensor plain = square_of(kSize, DType::f64, [&](int i, int j) {
        if ((i + 1) % kSize == j) return 8.0;
        return random.integer(0, 5) == 0 ? random.integer(-9, 9) / 9.0 : 0;
      });
      const Tensor rows = units({kSize, 1});
      const Tensor columns = units({kSize});
      const Tensor x =
          solved(cast(rows * plain * columns, dtype), cast(sum(rows * plain, {1}), dtype));
      expect_solution(
          cast(x, DType::f64) * columns, [](int) { return 1; }, dtype == DType::f64 ? 1e-12 : 1e-4);
    }
  }
}

TEST(DenseSolve, NothingLeavesTheRangeOnTheWayToX) {
  const Tensor far_apart = tensor<float>({1e30F, 1e30F, 1e-30F, 2e-30F}, {2, 2});
  expect_solution(solve(far_apart, sum(far_apart, {1})), [](int) { return 1; }, 1e-6);
  expect_solution(
      solve(tensor<float>({2, 2, -2, 2}, {2, 2}), full({2}, 3e38)),
      [](int i) { return i * 1.5e38; }, 1e-6);
}

TEST(DenseSolve, ABatchElementHasTheSameBitsBesideOneThatIsExamined) {
  const Tensor plain = Random(4).tensor({5, 5}, DType::f64);
  const Tensor uneven = plain * exp(40 * iota(5, DType::f64));
  const auto solved = [](const Tensor& a) { return solve(a, ones({5}, DType::f64)); };
  EXPECT_EQ(vmap(solved)(stack({plain, uneven})).to_bytes(),
            stack({solved(plain), solved(uneven)}).to_bytes());
}

TEST(DenseSolve, TakesIllConditionedMatricesAndThoseWhoseElementsDouble) {
  const auto expect_ones = [](const Tensor& a, double share) {
    expect_solution(solve(a, sum(a, {1})), [](int) { return 1; }, share);
  };
  expect_ones(square_of(8, DType::f64, [](int i, int j) { return 1.0 / (i + j + 1); }), 1e-5);
  for (const int size : {40, 70}) {
    const auto wilkinson = [&](int i, int j) {
      return j == size - 1 ? 0.7 : i == j ? 1 : -(j < i);
    };
    expect_ones(square_of(size, DType::f64, wilkinson), 1e-12);
  }
}

TEST(DenseSolve, PassesOnANanAndRefusesAnOverflow) {
  const Tensor a = tensor<float>({1e-30F, 0, 0, 1}, {2, 2});
  const auto all_nan = testing::Each(testing::IsNan());
  EXPECT_THAT(doubles(solve(a * NAN, ones({2}))), all_nan);
  EXPECT_THAT(doubles(solve(a, full({2}, NAN))), all_nan);
  EXPECT_THAT(refusal_of([&] { return solve(a, full({2}, 1e30)); }),
              testing::HasSubstr("the solution overflows f32"));
}

}  // namespace
}  // namespace topos::test
