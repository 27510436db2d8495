// The inner loops of block CSR. Both keep a tile of sums in registers, so that each load from a
// dense factor serves several of them, and they are bound by their multiply-adds. Each sum is still
// the reference's own chain. The tiles of a line of blocks take kStretchTerms terms each in turn,
// so they share those records in L1. Sampled blocks go in tiles of up to 4 by 4 entries.

#include "backends/cpu/block_loops.hpp"
#include "backends/cpu/cache.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_blocks.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sampled-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// Where a multiply-add is not one instruction, loads are not what costs, and tiles are only code.
template <class T>
constexpr bool kTilesPay = math::Floating<T> && HWY_NATIVE_FMA;

/// The outputs of the largest tile: its sums, one term's records and a weight fit the registers.
template <class T, int kVectors>
constexpr int kTileOutputs = kTilesPay<T> ? std::min(8, (kRegisters - 1) / kVectors - 1) : 1;

/// The outputs that go through a line together, a stretch of terms at a time. All their tiles then
/// find the stretch's records in L1.
constexpr std::int64_t kGroupOutputs = 16, kStretchTerms = 32;

/// Adds the terms of `runs` to `chunks`, which has a running sum for each output of `line`.
template <class Row, int kOutputs, class T>
void add_runs(BlockLine<T> line, std::span<const BlockRun> runs, Row* chunks) {
  const std::int64_t stride = line.weight_stride;
  for (; line.outputs >= kOutputs; line.outputs -= kOutputs) {
    Row sums[kOutputs];
    TOPOS_UNROLL
    for (int i = 0; i < kOutputs; ++i) sums[i] = chunks[i];
    for (const BlockRun run : runs) {
      const T* weight = line.weights + run.weight;
      const T* dense = line.dense + run.records;
      // Rows of weights are too short for the processor to foresee. The next group's are fetched
      // into L2, and the next stretch's into L1.
      if (stride > 1) {
        TOPOS_UNROLL
        for (int i = 0; i < kOutputs; ++i) {
          __builtin_prefetch(weight + (kGroupOutputs + i) * stride, 0, 2);
          __builtin_prefetch(weight + i * stride + kStretchTerms);
        }
      }
      for (std::int64_t k = 0; k < run.terms; ++k) {
        const Row records(dense);
        TOPOS_UNROLL
        for (int i = 0; i < kOutputs; ++i) sums[i].accumulate(weight[i * stride], records);
        weight += run.weight_step;
        dense += line.dense_stride;
      }
    }
    TOPOS_UNROLL
    for (int i = 0; i < kOutputs; ++i) chunks[i] = sums[i];
    line.weights += kOutputs * stride;
    chunks += kOutputs;
  }
  if constexpr (kOutputs > 1) {
    // Blocks of three are common, and 2 + 1 would load their records twice.
    if (line.outputs > 0) add_runs<Row, std::min(kOutputs - 1, 4)>(line, runs, chunks);
  }
}

/// For a line of at most `kMost` outputs.
template <class Row, int kOutputs, int kMost, class T>
void sum_group(const BlockLine<T>& line) {
  Row chunks[kMost], totals[kMost];
  // One tile has no other to share a stretch with.
  constexpr std::int64_t kStretch = kMost > kOutputs ? kStretchTerms : kDotChunk;
  // The sums may go straight to rows of the result, which lie beyond L2.
  for (std::int64_t i = 0; i < line.outputs; ++i) {
    for (std::size_t k = 0; k < sizeof(Row) / sizeof(T); k += kCacheLineBytes / sizeof(T))
      __builtin_prefetch(line.out + i * line.out_stride + k, 0, 2);
  }
  std::int64_t done = 0;
  for (auto next = line.runs.begin(); next != line.runs.end();) {
    const auto first = next;
    const std::int64_t end = std::min(done + kStretch, (done / kDotChunk + 1) * kDotChunk);
    for (; next != line.runs.end() && done < end; ++next) done += next->terms;
    add_runs<Row, kOutputs>(line, {first, next}, chunks);
    if (done % kDotChunk != 0 && next != line.runs.end()) continue;
    for (std::int64_t i = 0; i < line.outputs; ++i) {
      if (done > kDotChunk) chunks[i].add(totals[i]);
      totals[i] = chunks[i];
      chunks[i] = Row();
    }
  }
  for (std::int64_t i = 0; i < line.outputs; ++i) totals[i].store(line.out + i * line.out_stride);
}

