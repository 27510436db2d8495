// What `compare` lets pass when numerics are not exact.

#include <gtest/gtest.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

std::int64_t loose_mismatches(const std::vector<float>& found, const std::vector<float>& expected,
                              Numerics numerics = Numerics::fast) {
  const Shape shape{std::ssize(found)};
  return compare({tensor(found, shape)}, {tensor(expected, shape)}, numerics).mismatches;
}

TEST(LooseComparison, AHugeValueExcusesNoOther) {
  for (const Numerics numerics : {Numerics::fast, Numerics::tf32}) {
    EXPECT_EQ(loose_mismatches({5, -7, -1e9}, {1, 2, -1e9}, numerics), 2);
    EXPECT_EQ(loose_mismatches({1.1, 1e3}, {1, 1e3}, numerics), 1);
    EXPECT_EQ(loose_mismatches({1, 2.1, -1e9, -1e9, -1e9}, {1, 2, -1e9, -1e9, -1e9}, numerics), 1);
    EXPECT_EQ(loose_mismatches({1, 0.1, 2, 1e9}, {1, 0, 2, 1e9}, numerics), 1);
    EXPECT_EQ(loose_mismatches({1, 2, -1.00001e9}, {1, 2, -1e9}, numerics), 0);
  }
  EXPECT_EQ(loose_mismatches({1, 3e38}, {1, INFINITY}), 1);
}

TEST(LooseComparison, MasksExcuseNothingEvenWhereTheyAreAllThatIsNotZero) {
  EXPECT_EQ(loose_mismatches({5, -7, -1e9}, {0, 0, -1e9}), 2);
  EXPECT_EQ(loose_mismatches({0.01, -9984, -3e38}, {0, -9984, -3e38}), 1);
  EXPECT_EQ(loose_mismatches({1.5, -1e9, -2e9}, {1, -1e9, -2e9}), 1);
  EXPECT_EQ(loose_mismatches({5, -1e9, -2e9, -3e9, -4e9}, {0, -1e9, -2e9, -3e9, -4e9}), 1);
  EXPECT_EQ(loose_mismatches({0.051, 5000, 9000}, {0.05, 5000, 9000}), 0);
  EXPECT_EQ(loose_mismatches({1e-6, 0, -1e9}, {0, 0, -1e9}), 0);
  EXPECT_EQ(loose_mismatches({1e-6, 0, 1e-5}, {0, 0, 1e-5}), 1);
}

TEST(LooseComparison, AHugeRecordExcusesNoOther) {
  const Tensor is_huge = reshape(iota(4), {4, 1}) == 0;
  const Tensor expected = Random(1).tensor({4, 50}) * where(is_huge, 1e6, ones({4, 1}));
  EXPECT_EQ(compare({expected + 0.01}, {expected}, Numerics::fast).mismatches, 150);
}

TEST(LooseComparison, SumsInAnotherOrderPassEvenWhereTheyCancel) {
  Random random(2);
  const Tensor left = random.tensor({64, 700});
  const Tensor right = random.tensor({700, 256});
  const Tensor row_units = where(reshape(iota(64), {64, 1}) < 8, 1e8, ones({64, 1}));
  const Tensor column_units = exp(10 * random.tensor({256}));
  const auto results = [&](const Tensor& a, const Tensor& b) {
    const Tensor product = matmul(a, b);
    return std::vector{product, relu(product - 15), exp(product / 4), product * row_units,
                       product * column_units};
  };
  const Comparison comparison =
      compare(results(flip(left, 1), flip(right, 0)), results(left, right), Numerics::fast);
  EXPECT_EQ(comparison.first_mismatch, "");
  EXPECT_GT(comparison.error, 0);
}

}  // namespace
}  // namespace topos::test
