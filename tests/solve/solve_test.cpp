#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr SolveMethod kCg = SolveMethod::conjugate_gradients;

/// Tridiagonal, with a diagonal that grows. It is symmetric if `above` is -1.
SparseTensor banded(std::int32_t size, double above) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  for (std::int32_t row = 0; row < size; ++row) {
    for (const std::int32_t column : {row + 1, row, row - 1}) {
      if (column < 0 || column >= size) continue;
      columns.push_back(column);
      values.push_back(column == row ? 3.0 + row * row : column > row ? above : -1);
    }
    offsets.push_back(std::ssize(values));
  }
  return csr<double>(offsets, columns, values, {size, size});
}

void expect_values(const Tensor& found, const Tensor& expected, double tolerance = 1e-8) {
  ASSERT_EQ(found.shape(), expected.shape());
  EXPECT_THAT(doubles(found), Pointwise(DoubleNear(tolerance), doubles(expected)));
}

TEST(Solve, DenseSystemsArePivoted) {
  const Tensor a = tensor<double>({0, 2, 1, 1e-20, 1, 1, 4, 1, 0}, {3, 3});
  expect_values(solve(a, tensor<double>({7, 5, 6}, {3})), tensor<double>({1, 2, 3}, {3}), 1e-14);
  Random random(1);
  const Tensor large = random.tensor({60, 60}, DType::f64);
  const Tensor x = random.tensor({60, 3}, DType::f64);
  expect_values(solve(large, matmul(large, x)), x, 1e-10);
  expect_values(solve(cast(a, DType::f16), cast(tensor<double>({7, 5, 6}, {3}), DType::f16)),
                tensor<double>({1, 2, 3}, {3}), 1e-3);
  EXPECT_EQ(solve(zeros({0, 0}), zeros({0, 2})).shape(), Shape({0, 2}));
}

TEST(Solve, DenseDerivativesMatchDifferencesToSecondOrder) {
  Random random(2);
  const auto function = [](const Tensor& a, const Tensor& b) { return solve(a, b); };
  const Comparison result =
      check_grads(function,
                  random.tensor({4, 4}, DType::f64) +
                      tensor<double>({0, 3, 0, 0, 0, 0, 3, 0, 0, 0, 0, 3, 3, 0, 0, 0}, {4, 4}),
                  random.tensor({4, 2}, DType::f64));
  EXPECT_TRUE(result.ok()) << result.first_mismatch;
}

TEST(Solve, IterativeMethodsFindKnownSolutionsAndReportTheirResiduals) {
  Random random(3);
  const Tensor x = random.tensor({30, 3}, DType::f64) * tensor<double>({1, 0, 1e-200}, {3});
  for (const SolveMethod method : {kCg, SolveMethod::bicgstab}) {
    const SparseTensor a = banded(30, method == kCg ? -1 : 2);
    const Solution found = solve(a, matmul(a, x), {.method = method, .tolerance = 1e-13});
    const Tensor scale = tensor<double>({1, 1, 1e200}, {3});
    expect_values(found.x * scale, x * scale);
    expect_values(found.residual, zeros({3}), 1e-12);

    const Tensor b = ones({30}, DType::f64);
    const Solution rough = solve(a, b, {.method = method, .tolerance = 0.1});
    const Tensor left = b - matmul(a, rough.x);
    expect_values(rough.residual, sqrt(sum(left * left) / 30), 1e-15);
    EXPECT_THAT(rough.residual.item<double>(), testing::AllOf(testing::Gt(1e-6), testing::Le(0.1)));
  }
}

TEST(Solve, JacobiAndAGuessEachSaveSteps) {
  const SparseTensor a = banded(30, -1);
  const Tensor b = ones({30}, DType::f64);
  const Probe probe;
  const auto steps = [&](SolveOptions options) {
    options.method = kCg;
    options.probe = probe;
    probe.collect([&] { return solve(a, b, options); });
    return probe.rows().at(0).shape()[0];
  };
  EXPECT_LT(2 * steps({}), steps({.preconditioner = Preconditioner::none}));
  EXPECT_EQ(steps({.guess = solve(a, b, {.tolerance = 1e-14}).x}), 0);
}

TEST(Solve, BiCgStabStartsAgainAfterABreakdown) {
  // The second residual is orthogonal to the first.
  const SparseTensor a = csr<double>({0, 1, 3, 5}, {0, 0, 1, 1, 2}, {1, 1, 1, 1, 1}, {3, 3});
  expect_values(solve(a, tensor<double>({1, 0, 0}, {3})).x, tensor<double>({1, -1, 1}, {3}));
}

