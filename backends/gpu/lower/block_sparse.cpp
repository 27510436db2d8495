// The tiling of kernels/block_sparse.hpp.

#include <numeric>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::BlockSparseOperands> kBlockSparse{"block_sparse", "block_sparse",
                                                                  "BlockSparseOperands"};

/// A line of blocks has few outputs, so small thread blocks waste less at its end.
constexpr int kBlockSparseThreads = 128;
/// The longest side of the tile of sums that one thread keeps.
constexpr int kOwnSide = 4;

/// How a team of threads covers the outputs of a line of blocks, and the records.
struct TeamTiling {
  TeamTiling(std::int64_t outputs, std::int64_t records, DType dtype) {
    // With few records, threads are scarcer than loads, and each takes one sum.
    constexpr int kMostSingleRecords = 8;
    constexpr int kMostOutputs = 32;
    constexpr int kMostLanes = 32;
    const bool is_few = records <= kMostSingleRecords;
    own_outputs = is_few ? 1 : power_of_two_for(outputs, kOwnSide);
    own_records = is_few ? 1 : kOwnSide;
    across = power_of_two_for(parts(outputs, own_outputs), kMostOutputs / own_outputs);
    lanes = power_of_two_for(parts(records, own_records),
                             std::min(kMostLanes, kBlockSparseThreads / across));
    // Several thread blocks must fit a multiprocessor, since none loads while it adds.
    constexpr std::size_t kMostSharedBytes = 20 << 10;
    const std::size_t term_bytes =
        teams() * ((across + 1) * own_outputs + (lanes + 1) * own_records) * size_of(dtype);
    while (stage * term_bytes > kMostSharedBytes) stage /= 2;
  }

  int teams() const { return kBlockSparseThreads / (across * lanes); }

  int own_outputs, own_records, across, lanes;
  /// The terms that are loaded at once.
  int stage = 16;
};

}  // namespace

void launch_block_product(ScheduleBuilder& builder, const SparseStep& step, Reference result) {
  const Form& pattern = builder.plan().form(step.pattern);
  const DType dtype = builder.plan().form(step.dense).dtype;
  const bool is_right = step.side == SparseSide::right;
  const bool by_columns = step.lines() == SparseSide::right;
  const std::int64_t outputs = by_columns ? pattern.block->columns : pattern.block->rows;
  const TeamTiling tiling(outputs, step.records, dtype);
  const std::int64_t record_run = std::gcd(tiling.own_records, step.records);
  const std::int64_t tiles = step.outputs / outputs *
                             parts(outputs, tiling.across * tiling.own_outputs) *
                             parts(step.records, tiling.lanes * tiling.own_records);

  const BoundExpression epilogue = builder.bind(step.epilogue);
  Config config(kBlockSparseThreads,
                builder.needs_wide_index({*pattern.capacity + kDotChunk,
                                          std::max(step.inputs, step.outputs) * step.records},
                                         {&epilogue}));
  config.epilogue(dtype, epilogue)
      .size("kInputs", step.inputs)
      .size("kOutputs", step.outputs)
      .size("kRecords", step.records)
      .size("kBlockOutputs", outputs)
      .size("kBlockTerms", pattern.block->entries() / outputs)
      .constant("kChunk", kDotChunk)
      .constant("kStage", tiling.stage)
      .constant("kOwnOutputs", tiling.own_outputs)
      .constant("kOwnRecords", tiling.own_records)
      .constant("kAcross", tiling.across)
      .constant("kLanes", tiling.lanes)
      .constant("kPack", is_right ? 1 : record_run)
      .constant("kRun", is_right ? std::gcd(tiling.own_outputs, outputs) : record_run)
      .flag("kRight", is_right)
      .flag("kByColumns", by_columns);
  const auto lines = builder.pattern(step.pattern, step.lines());
  const auto rows = builder.pattern(step.pattern, SparseSide::left);
  builder.remark(fmt::format("tiles of {} x {}", tiling.across * tiling.own_outputs,
                             tiling.lanes * tiling.own_records));
  builder.launch(kBlockSparse, config,
                 launch_over(builder.limits(), tiles, tiling.teams(), kBlockSparseThreads),
                 {.offsets = lines[kOffsets],
                  .inputs = lines[kInputs],
                  .order = lines[kOrder],
                  .row_offsets = rows[kOffsets],
                  .values = builder.value(step.values),
                  .dense = builder.value(step.dense),
                  .result = result});
}

}  // namespace topos::detail::gpu
