#include "backends/gpu/lower/tiling.hpp"

#include <algorithm>

#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

using Sides = std::array<int, 2>;

constexpr std::array<Sides, 3> kBlockShapes{{{16, 16}, {32, 8}, {8, 32}}};
constexpr std::array<Sides, 6> kPatchShapes{{{8, 8}, {8, 4}, {4, 8}, {4, 4}, {2, 2}, {1, 1}}};
constexpr int kLongestTile = 256;

/// A product with no more rows or columns than this has a thread for each.
constexpr int kSkinny = 8;
constexpr int kLongestSkinnyBlock = 64;

constexpr int kShortestStep = 8;
constexpr int kLongestStep = 32;
/// Of the 48 KiB of static shared memory, what two buffers may take before they are skewed.
constexpr std::size_t kMostBufferBytes = 40 << 10;
/// A card of 64 lanes has the registers for two blocks of full patches, and 64 KiB for both.
constexpr std::size_t kMostBufferBytesOfTwoBlocks = 28 << 10;

std::int64_t outputs_of(const MatmulStep& product) {
  return product.batch * product.rows * product.columns;
}

std::vector<Sides> block_shapes(const MatmulStep& product) {
  const auto beside = [](int threads, std::int64_t length) {
    return power_of_two_for(length, std::min(kBlockThreads / threads, kLongestSkinnyBlock));
  };
  const int rows = power_of_two_for(product.rows, kBlockThreads);
  const int columns = power_of_two_for(product.columns, kBlockThreads);
  if (rows <= kSkinny) return {{rows, beside(rows, columns)}};
  if (columns <= kSkinny) return {{beside(columns, rows), columns}};
  return {kBlockShapes.begin(), kBlockShapes.end()};
}

/// Whether the registers and shared memory hold a step that is on its way.
bool can_stage(const Tiling& tiling, const std::array<Staging, 2>& factors, std::size_t size,
               bool wide_index, const Limits& limits) {
  const std::size_t index_size = wide_index ? sizeof(std::uint64_t) : sizeof(std::uint32_t);
  std::size_t bytes = 0;
  for (const int side : {0, 1}) {
    const int run = tiling.run(side, factors[side]);
    const std::int64_t turns = parts(tiling.length(side) * tiling.step / run, tiling.threads());
    bytes += turns * (run * size + (1 + factors[side].padded_axes) * index_size);
  }
  // A skinny block has few sums and so registers to spare, and is bound by memory.
  constexpr std::size_t kSkinnyBytes = 384;
  constexpr std::size_t kSquareBytes = 160;
  const std::size_t room = limits.warp_size == 64 ? kMostBufferBytesOfTwoBlocks : kMostBufferBytes;
  return bytes <= (tiling.threads() < kBlockThreads ? kSkinnyBytes : kSquareBytes) &&
         2 * size * (tiling.length(0) + tiling.length(1)) * tiling.step <= room;
}

/// A rough count of the cycles that the busiest multiprocessor takes.
double estimated_cycles(const MatmulStep& product, const Tiling& tiling, const Limits& limits) {
  constexpr double kInstructionsPerCycle = 128;
  constexpr double kBytesPerCycle = 16;
  constexpr double kLoadCycles = 600;
  constexpr double kLaunchCycles = 4000;
  // A position costs a thread an instruction for each sum, and about one for each factor.
  const int instructions = tiling.patch[0] * tiling.patch[1] + tiling.patch[0] + tiling.patch[1];
  const auto waves = static_cast<double>(parts(tiling.blocks(product), limits.multiprocessors));
  const double step_cycles = std::max(
      kLoadCycles, waves * tiling.threads() * tiling.step * instructions / kInstructionsPerCycle);
  const auto steps =
      static_cast<double>(parts(tiling.splits ? kDotChunk : product.depth, tiling.step));
  if (!tiling.splits) return steps * step_cycles;
  const auto partial_bytes = static_cast<double>(
      outputs_of(product) * parts(product.depth, kDotChunk) * size_of(product.dtypes.accumulator));
  return steps * step_cycles + kLaunchCycles +
         2 * partial_bytes / kBytesPerCycle / limits.multiprocessors;
}

}  // namespace

std::int64_t Tiling::blocks(const MatmulStep& product) const {
  return (splits ? parts(product.depth, kDotChunk) : 1) * product.batch *
         parts(product.rows, length(0)) * parts(product.columns, length(1));
}

bool may_split(const MatmulStep& product, const Limits& limits) {
  constexpr std::size_t kShareOfMemory = 16;
  const std::int64_t chunks = parts(product.depth, kDotChunk);
  return chunks > 1 && outputs_of(product) * size_of(product.dtypes.accumulator) <=
                           limits.memory_bytes / kShareOfMemory / chunks;
}

Tiling choose_tiling(const MatmulStep& product, const std::array<Staging, 2>& factors,
                     const TilingRules& rules, const Limits& limits) {
  const std::size_t size = size_of(product.dtypes.accumulator);
  const int longest_step = std::max(power_of_two_for(product.depth, kLongestStep), kShortestStep);
  std::vector<Tiling> tilings;
  for (const Sides& block : block_shapes(product)) {
    for (const Sides& patch : kPatchShapes) {
      Tiling tiling{block,
                    {power_of_two_for(parts(product.rows, block[0]), patch[0]),
                     power_of_two_for(parts(product.columns, block[1]), patch[1])},
                    longest_step};
      const int sums = tiling.patch[0] * tiling.patch[1];
      // AMD's compiler reads far ahead in shared memory, which a full patch of 8-byte sums leaves
      // no room for.
      if (size > sizeof(float) && sums >= kSmallPatch) tiling.step = kShortestStep;
      const auto fits = [&] { return can_stage(tiling, factors, size, rules.wide_index, limits); };
      while (tiling.step > kShortestStep && !fits()) tiling.step /= 2;
      if (std::max(tiling.length(0), tiling.length(1)) > kLongestTile || sums > rules.most_sums ||
          (sums > 1 && !fits())) {
        continue;
      }
      tilings.push_back(tiling);
      tiling.splits = true;
      if (rules.may_split) tilings.push_back(tiling);
    }
  }
  // Among equals, the smallest patch distributes the work most widely.
  return std::ranges::min(tilings, {}, [&](const Tiling& tiling) {
    return std::pair{estimated_cycles(product, tiling, limits), tiling.patch[0] * tiling.patch[1]};
  });
}

}  // namespace topos::detail::gpu