TEST(Solve, BiCgStabStepsOnWhereAResidualIsOrthogonalToItsImage) {
  const Tensor first = tensor<double>({1, 0}, {2});
  for (const double corner : {1.0, -1.0}) {
    const SparseTensor swap = csr<double>({0, 1, 2}, {1, 0}, {corner, 1}, {2, 2});
    expect_values(solve(swap, first).x, tensor<double>({0, corner}, {2}));
  }
  const SparseTensor saddle =
      csr<double>({0, 2, 4, 6}, {0, 2, 1, 2, 0, 1}, {2, 1, 2, 1, 1, 1}, {3, 3});
  const auto last = [&](const Tensor& b) { return slice(solve(saddle, b).x, 0, 2, 3); };
  expect_values(grad(last)(tensor<double>({1, 2, 3}, {3})), tensor<double>({0.5, 0.5, -1}, {3}));
}

TEST(Solve, SparseAndOperatorDerivativesMatchDifferencesToSecondOrder) {
  Random random(4);
  const Tensor b = random.tensor({6}, DType::f64);
  const auto sparse = [](const SparseTensor& a, const Tensor& right) {
    return solve(a, right, {.tolerance = 1e-14}).x;
  };
  const Comparison of_sparse = check_grads(sparse, banded(6, 2), b);
  EXPECT_TRUE(of_sparse.ok()) << of_sparse.first_mismatch;

  const auto with_operator = [](const Tensor& d, const Tensor& right) {
    const LinearOperator a{[&](const Tensor& x) { return (3 + d) * x + flip(x, 0); }, 3 + d};
    return solve(a, right, {.method = kCg, .tolerance = 1e-14}).x;
  };
  const Comparison of_operator =
      check_grads(with_operator, random.tensor({2, 3}, DType::f64), reshape(b, {2, 3}));
  EXPECT_TRUE(of_operator.ok()) << of_operator.first_mismatch;
}

TEST(Solve, FailuresSayWhatWentWrong) {
  const SparseTensor a = banded(30, -1);
  const Tensor b = ones({30}, DType::f64);
  const auto late = [](auto work) { return thrown<RequireError>([&] { work().to_bytes(); }); };
  EXPECT_THAT(late([] { return solve(tensor<float>({1, 2, 2, 4}, {2, 2}), ones({2})); }),
              HasSubstr("singular: a column has no pivot (false at [1] of [2])"));
  EXPECT_THAT(late([&] { return solve(a, b, {.method = kCg, .max_steps = 2}).x; }),
              HasSubstr("conjugate gradients did not reach a residual of 1e-10 in 2 steps"));
  EXPECT_THAT(late([&] { return solve(a, b * NAN).x; }), HasSubstr("BiCGStab met a NaN"));
  EXPECT_EQ(thrown([] { solve(ones({2, 3}), ones({2})); }),
            "solve: expected a square matrix, found [2, 3]");
  EXPECT_EQ(thrown([&] { solve(a, ones({3}, DType::f64)); }),
            "solve: a matrix of [30, 30] takes a right side of [30] or [30, k], found [3]");
  EXPECT_EQ(thrown([&] { solve(a, b, {.tolerance = 0}); }),
            "solve: expected a tolerance above 0, found 0");
  EXPECT_EQ(thrown([&] { solve(a, b, {.guess = ones({30})}); }),
            "solve: the guess is f32[30], but b is f64[30]");
  EXPECT_EQ(thrown([&] { solve(LinearOperator{[](const Tensor& x) { return sum(x); }}, b); }),
            "solve: what the operator gives is f64[], but b is f64[30]");
}

using Solves = DeviceTest;

TEST_P(Solves, GradientsHaveTheReferencesBits) {
  Random random(5);
  const auto loss = [](const std::tuple<SparseTensor, Tensor, Tensor>& x) {
    const auto& [sparse, dense, b] = x;
    return sum(solve(dense, solve(sparse, b, {.method = kCg}).x));
  };
  expect_reference_bits(
      value_and_grad(loss),
      std::tuple{banded(5, -1), random.tensor({5, 5}, DType::f64), random.tensor({5}, DType::f64)});
}

TOPOS_ON_SETUPS(Solves, planned_setups());

}  // namespace
}  // namespace topos::test
