// The general sparse product, whose matrix is an argument.

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Sparse = DeviceTest;
using testing::ElementsAreArray;

/// The product with the matrix on either side, each followed by work that fuses into its epilogue.
std::array<Tensor, 2> both_sides(const SparseTensor& s, const SparseTensor& s_transposed,
                                 const Tensor& x) {
  return {matmul(s, x), maximum(matmul(transpose(x), s_transposed), 0)};
}

/// Empty rows, short ones, and a few that are longer than several chunks.
std::int64_t uneven(std::int64_t row) { return row % 97 == 3 ? 200 + 5 * row : row % 11; }

TEST_P(Sparse, UnevenRowsAgreeAtEveryBatchSize) {
  Random random(1);
  const SparseTensor s = random.sparse({300, 90}, uneven);
  for (const std::int64_t records : {1, 2, 16, 33, 70, 1030}) {
    SCOPED_TRACE(records);
    expect_reference_bits(both_sides, s, transposed(s), random.tensor({90, records}));
  }
}

TEST_P(Sparse, AVerySparseMatrixAgrees) {
  Random random(2);
  const SparseTensor s = random.sparse({9000, 7000}, [](std::int64_t row) { return row % 3; });
  for (const std::int64_t records : {1, 75}) {
    expect_reference_bits(both_sides, s, transposed(s), random.tensor({7000, records}));
  }
}

TEST_P(Sparse, EveryDTypeAgrees) {
  for (const DType dtype : {DType::u8, DType::i32, DType::i64, DType::f16, DType::f64}) {
    SCOPED_TRACE(to_string(dtype));
    Random random(3);
    const SparseTensor s = random.sparse({40, 25}, uneven, dtype);
    expect_reference_bits(both_sides, s, transposed(s), random.tensor({25, 37}, dtype));
  }
}

TEST_P(Sparse, ProductsMatchAnF64Oracle) {
  Random random(4);
  const SparseTensor s = random.sparse({120, 50}, uneven);
  const Tensor x = random.tensor({120, 3});
  const std::vector<double> weights = doubles(s.values());
  const std::vector<double> inputs = doubles(x);
  std::vector<double> expected(3 * 50);
  for (std::int64_t row = 0; row < 120; ++row) {
    for (std::int64_t k = s.offsets()[row]; k < s.offsets()[row + 1]; ++k) {
      for (int i = 0; i < 3; ++i)
        expected[i * 50 + s.columns()[k]] += inputs[row * 3 + i] * weights[k];
    }
  }
  EXPECT_THAT(doubles(matmul(transpose(x.to(device())), s)),
              testing::Pointwise(testing::DoubleNear(1e-5), expected));
}

TEST_P(Sparse, UnsortedAndRepeatedColumnsAreLegal) {
  const Tensor x = tensor<float>({1, 2, 3}, {3}).to(device());
  EXPECT_THAT(matmul(csr<float>({0, 2}, {2, 0}, {1, 2}, {1, 3}), x).to_vector<float>(),
              ElementsAreArray({5}));
  EXPECT_THAT(matmul(csr<float>({0, 4}, {0, 0, 0, 0}, {4, 3, 2, 1}, {1, 3}), x).to_vector<float>(),
              ElementsAreArray({10}));
}

TEST_P(Sparse, EmptyMatricesAndRowsGiveZero) {
  const Tensor nothing = zeros({0}).to(device());
  const Tensor two = ones({2}).to(device());
  EXPECT_THAT(matmul(csr<float>({0, 0}, {}, {}, {1, 0}), nothing).to_vector<float>(),
              ElementsAreArray({0}));
  EXPECT_THAT(matmul(nothing, csr<float>({0}, {}, {}, {0, 2})).to_vector<float>(),
              ElementsAreArray({0, 0}));
  const SparseTensor none = csr<float>({0, 0, 0}, {}, {}, {2, 2});
  EXPECT_THAT(matmul(two, none).to_vector<float>(), ElementsAreArray({0, 0}));
  EXPECT_THAT(jit([&](const Tensor& x) { return matmul(x, none) + 1; })(two).to_vector<float>(),
              ElementsAreArray({1, 1}));
  EXPECT_THAT(matmul(csr<float>({0, 0, 1}, {1}, {7}, {2, 2}), two).to_vector<float>(),
              ElementsAreArray({0, 7}));
}

TEST_P(Sparse, ANewPatternOfAboutThatSizeTracesAndCompilesNothing) {
  int traces = 0;
  const auto product = jit([&](const SparseTensor& s, const Tensor& x) {
    ++traces;
    return std::pair{matmul(s, x), matmul(transpose(x), s)};
  });
  Random random(5);
  for (const DType dtype : {DType::f32, DType::f16}) {
    const Tensor x = random.tensor({30, 5}, dtype);
    product(random.sparse({30, 30}, 6, dtype), x.to(device()));
    const std::int64_t compilations = counters(device()).compilations;
    for (const std::int64_t length : {5, 7, 8}) {
      const SparseTensor s = random.sparse({30, 30}, length, dtype);
      const auto [left, right] = product(s, x.to(device()));
      const Tensor there = x.to("reference");
      EXPECT_EQ(digest({left, right}), digest({matmul(s, there), matmul(transpose(there), s)}));
    }
    EXPECT_EQ(counters(device()).compilations, compilations);
  }
  EXPECT_EQ(traces, 2);
}

TEST_P(Sparse, FastNumericsStayWithinTheirBound) {
  Random random(6);
  // Distinct columns, which is what the vendors' routines take.
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  for (std::int32_t row = 0; row < 60; ++row) {
    for (std::int32_t column = row % 3; column < 400; column += 1 + row % 5)
      columns.push_back(column);
    offsets.push_back(std::ssize(columns));
  }
  const SparseTensor s = csr(offsets, columns, random.tensor({offsets.back()}), {60, 400});
  const SparseTensor s_transposed = transposed(s);
  const auto products = [&](const SparseTensor& argument, const Tensor& x) {
    return both_sides(argument, s_transposed, x);
  };
  const Report report = check({.devices = {device()}, .numerics = Numerics::fast}, products, s,
                              random.tensor({400, 20}));
  EXPECT_TRUE(report.agrees()) << report;
}

TOPOS_ON_SETUPS(Sparse, all_setups());

}  // namespace
}  // namespace topos::test
