// Every kernel variant: that it is chosen, its bits, and what the real compilers make of it.

#include <numeric>

#include <gmock/gmock.h>

#include "tests/backends/gpu/samples.hpp"
#include "tests/support/real_compilers.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::HasSubstr;
using testing::Not;

detail::gpu::Target with_wide_indices(detail::gpu::Target target) {
  target.narrow_limit = 0;
  return target;
}

using GpuKernels = GpuTest;

TEST_P(GpuKernels, MapsAgreeWhetherOrNotTheirLoadsMoveInPacks) {
  EXPECT_THAT(
      expect_bits(map_sample(), shrunk(target())),
      AllOfArray({HasSubstr("map_1"), HasSubstr("map_transposing"), HasSubstr("require_")}));
  EXPECT_THAT(schedule_of(map_sample(), shrunk(target())).source,
              AllOfArray({HasSubstr("kSide = 32"), HasSubstr("kSide = 64")}));
}

TEST_P(GpuKernels, ReductionsAgreeAlongAndAcrossMemory) {
  EXPECT_THAT(expect_bits(reduce_sample(), shrunk(target())),
              testing::ContainsRegex("reduce_.*, reduce_.*workspace"));
}

TEST_P(GpuKernels, DenseProductsAgreeInEveryTiling) {
  EXPECT_THAT(expect_bits(matmul_sample(), shrunk(target())),
              AllOfArray({HasSubstr("tiles of 128 x 128"), HasSubstr("tiles of 64 x 64"),
                          HasSubstr(" x 1: matmul_tiled"), HasSubstr("tiles of 1 x "),
                          HasSubstr("matmul_direct"), HasSubstr("add_chunks")}));
}

TEST_P(GpuKernels, MomentsAgreeInFullAndPartialBlocks) {
  EXPECT_THAT(expect_bits(moments_sample(), shrunk(target())),
              testing::ContainsRegex("reduce_.*, reduce_.*workspace"));
}

TEST_P(GpuKernels, ConvolutionsAgreeWithoutAPaddedImage) {
  EXPECT_THAT(
      expect_bits(convolution_sample(), shrunk(target())),
      AllOf(HasSubstr("tiles of 128 x 128"), HasSubstr("matmul_direct"), Not(HasSubstr("pad_"))));
}

TEST_P(GpuKernels, PoolsAgreeWhicheverWayTheirLoadsRun) {
  EXPECT_THAT(expect_bits(pool_sample(), shrunk(target())),
              AllOf(HasSubstr("loads of 4: reduce_window"), HasSubstr("loads of 1: reduce_window"),
                    Not(HasSubstr("pad_"))));
}

TEST_P(GpuKernels, FoldsAgreeAtAnyStrideAndDilation) {
  EXPECT_THAT(expect_bits(fold_sample(), shrunk(target())),
              AllOfArray({HasSubstr("fold_windows"), HasSubstr("tiles of 128 x 64: fold_product"),
                          HasSubstr("tiles of 64 x 64: fold_product")}));
}

TEST_P(GpuKernels, SparseProductsAgreeOnBothSidesForFewAndManyRecords) {
  EXPECT_THAT(
      expect_bits(sparse_sample(), shrunk(target())),
      AllOfArray({HasSubstr("sparse_many"), HasSubstr("sparse_few"), HasSubstr("transpose")}));
}

TEST_P(GpuKernels, BlockProductsAgreeWithNoTransposition) {
  detail::gpu::Target card = shrunk(target());
  if (card.limits.warp_size == 64) card = with_wide_indices(card);
  EXPECT_THAT(expect_bits(block_sparse_sample(), card),
              AllOf(HasSubstr("tiles of 16 x 128: block_sparse"), HasSubstr("tiles of 32 x 4"),
                    HasSubstr("block_sampled"), Not(HasSubstr("workspace"))));
}

TEST_P(GpuKernels, ChainsAgreeInSharedMemory) {
  EXPECT_THAT(expect_bits(on_chip_sample(), shrunk(target())),
              AllOf(HasSubstr("in shared memory"), HasSubstr("3 stages"), Not(HasSubstr("wide_"))));
}

