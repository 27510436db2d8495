// Worked values and errors of each operation, on the default device.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

Tensor counting(const Shape& shape) {
  std::vector<int> values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i);
  return tensor(values, shape);
}

TEST(ApiOps, EachFloatFunctionIsTheOneItNames) {
  const double a = 0.7;
  const double b = -2.5;
  const auto pairs = jit([&](const Tensor& x, const Tensor& y) {
    return std::vector{x + y,           x - y,         x * y,           x / y,        -x,
                       remainder(y, x), fmod(y, x),    fma(x, y, 3),    abs(y),       sign(y),
                       maximum(x, y),   minimum(x, y), clamp(y, -1, 1), relu(y),      sqrt(x),
                       floor(y),        ceil(x),       trunc(y),        round(y - 1), exp(x),
                       expm1(x),        log(x),        log1p(x),        tanh(x),      sigmoid(x),
                       erf(x),          sin(x),        cos(x),          tan(x),       atan2(x, y),
                       pow(x, y)};
  });
  const std::vector<double> expected{a + b,
                                     a - b,
                                     a * b,
                                     a / b,
                                     -a,
                                     0.3,
                                     -0.4,
                                     1.25,
                                     2.5,
                                     -1,
                                     a,
                                     b,
                                     -1,
                                     0,
                                     std::sqrt(a),
                                     -3,
                                     1,
                                     -2,
                                     -4,
                                     std::exp(a),
                                     std::expm1(a),
                                     std::log(a),
                                     std::log1p(a),
                                     std::tanh(a),
                                     1 / (1 + std::exp(-a)),
                                     std::erf(a),
                                     std::sin(a),
                                     std::cos(a),
                                     std::tan(a),
                                     std::atan2(a, b),
                                     std::pow(a, b)};
  std::vector<double> found;
  for (const Tensor& result : pairs(scalar(a), scalar(b))) found.push_back(result.item<double>());
  EXPECT_THAT(found, testing::Pointwise(testing::DoubleNear(2e-15), expected));
}

TEST(ApiOps, EachComparisonAndBitOperationIsTheOneItNames) {
  const auto table = jit([](const Tensor& x) {
    return std::vector{x == 6,
                       x != 6,
                       x < 6,
                       x <= 6,
                       x > 6,
                       x >= 6,
                       x & 3,
                       x | 3,
                       x ^ 3,
                       ~x,
                       left_shift(x, 2),
                       right_shift(-x, 1),
                       where(x > 5, x, -1),
                       -x / 2};
  });
  std::vector<std::vector<double>> found;
  for (const Tensor& result : table(tensor<int>({5, 6, 7}, {3}))) found.push_back(doubles(result));
  const std::vector<std::vector<double>> expected{
      {0, 1, 0}, {1, 0, 1}, {1, 0, 0},    {1, 1, 0},    {0, 0, 1},    {0, 1, 1},  {1, 2, 3},
      {7, 7, 7}, {6, 5, 4}, {-6, -7, -8}, {20, 24, 28}, {-3, -3, -4}, {-1, 6, 7}, {-2, -3, -3}};
  EXPECT_EQ(found, expected);
}

TEST(ApiOps, OperandsBroadcastAsInNumPy) {
  const Tensor sums = counting({2, 1}) * 10 + counting({3});
  EXPECT_EQ(sums.shape(), (Shape{2, 3}));
  EXPECT_THAT(sums.to_vector<int>(), ElementsAreArray({0, 1, 2, 10, 11, 12}));
  EXPECT_EQ(thrown([] { counting({2}) + counting({3}); }),
            "add: the shapes [2] and [3] do not broadcast");
}

TEST(ApiOps, DTypesNeverMixSilently) {
  EXPECT_EQ(thrown([] { scalar(1.0) + scalar(1.0F); }),
            "add: one operand is f64 and another is f32; cast one of them");
  EXPECT_THAT(thrown([] { scalar(1) * 0.5; }),
              HasSubstr("multiply: the floating number 0.5 cannot take the dtype i32"));
  EXPECT_EQ(thrown([] { zeros({}, DType::u8) + 256; }),
            "add: the number 256 does not fit the dtype u8");
  EXPECT_EQ(thrown([] { zeros({}, DType::u64) + -1; }),
            "add: the number -1 does not fit the dtype u64");
  EXPECT_EQ(thrown([] { exp(scalar(1)); }), "exp: found i32; expected a floating dtype");
  EXPECT_EQ(thrown([] { bitcast(scalar(1), DType::f64); }),
            "bitcast: i32 has 4 bytes, but f64 has 8");
}

