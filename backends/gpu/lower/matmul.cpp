#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kTiled{"matmul", "matmul_tiled", "DenseOperands"};
constexpr KernelFamily<kernels::DenseOperands> kDirect{"matmul", "matmul_direct", "DenseOperands"};

/// A matrix with fewer outputs would leave most of a block idle.
constexpr std::int64_t kLeastTiledOutputs = 64;
/// A full block is a square of threads with this side.
constexpr int kBlockSide = 16;

struct Tiling {
  int row_threads, column_threads;
  /// One thread's patch.
  int thread_rows, thread_columns;

  int threads() const { return row_threads * column_threads; }
  int rows() const { return row_threads * thread_rows; }
  int columns() const { return column_threads * thread_columns; }
  std::int64_t tiles(const MatmulStep& step) const {
    return step.batch * parts(step.rows, rows()) * parts(step.columns, columns());
  }
};

/// A square block with patches of at most `patch` a side, or a skinny one of the same size.
Tiling tiling_with(const MatmulStep& step, int patch) {
  constexpr int kLongestSide = 64;
  Tiling tiling{power_of_two_for(step.rows, kBlockSide),
                power_of_two_for(step.columns, kBlockSide)};
  if (tiling.row_threads < kBlockSide) {
    tiling.column_threads =
        power_of_two_for(step.columns, std::min(kBlockThreads / tiling.row_threads, kLongestSide));
  } else {
    tiling.row_threads =
        power_of_two_for(step.rows, std::min(kBlockThreads / tiling.column_threads, kLongestSide));
  }
  const auto patch_for = [&](std::int64_t length, int threads) {
    return power_of_two_for(parts(length, threads), std::max(patch * kBlockSide / threads, 1));
  };
  tiling.thread_rows = patch_for(step.rows, tiling.row_threads);
  tiling.thread_columns = patch_for(step.columns, tiling.column_threads);
  return tiling;
}

/// The largest patches that still give every multiprocessor a tile, counting each chunk as one
/// for the smaller patches.
Tiling choose_tiling(const MatmulStep& step, const Limits& limits) {
  constexpr int kLargePatch = 8;
  if (size_of(step.left.dtype()) == sizeof(float) && step.store.nodes.size() <= kShortExpression) {
    const Tiling large = tiling_with(step, kLargePatch);
    if (large.tiles(step) >= limits.multiprocessors) return large;
  }
  for (int patch = kLargePatch / 2;; patch /= 2) {
    const Tiling tiling = tiling_with(step, patch);
    const std::int64_t blocks = tiling.tiles(step) * parts(step.depth, kDotChunk);
    if (patch == 1 || blocks >= limits.multiprocessors) return tiling;
  }
}

/// The positions that a block stages at once: as many as a thread's registers hold in flight.
int choose_step(const MatmulStep& step, const Tiling& tiling) {
  constexpr int kShortest = 8;
  constexpr int kLongest = 32;
  // A skinny block has few sums and so registers to spare, and is bound by memory.
  constexpr std::size_t kSkinnyBytes = 256;
  constexpr std::size_t kSquareBytes = 32;
  const std::size_t room =
      tiling.threads() * (tiling.threads() < kBlockThreads ? kSkinnyBytes : kSquareBytes);
  const std::size_t bytes = (tiling.rows() + tiling.columns()) * size_of(step.left.dtype());
  int positions = std::max(power_of_two_for(step.depth, kLongest), kShortest);
  while (positions > kShortest && positions * bytes > room) positions /= 2;
  return positions;
}

/// Whether a factor over `shape` has its neighbours in memory along the last axis.
bool runs_along_last(const Expression& factor, const Shape& shape) {
  if (shape[1] == 1 || shape[2] == 1) return shape[1] == 1;
  const auto strides = strides_over(factor.nodes.front().access, shape);
  return !strides || std::abs((*strides)[2]) <= std::abs((*strides)[1]) || (*strides)[1] == 0;
}

}  // namespace

void lower(ScheduleBuilder& builder, const MatmulStep& step, Reference result) {
  const Limits& limits = builder.limits();
  const DType dtype = step.left.dtype();
  const bool is_tiled = step.rows * step.columns >= kLeastTiledOutputs;
  const Tiling tiling = choose_tiling(step, limits);
  const std::int64_t outputs = step.batch * step.rows * step.columns;
  const std::int64_t blocks = is_tiled ? tiling.tiles(step) : parts(outputs, kBlockThreads);
  const int threads = is_tiled ? tiling.threads() : kBlockThreads;

  // Chunks get their own blocks if the outputs alone leave the device short of threads.
  constexpr std::size_t kShareOfMemory = 16;
  const std::int64_t chunks = parts(step.depth, kDotChunk);
  const bool splits = chunks > 1 && blocks * threads < limits.multiprocessors * kBlockThreads &&
                      outputs * size_of(dtype) <= limits.memory_bytes / kShareOfMemory / chunks;
  const std::int64_t layers = splits ? chunks : 1;
  const Reference target = splits ? builder.workspace(layers * outputs * size_of(dtype)) : result;

  const BoundExpression left = builder.bind(step.left);
  const BoundExpression right = builder.bind(step.right);
  const BoundExpression store = builder.bind(step.store);
  const std::int64_t factor = step.batch * step.depth * std::max(step.rows, step.columns);
  Config config(threads,
                builder.needs_wide_index({layers * outputs, factor}, {&left, &right, &store}));
  config.store(dtype, splits ? BoundExpression{Expression::result(dtype)} : store)
      .load("Left", left)
      .load("Right", right)
      .size("kBatch", step.batch)
      .size("kRows", step.rows)
      .size("kDepth", step.depth)
      .size("kColumns", step.columns)
      .constant("kChunk", kDotChunk)
      .flag("kSplit", splits);
  if (is_tiled) {
    config.constant("kRowThreads", tiling.row_threads)
        .constant("kColumnThreads", tiling.column_threads)
        .constant("kThreadRows", tiling.thread_rows)
        .constant("kThreadColumns", tiling.thread_columns)
        .constant("kStep", choose_step(step, tiling))
        .flag("kLeftAlongDepth", runs_along_last(step.left, {step.batch, step.rows, step.depth}))
        .flag("kRightAlongDepth",
              !runs_along_last(step.right, {step.batch, step.depth, step.columns}));
    builder.remark(fmt::format("tiles of {} x {}", tiling.rows(), tiling.columns()));
    builder.launch(builder.instantiate(kTiled, config),
                   launch_over(limits, layers * blocks, 1, threads), {target});
  } else {
    builder.launch(builder.instantiate(kDirect, config), launch_over(limits, layers * outputs),
                   {target});
  }
  if (splits) launch_add_chunks(builder, {target, dtype, chunks, outputs}, store, result);
}

}  // namespace topos::detail::gpu