TEST_P(GpuKernels, WideChainsAgreeInSeveralPasses) {
  detail::gpu::Target small = shrunk(target());
  small.limits.memory_bytes = 10 << 20;
  EXPECT_THAT(expect_bits(wide_sample(), small),
              AllOfArray({HasSubstr("64 records a pass"), HasSubstr("wide_compact")}));
}

TEST_P(GpuKernels, SixtyFourBitIndicesGiveTheSameBits) {
  for (const Sample& sample : {map_sample(), reduce_sample(), indexing_sample(), matmul_sample(),
                               moments_sample(), convolution_sample(), pool_sample(), fold_sample(),
                               sampled_sample(), sparse_sample(), loops_sample()}) {
    const detail::gpu::Target wide = with_wide_indices(shrunk(target()));
    EXPECT_THAT(schedule_of(sample, wide).source, Not(HasSubstr("Index = u32")));
    expect_bits(sample, wide);
  }
}

TEST_P(GpuKernels, ARowOfSixtyFourOnesSumsToSixtyFour) {
  std::vector<std::int32_t> columns(64);
  std::iota(columns.begin(), columns.end(), 0);
  const SparseTensor row = csr({0, 64}, columns, std::vector<float>(64, 1), {1, 64});
  const auto products = jit([&](const Tensor& x, const SparseTensor& given) {
    return Tensors{matmul(row, x), matmul(given, x), sum(x)};
  });
  const Tensor x = tensor(std::vector<float>(64, 1), {64}).to(device());
  for (const Tensor& result : products(x, row)) EXPECT_EQ(result.item<float>(), 64);
}

TEST_P(GpuKernels, FastNumericsUseTheVendorUnlessAColumnRepeatsOrThereIsNoEntry) {
  if (!backend().target(Numerics::fast).uses_vendor) GTEST_SKIP() << "no sparse library";
  const SparseTensor plain = layer_of(random_, 40, 5);
  const SparseTensor repeated = random_.sparse({40, 40}, 50);
  const SparseTensor empty = random_.sparse({40, 40}, 0);
  const Tensor x = random_.tensor({40, 40});
  for (const SparseTensor* matrix : {&plain, &repeated, &empty}) {
    const auto both_sides = [&](const Tensor& y) {
      return std::pair{relu(matmul(y, *matrix) + 1), matmul(*matrix, y)};
    };
    const auto site = jit(both_sides, {.numerics = Numerics::fast});
    EXPECT_EQ(site.plan(x.to(device())).text.find("SpMM") != std::string::npos, matrix == &plain);
    const Report report = check(CheckOptions{{device()}, Numerics::fast}, both_sides, x);
    EXPECT_TRUE(report.ok()) << report;
  }
}

TOPOS_ON_SETUPS(GpuKernels, kGpuSetups);

TEST(GpuSamples, TheChainsLoseSomeRecordsAndKeepOthers) {
  for (const Sample& sample : {on_chip_sample(), wide_sample()}) {
    const Tensors inputs{sample.tensors[0].to("cpu"), sample.tensors[1].to("cpu")};
    const Tensor by_columns = jit(sample.function)(inputs, sample.matrices)[1];
    EXPECT_THAT(any(by_columns != 0, {0}).to_vector<bool>(),
                AllOf(testing::Contains(true), testing::Contains(false)));
  }
}

TEST(GpuSource, IndexesWithSixtyFourBitsOnlyWhereSizesNeedThem) {
  const auto source_for = [](std::int64_t rows) {
    const auto total = [=](const Tensors& x, const Matrices& /*none*/) {
      return Tensors{sum(broadcast_to(x[0], {rows, 1024}), {0})};
    };
    return schedule_of({total, {Random(1).tensor({1024})}}, card_like(32)).source;
  };
  EXPECT_THAT(source_for((1 << 21) - 1), Not(HasSubstr("Index = u64")));
  EXPECT_THAT(source_for(1 << 21),
              AllOfArray({HasSubstr("Index = u64"), HasSubstr("Index = u32")}));
}

