#include <numeric>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::SampledOperands> kSampled{"sampled", "sampled", "SampledOperands"};
constexpr KernelFamily<kernels::SampledOperands> kBlockSampled{"block_sampled", "block_sampled",
                                                               "SampledOperands"};

/// Adds the tiling of `block_sampled` to `config`, and gives the threads that one block needs.
std::int64_t tile_blocks(Config& config, BlockSides block, DType dtype) {
  // A thread's chains of one entry fill one access, so its sums take at most 64 registers.
  constexpr int kLongestSide = 4;
  const int lanes = kSampledChains / pack_of(dtype);
  const int rows = std::min(block.rows, kLongestSide);
  const int columns = std::min(block.columns, kLongestSide);
  config.size("kBlockRows", block.rows)
      .size("kBlockColumns", block.columns)
      .constant("kTileRows", rows)
      .constant("kTileColumns", columns)
      .constant("kLanes", lanes);
  return parts(block.rows, rows) * parts(block.columns, columns) * lanes;
}

}  // namespace

void lower(ScheduleBuilder& builder, const SampledStep& step, Reference result) {
  const Form& pattern = builder.plan().form(step.pattern);
  const DType dtype = builder.plan().form(step.left).dtype;
  const BlockSides block = pattern.block.value_or(BlockSides{1, 1});
  Config config(kBlockThreads, builder.needs_wide_index({*pattern.capacity + kDotChunk,
                                                         pattern.shape[0] * step.depth,
                                                         pattern.shape[1] * step.depth}));
  config.type("T", dtype)
      .size("kRows", pattern.shape[0] / block.rows)
      .size("kCapacity", *pattern.capacity)
      .size("kDepth", step.depth)
      .constant("kSpan", kDotChunk)
      .constant("kChains", kSampledChains)
      .constant("kPack", std::gcd(pack_of(dtype), step.depth));
  const std::int64_t threads = parts(*pattern.capacity, block.entries()) *
                               (pattern.block ? tile_blocks(config, block, dtype) : 1);
  const auto rows = builder.pattern(step.pattern, SparseSide::left);
  builder.count_edges(step.pattern, step.depth);
  builder.launch(pattern.block ? kBlockSampled : kSampled, config, threads,
                 {.offsets = rows[kOffsets],
                  .columns = rows[kInputs],
                  .owners = rows[kOwners],
                  .left = builder.value(step.left),
                  .right = builder.value(step.right),
                  .result = result});
}

}  // namespace topos::detail::gpu