TEST(ApiOps, HalvesRoundAfterEachOperationButOnceInASum) {
  // 2049 is halfway between two f16 values.
  const Tensor big = full({}, 2048, DType::f16);
  EXPECT_THAT(doubles(big + 1 + 1), ElementsAreArray({2048}));
  EXPECT_THAT(doubles(sum(cast(tensor<float>({2048, 1, 1}, {3}), DType::f16))),
              ElementsAreArray({2050}));
}

TEST(ApiOps, ViewsMoveElementsAsInNumPy) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(transpose(x).to_vector<int>(), ElementsAreArray({0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(transpose(counting({2, 3, 4}), {-1, 0, 1}).shape(), (Shape{4, 2, 3}));
  EXPECT_THAT(flip(x, -1).to_vector<int>(), ElementsAreArray({2, 1, 0, 5, 4, 3}));
  EXPECT_THAT(slice(x, 1, 0, 99, 2).to_vector<int>(), ElementsAreArray({0, 2, 3, 5}));
  EXPECT_THAT(slice(x, 1, -2, -1, INT64_MAX).to_vector<int>(), ElementsAreArray({1, 4}));
  EXPECT_EQ(slice(x, 0, 2, 1).shape(), (Shape{0, 3}));
  EXPECT_EQ(thrown([&] { reshape(x, {4}); }), "reshape: [2, 3] has 6 elements, but [4] has 4");
  EXPECT_EQ(thrown([&] { transpose(x, {0, -2}); }), "transpose: axis 0 is named twice in [0, -2]");
  EXPECT_EQ(thrown([&] { broadcast_to(x, {3}); }),
            "broadcast_to: [2, 3] does not broadcast to [3]");
}

TEST(ApiOps, ReductionsTakeAnyAxes) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_THAT(sum(x, {2, 0}).to_vector<int>(), ElementsAreArray({14, 22, 30}));
  EXPECT_EQ(sum(x, {1}, {.keepdims = true}).shape(), (Shape{2, 1, 2}));
  EXPECT_THAT(prod(x, {1}).to_vector<int>(), ElementsAreArray({0, 15, 480, 693}));
  EXPECT_EQ(max(x).item<int>() - min(x + 3).item<int>(), 8);
  EXPECT_THAT(any(x > 9, {1, 2}).to_vector<bool>(), ElementsAreArray({false, true}));
  EXPECT_THAT(all(x > 0, {1, 2}).to_vector<bool>(), ElementsAreArray({false, true}));
  EXPECT_TRUE(std::isnan(max(tensor<float>({0, NAN, 1}, {3})).item<float>()));
  EXPECT_EQ(prod(zeros({0})).item<float>(), 1);
  EXPECT_EQ(thrown([] { max(zeros({2, 0})); }),
            "max: axis 1 of [2, 0] is empty, so there is no value");
  EXPECT_EQ(thrown([&] { sum(x, {3}); }), "sum: there is no axis 3 in the shape [2, 3, 2]");
}

TEST(ApiOps, MatmulTakesVectorsAndBatches) {
  const Tensor m = counting({2, 3});
  EXPECT_THAT(matmul(m, transpose(m)).to_vector<int>(), ElementsAreArray({5, 14, 14, 50}));
  EXPECT_THAT(matmul(m, counting({3})).to_vector<int>(), ElementsAreArray({5, 14}));
  EXPECT_THAT(matmul(counting({2}), counting({2, 2, 2})).to_vector<int>(),
              ElementsAreArray({2, 3, 6, 7}));
  EXPECT_THAT(matmul(counting({2, 1, 2}), m).to_vector<int>(),
              ElementsAreArray({3, 4, 5, 9, 14, 19}));
  EXPECT_EQ(matmul(counting({5, 1, 2, 3}), counting({4, 3, 7})).shape(), (Shape{5, 4, 2, 7}));
  EXPECT_EQ(thrown([] { matmul(zeros({64, 784}), zeros({768, 10})); }),
            "matmul: the left operand has 784 columns, but the right has 768 rows ([64, 784] x "
            "[768, 10])");
}

TEST(ApiOps, ASparseMatrixMultipliesFromEitherSide) {
  const SparseTensor w = csr<int>({0, 2, 3}, {2, 0, 1}, {2, 1, 3}, {2, 3});
  EXPECT_THAT(matmul(counting({2, 1, 2}), w).to_vector<int>(),
              ElementsAreArray({0, 3, 0, 2, 9, 4}));
  EXPECT_THAT(matmul(w, counting({3, 2})).to_vector<int>(), ElementsAreArray({8, 11, 6, 9}));
  EXPECT_EQ(thrown([&] { matmul(w, counting({2})); }),
            "matmul: the left operand has 3 columns, but the right has 2 rows ([2, 3] x [2])");
}

}  // namespace
}  // namespace topos::test