template <class Row, int kOutputs, class T>
void sum_outputs(BlockLine<T> line) {
  // Small blocks have short lines, and clearing a whole group's sums would cost as much as those.
  constexpr int kSmall = std::min(kOutputs, 4);
  if (line.outputs <= kSmall) return sum_group<Row, kSmall, kSmall>(line);
  for (std::int64_t left = line.outputs; left > 0; left -= kGroupOutputs) {
    line.outputs = std::min(left, kGroupOutputs);
    sum_group<Row, kOutputs, kGroupOutputs>(line);
    line.weights += line.outputs * line.weight_stride;
    line.out += line.outputs * line.out_stride;
  }
}

template <class T, int kVectors = kMostVectors>
void block_line(const BlockLine<T>& line, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return block_line<T, kVectors - 1>(line, vectors);
  }
  sum_outputs<Sums<Tag<T>, kVectors>, kTileOutputs<T, kVectors>>(line);
}

template <class T>
void block_line_of_one(const BlockLine<T>& line) {
  sum_outputs<Sums<hn::CappedTag<T, 1>, 1>, kTileOutputs<T, 1>>(line);
}

/// Covers the block with tiles of `kRows` x `kColumns`, whose sides are at most its own. The last
/// of each side overlaps the one before it.
template <class T, int kRows, int kColumns>
void sample_tiles(const SampledBlock<T> block) {
  if constexpr (kRows * kColumns > 1) {
    if (block.rows < kRows || block.columns < kColumns)
      return sample_tiles<T, (kRows + 1) / 2, (kColumns + 1) / 2>(block);
  }
  for (std::int64_t next_column = 0; next_column < block.columns; next_column += kColumns) {
    const std::int64_t column = std::min(next_column, block.columns - kColumns);
    for (std::int64_t next_row = 0; next_row < block.rows; next_row += kRows) {
      const std::int64_t row = std::min(next_row, block.rows - kRows);
      const T* left = block.left + row * block.depth;
      const T* right = block.right + column * block.depth;
      T* out = block.out + row * block.out_stride + column;
      sampled_dots<T, kRows * kColumns>(
          block.depth, [&](int e) { return left + e / kColumns * block.depth; },
          [&](int e) { return right + e % kColumns * block.depth; },
          [&](int e) { return out + e / kColumns * block.out_stride + e % kColumns; },
          [](std::int64_t) {});
    }
  }
}

/// A tile's chains fill half the registers.
template <class T>
void sampled_block(const SampledBlock<T>& block) {
  constexpr int kEntries =
      kTilesPay<T> ? std::max(kRegisters / 2 * kLanes<Tag<T>> / kSampledChains, 1) : 1;
  constexpr int kRows = kEntries >= 16 ? 4 : kEntries >= 4 ? 2 : 1;
  sample_tiles<T, kRows, kEntries / kRows>(block);
}

template <class T>
constexpr BlockLoops<T> kLoops{block_line<T>, block_line_of_one<T>, sampled_block<T>};
constexpr AllBlockLoops kAllLoops{kLoops<float>, kLoops<double>, kLoops<std::uint32_t>,
                                  kLoops<std::uint64_t>};

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllBlockLoops topos::detail::cpu::block_loops(Target target) {
  return *TOPOS_FOR_TARGET(target, kAllLoops);
}
#endif
