#include <gmock/gmock.h>

#include "tests/support/blocks.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

class BlockSparse : public DeviceTest {
 protected:
  void expect_plain_bits(const Shape& grid, const Shape& block, std::int64_t records, DType dtype) {
    const SparseTensor matrix = random_blocks(random_, grid, block, dtype);
    const Tensor tall = random_.tensor({matrix.shape()[0], records}, dtype);
    const Tensor wide = random_.tensor({matrix.shape()[1], records}, dtype);
    const auto products = jit(every_product);
    EXPECT_EQ(compare(products(matrix.to(device()), tall, wide),
                      products(to_csr(matrix).to("reference"), tall, wide))
                  .first_mismatch,
              "")
        << to_string(grid) << " blocks of " << to_string(block) << ", " << records << " records";
  }

  Random random_{11};
};

// The emulators take the samples of tests/backends/gpu, since each shape costs them a compilation.
TEST_P(BlockSparse, EveryProductHasTheBitsOfPlainCsr) {
  if (device().kind() == DeviceKind::emu32 || device().kind() == DeviceKind::emu64)
    return expect_plain_bits({3, 4}, {2, 5}, 9, DType::i32);
  expect_plain_bits({19, 20}, {16, 16}, 70, DType::f32);
  expect_plain_bits({2, 3}, {300, 7}, 1, DType::f32);
  expect_plain_bits({100, 60}, {3, 5}, 19, DType::f64);
  for (int round = 0; round < 24; ++round) {
    const auto upto = [&](std::int64_t most) { return random_.integer(1, most); };
    constexpr std::array kDTypes{DType::f32, DType::f64, DType::f32, DType::i32, DType::bf16};
    expect_plain_bits({upto(6), upto(6)}, {upto(20), upto(20)}, upto(round % 2 == 0 ? 5 : 140),
                      kDTypes[round % kDTypes.size()]);
  }
}

TOPOS_ON_SETUPS(BlockSparse, planned_setups());

TEST(BlockCsr, IsConvertedBothWays) {
  // . 1 | . . | . .
  // . . | . . | 2 .    The 2 is stored twice, and the -0 keeps its sign.
  // ----+-----+----
  // . . | . . | . .
  // . . | 3 -0| . .
  const SparseTensor plain =
      csr<float>({0, 1, 3, 3, 5}, {1, 4, 4, 3, 2}, {1, 0.5, 1.5, -0.0F, 3}, {4, 6}).to("cpu");
  const SparseTensor blocked = to_block_csr(plain, {2, 2});
  EXPECT_EQ(blocked.representation().id(), "sparse_tensor:blocked:[2, 2]:cpu");
  EXPECT_THAT(blocked.offsets(), ElementsAreArray({0, 4, 8, 10, 12}));
  EXPECT_THAT(blocked.columns(), ElementsAreArray({0, 1, 4, 5, 0, 1, 4, 5, 2, 3, 2, 3}));
  const Tensor stored = tensor<float>({0, 1, 0, 0, 0, 0, 2, 0, 0, 0, 3, -0.0F}, {12});
  EXPECT_EQ(digest({blocked.values()}), digest({stored}));

  const BlockArrays arrays = block_arrays(blocked);
  EXPECT_THAT(arrays.offsets, ElementsAreArray({0, 2, 3}));
  EXPECT_THAT(arrays.columns, ElementsAreArray({0, 2, 1}));
  EXPECT_EQ(arrays.blocks.shape(), Shape({3, 2, 2}));
  EXPECT_THAT(doubles(arrays.blocks), ElementsAreArray({0, 1, 0, 0, 0, 0, 2, 0, 0, 0, 3, 0}));
  EXPECT_EQ(digest({block_csr(arrays, {4, 6}).values()}), digest({stored}));

  const SparseTensor back = to_csr(blocked);
  EXPECT_EQ(back.representation().id(), "sparse_tensor:contiguous:cpu");
  EXPECT_THAT(back.columns(), testing::ElementsAreArray(blocked.columns()));
  EXPECT_THAT(doubles(matmul(back, iota(6, DType::f32))), ElementsAreArray({1, 8, 0, 6}));
  EXPECT_THAT(doubles(matmul(to_block_csr(back, {4, 3}), iota(6, DType::f32))),
              ElementsAreArray({1, 8, 0, 6}));
}

TEST(BlockCsr, SortsAndAddsTheBlocksThatItIsGiven) {
  const Tensor blocks = tensor<int>({1, 2, 3, 4, 10, 20}, {3, 2, 1}).to("cpu");
  const SparseTensor matrix = block_csr({{0, 3}, {2, 0, 2}, blocks}, {2, 3});
  EXPECT_THAT(matrix.columns(), ElementsAreArray({0, 2, 0, 2}));
  EXPECT_THAT(doubles(matrix.values()), ElementsAreArray({3, 11, 4, 22}));

  const SparseTensor none = block_csr({{0, 0}, {}, zeros({0, 2, 3}).to("cpu")}, {2, 3});
  EXPECT_THAT(doubles(row_sum(none)), ElementsAreArray({0, 0}));
  EXPECT_EQ(block_arrays(none).blocks.shape(), Shape({0, 2, 3}));
}

