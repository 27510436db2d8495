// Placements of the other representations, and of programs that become files.

#include "tests/io/files.hpp"
#include "tests/shard/shard.hpp"
#include "topos/block_sparse.hpp"
#include "topos/export.hpp"
#include "topos/padic.hpp"
#include "topos/sections.hpp"

namespace topos::test::shard {
namespace {

TEST(SplitKinds, ABlockMatrixSplitsByRowsOrTakesASplitBatch) {
  const SparseTensor matrix = to_block_csr(Random(1).sparse({6, 8}, 2), {2, 4});
  const Tensor x = Random(2).tensor({8, 5});
  const std::string expected = digest({matmul(matrix.to("reference"), x)});
  EXPECT_EQ(digest({matmul(matrix.to(Placement::split(cpus(2), 0, {0, 3, 6})), x)}), expected);
  EXPECT_EQ(digest({matmul(matrix, x.to(Placement::split(cpus(2), 1)))}), expected);
}

TEST(SplitKinds, AMatrixIsBuiltFromPlacedArrays) {
  const Placement halves = Placement::split(cpus(2), 0);
  const SparseTensor matrix =
      coo(tensor<int>({2, 2, 2}, {3}).to(halves), tensor<int>({0, 1, 0}, {3}),
          tensor<float>({1, 2, 4}, {3}).to(halves), {3, 2});
  // The first shard has rows but no entry.
  EXPECT_THAT(
      matmul(matrix.to(Placement::split(cpus(2), 0, {0, 2, 3})), tensor<float>({1, 10}, {2}))
          .to_vector<float>(),
      testing::ElementsAreArray({0, 0, 25}));
}

TEST(SplitKinds, APadicTensorIsShardedAlongItsOwnAxes) {
  const PadicRing ring(5, 40);
  const PadicTensor x = ball(padic(reshape(iota(6), {2, 3}) - 4, ring), 39);
  const PadicTensor columns = x.to(Placement::split(cpus(2), -1));
  EXPECT_EQ(columns.limbs().placement(), Placement::split(cpus(2), 1));
  EXPECT_EQ(sum(columns * columns).item(), PadicScalar(31, ring));
  EXPECT_EQ(matmul(columns, transpose(columns)).to_vector(), matmul(x, transpose(x)).to_vector());
  EXPECT_THAT(thrown([&] { x.to(Placement::split(cpus(2), 2)); }),
              testing::HasSubstr("the shape is [2, 3]"));
}

TEST(SplitKinds, ASplitSectionIsGlued) {
  const Section tiles = restrict(iota(10), Cover::tiles({10}, {4}, {1}));
  EXPECT_EQ(digest({glue(tiles.to(Placement::split(cpus(2), 0)))}), digest({iota(10)}));
}

TEST(SplitKinds, AFileHoldsTheWholeProgramAndNoPlacement) {
  const Placement rows = Placement::split(cpus(2), 0);
  const Tensor weights = tensor<float>({1, 2, 3, 4}, {2, 2}).to(rows);
  const SparseTensor swap = csr<float>({0, 1, 2}, {1, 0}, {1, 1}, {2, 2}).to(rows);
  const auto function = [&](const Tensor& x) {
    const auto step = [&](const Tensor& y, const Tensor& i) {
      return std::pair{matmul(swap, matmul(y, weights)), i};
    };
    return scan(step, x, iota(2)).first.to(Placement::replicated(cpus(2)));
  };
  const Tensor x = tensor<float>({1, 0}, {2});
  const io::Model model = io::trace_model(function, x.to(rows));
  model.warm({});
  const Scratch folder;
  io::save_model(folder / "split.topos", model);

  const Tensor y = io::load_model(folder / "split.topos")({{"x", x.to("cpu:3")}}).at("y");
  EXPECT_EQ(y.placement(), Placement("cpu:3"));
  EXPECT_THAT(y.to_vector<float>(), testing::ElementsAreArray({8, 5}));
  EXPECT_THAT(io::to_stablehlo(model, {{"x", x}}), testing::HasSubstr("stablehlo.while"));
}

}  // namespace
}  // namespace topos::test::shard