TEST(GpuSource, HasIdenticalKernelsOnce) {
  const auto powers = [](const Tensors& x, const Matrices& /*none*/) {
    Tensor y = x[0];
    for (int i = 0; i < 5; ++i) y = relu(matmul(y, x[0]) + i);
    return Tensors{y};
  };
  const auto schedule = schedule_of({powers, {Random(1).tensor({16, 16})}}, card_like(32));
  EXPECT_EQ(schedule.commands.size(), 5);
  EXPECT_EQ(schedule.kernels.size(), 1);
}

class GpuCompilers : public RealCompiler {
 protected:
  static detail::gpu::Target target() {
    const bool is_nvidia = GetParam().kind == detail::gpu::DriverKind::cuda;
    detail::gpu::Target card = shrunk(card_like(is_nvidia ? 32 : 64));
    card.limits.warp_size = GetParam().warp_size;
    return card;
  }

  static testing::AssertionResult is_lean(const Sample& sample) {
    return compiles_without_spills(schedule_of(sample, target()).source);
  }
};

TEST_P(GpuCompilers, MapsDoNotSpill) { EXPECT_TRUE(is_lean(map_sample())); }
TEST_P(GpuCompilers, ReductionsDoNotSpill) { EXPECT_TRUE(is_lean(reduce_sample())); }
TEST_P(GpuCompilers, IndexingDoesNotSpill) { EXPECT_TRUE(is_lean(indexing_sample())); }
TEST_P(GpuCompilers, MomentsDoNotSpill) { EXPECT_TRUE(is_lean(moments_sample())); }
TEST_P(GpuCompilers, ConvolutionsDoNotSpill) { EXPECT_TRUE(is_lean(convolution_sample())); }
TEST_P(GpuCompilers, PoolsDoNotSpill) { EXPECT_TRUE(is_lean(pool_sample())); }
TEST_P(GpuCompilers, FoldsDoNotSpill) { EXPECT_TRUE(is_lean(fold_sample())); }
TEST_P(GpuCompilers, DenseProductsDoNotSpill) { EXPECT_TRUE(is_lean(matmul_sample())); }
TEST_P(GpuCompilers, SampledProductsDoNotSpill) { EXPECT_TRUE(is_lean(sampled_sample())); }
TEST_P(GpuCompilers, SparseProductsDoNotSpill) { EXPECT_TRUE(is_lean(sparse_sample())); }
TEST_P(GpuCompilers, BlockProductsDoNotSpill) { EXPECT_TRUE(is_lean(block_sparse_sample())); }
TEST_P(GpuCompilers, LoopsDoNotSpill) { EXPECT_TRUE(is_lean(loops_sample())); }
TEST_P(GpuCompilers, ChainsDoNotSpill) { EXPECT_TRUE(is_lean(on_chip_sample())); }
TEST_P(GpuCompilers, WideChainsDoNotSpill) { EXPECT_TRUE(is_lean(wide_sample())); }

TEST_P(GpuCompilers, TheKernelsAroundTheVendorsProductDoNotSpill) {
  Random random(1);
  const SparseTensor matrix = layer_of(random, 40, 5);
  const auto layer = [&](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{relu(matmul(x[0], matrix))};
  };
  detail::gpu::Target fast = with_wide_indices(target());
  fast.uses_vendor = true;
  const auto schedule = schedule_of({layer, {random.tensor({9, 40})}}, fast);
  EXPECT_THAT(remarks_of(schedule), testing::ContainsRegex("gather.*SpMM.*add_chunks"));
  EXPECT_TRUE(compiles_without_spills(schedule.source));
}

TEST_P(GpuCompilers, TheKernelsAroundTheVendorsHalvesDoNotSpill) {
  const auto layer = [](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{relu(matmul(cast(x[0], DType::f16), x[1]))};
  };
  detail::gpu::Target fast = target();
  fast.dense_workspace = [](const abi::DenseShape& /*shape*/) { return std::size_t{0}; };
  Random random(1);
  const auto schedule =
      schedule_of({layer, {random.tensor({9, 40}), random.tensor({40, 16}, DType::f16)}}, fast);
  EXPECT_THAT(remarks_of(schedule), testing::ContainsRegex("map.*GEMM.*add_chunks"));
  EXPECT_TRUE(compiles_without_spills(schedule.source));
}

TOPOS_FOR_REAL_COMPILERS(GpuCompilers);

}  // namespace
}  // namespace topos::test