TEST(BlockCsr, SurvivesBatchingAndPaddingThatItsBlocksFit) {
  const SparseTensor one = block_csr({{0, 1}, {0}, tensor<float>({1, 2}, {1, 1, 2})}, {1, 2});
  const SparseTensor both = pad_to(block_diagonal({one, one}), {3, 6}).to("cpu");
  EXPECT_EQ(both.representation().layout(), Layout::blocked);
  EXPECT_THAT(doubles(matmul(both, iota(6, DType::f32))), ElementsAreArray({2, 8, 0}));
  EXPECT_EQ(pad_to(one, {1, 3}).representation().layout(), Layout::contiguous);
  EXPECT_EQ(block_diagonal({one, to_csr(one)}).representation().layout(), Layout::contiguous);
}

TEST(BlockCsr, HasDerivativesAndCanBeBatched) {
  Random random(5);
  const Tensor blocks = random.tensor({3, 2, 3}, DType::f64).to("cpu");
  const Tensor x = random.tensor({6, 4}, DType::f64);
  const auto matrix_of = [](const Tensor& b) {
    return block_csr({{0, 2, 3}, {1, 0, 1}, b}, {4, 6});
  };
  const auto f = [&](const Tensor& b, const Tensor& d) {
    const SparseTensor shares = row_softmax(to_block_csr(matrix_of(b), {2, 2}));
    return std::pair{tanh(matmul(shares, d)), block_arrays(shares).blocks};
  };
  const Comparison comparison = check_grads(f, blocks, x);
  EXPECT_TRUE(comparison.ok()) << comparison.first_mismatch;

  const auto product = [&](const Tensor& b, const Tensor& d) { return matmul(matrix_of(b), d); };
  const Tensor batch = random.tensor({2, 6, 4}, DType::f64);
  const auto element = [&](int i) { return reshape(slice(batch, 0, i, i + 1), {6, 4}); };
  EXPECT_EQ(digest({vmap(product, {unmapped, 0})(blocks, batch)}),
            digest({stack({product(blocks, element(0)), product(blocks, element(1))})}));
  EXPECT_EQ(digest({vmap(product, {0, unmapped})(stack({blocks, blocks * 2}), x)}),
            digest({stack({product(blocks, x), product(blocks * 2, x)})}));
}

TEST(BlockCsr, AnArgumentSharesItsPlanOnlyWithBlocksOfItsSize) {
  Random random(6);
  int traces = 0;
  const auto product =
      jit([&](const SparseTensor& w, const Tensor& x) { return ++traces, matmul(w, x); });
  const Tensor x = random.tensor({6}).to("cpu");
  const SparseTensor first = random_blocks(random, {2, 3}, {2, 2});
  for (const SparseTensor& w : {first, random_blocks(random, {2, 3}, {2, 2}), to_csr(first),
                                random_blocks(random, {4, 2}, {1, 3})}) {
    EXPECT_EQ(digest({product(w, x)}), digest({matmul(to_csr(w), x.to("reference"))}));
  }
  EXPECT_EQ(traces, 3);
  EXPECT_THAT(product.plan(first, x).text, HasSubstr("csr[4, 6; 64 in 2 x 2]"));
  const auto captured = jit([&](const Tensor& d) { return matmul(first, d); });
  EXPECT_THAT(captured.plan(x).text, HasSubstr("its matrix is in block CSR"));
}

TEST(BlockCsr, RefusesWhatDoesNotFit) {
  const SparseTensor plain = csr<float>({0, 1, 1}, {2}, {1}, {2, 3});
  EXPECT_EQ(thrown([&] { to_block_csr(plain, {2, 2}); }),
            "to_block_csr: blocks of [2, 2] do not tile a matrix of [2, 3]; pad it to multiples of "
            "their sides");
  EXPECT_THAT(thrown([&] { to_block_csr(plain, {0, 1}); }), HasSubstr("two lengths of 1 or more"));
  EXPECT_THAT(thrown([&] { block_arrays(plain); }), HasSubstr("is in plain CSR"));
  EXPECT_THAT(thrown([&] { block_csr({{0, 1}, {0}, ones({2, 2})}, {2, 2}); }),
              HasSubstr("expected [1, rows, columns]"));
  EXPECT_EQ(thrown([&] { block_csr({{0, 1}, {2}, ones({1, 2, 2})}, {2, 4}); }),
            "block_csr, counting in blocks: entry 0 is in column 2, but the matrix has 2 columns");
  const auto traced = jit([](const SparseTensor& w) { return to_block_csr(w, {1, 1}); });
  EXPECT_THAT(thrown([&] { traced(plain); }), HasSubstr("not known yet"));
}

}  // namespace
}  // namespace topos::test
