#include <algorithm>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

using kernels::SparseOperands;

constexpr KernelFamily<SparseOperands> kMany{"sparse", "sparse_many", "SparseOperands"};
constexpr KernelFamily<SparseOperands> kFew{"sparse", "sparse_few", "SparseOperands"};
constexpr KernelFamily<kernels::CopyOperands> kTranspose{"transpose", "transpose", "CopyOperands"};

/// `sparse_few` has a thread for each of so many items and each record.
constexpr int kFewItems = 64;
constexpr int kMostFewRecords = kBlockThreads / kFewItems;
/// The entries of one item that it stages at once: 64 bytes of indices.
constexpr int kWindow = 16;

class SparseLowering {
 public:
  SparseLowering(ScheduleBuilder& builder, const SparseStep& step)
      : builder_(builder),
        step_(step),
        dtype_(builder.plan().form(step.dense).dtype),
        capacity_(*builder.plan().form(step.pattern).capacity),
        is_right_(step.side == SparseSide::right),
        is_few_(step.records <= kMostFewRecords),
        pack_(is_few_ ? 1 : pack_of(dtype_)) {
    // The dense factor is padded to whole packs if it is copied anyway.
    while (!is_right_ && step.records % pack_ != 0) pack_ /= 2;
    padded_records_ = parts(step.records, pack_) * pack_;
    // On the right, a tile also needs lines enough for its writes to be coalesced.
    constexpr int kMostLanes = 32;
    lanes_ = power_of_two_for(padded_records_ / pack_, is_right_ ? kMostLanes / 2 : kMostLanes);
  }

  void run(bool may_have_long_lines, Reference result) {
    const auto lines = builder_.pattern(step_.pattern, step_.lines());
    SparseOperands operands{.offsets = lines[kOffsets],
                            .inputs = lines[kInputs],
                            .order = lines[kOrder],
                            .owners = lines[kOwners],
                            .values = builder_.value(step_.values),
                            .dense = dense_factor(),
                            .result = result};
    const BoundExpression epilogue = builder_.bind(step_.epilogue);
    if (splits()) {
      const auto later = instantiate(true, {Expression::result(dtype_)});
      if (may_have_long_lines) {
        operands.partials = builder_.workspace(partial_elements() * size_of(dtype_));
        builder_.launch(later, launch_for(parts(capacity_, kDotChunk)), operands);
      }
    }
    builder_.launch(instantiate(false, epilogue), launch_for(step_.outputs), operands);
  }

 private:
  std::int64_t partial_elements() const { return parts(capacity_, kDotChunk) * padded_records_; }

  /// Chunks run in parallel unless their sums would be large and outweigh the dense matrices.
  bool splits() const {
    constexpr std::int64_t kSmallElements = std::int64_t{1} << 24;
    const std::int64_t dense_elements = (step_.inputs + step_.outputs) * step_.records;
    return is_few_ || partial_elements() <= std::max(kSmallElements, dense_elements);
  }

  /// `sparse_many` wants the records innermost.
  Reference dense_factor() {
    const Reference dense = builder_.value(step_.dense);
    if (is_few_ || !is_right_ || step_.inputs == 0) return dense;
    const Reference copy = builder_.workspace(step_.inputs * padded_records_ * size_of(dtype_));
    Config config(kBlockThreads, true);
    config.type("T", dtype_)
        .constant("kSide", kTransposeSide)
        .size("kRows", step_.records)
        .size("kColumns", step_.inputs)
        .size("kPaddedRows", padded_records_);
    builder_.launch(kTranspose, config,
                    launch_over_squares(builder_.limits(), step_.records, step_.inputs),
                    {dense, copy});
    return copy;
  }

  Instance<SparseOperands> instantiate(bool later_chunks, const BoundExpression& epilogue) {
    const std::int64_t largest_dense = std::max(step_.inputs, step_.outputs) * padded_records_;
    Config config(kBlockThreads, builder_.needs_wide_index(
                                     {capacity_, largest_dense, partial_elements()}, {&epilogue}));
    config.epilogue(dtype_, epilogue)
        .size("kInputs", step_.inputs)
        .size("kOutputs", step_.outputs)
        .size("kRecords", step_.records)
        .size("kPaddedRecords", padded_records_)
        .constant("kChunk", kDotChunk)
        .flag("kRight", is_right_)
        .flag("kByColumns", step_.lines() == SparseSide::right)
        .flag("kLaterChunks", later_chunks);
    if (is_few_) {
      config.constant("kTileItems", kFewItems).constant("kWindow", kWindow);
    } else {
      config.constant("kLanes", lanes_).constant("kPack", pack_).flag("kSplit", splits());
    }
    return builder_.instantiate(is_few_ ? kFew : kMany, config);
  }

  Launch launch_for(std::int64_t items) const {
    const std::int64_t tiles =
        is_few_ ? parts(items, kFewItems)
                : parts(items, kBlockThreads / lanes_) * parts(step_.records, lanes_ * pack_);
    return launch_over(builder_.limits(), tiles, 1);
  }

  ScheduleBuilder& builder_;
  const SparseStep& step_;
  DType dtype_;
  std::int64_t capacity_;
  bool is_right_;
  bool is_few_;
  int pack_;
  std::int64_t padded_records_;
  int lanes_;
};

}  // namespace

std::int64_t longest_line(const Pattern& pattern, SparseSide side) {
  std::int64_t longest = 0;
  if (side == SparseSide::left) {
    const std::vector<std::int64_t>& offsets = pattern.offsets();
    for (std::int32_t row = 0; row < pattern.height(); ++row)
      longest = std::max(longest, offsets[row + 1] - offsets[row]);
    return longest;
  }
  std::vector<std::int64_t> lengths(pattern.width());
  for (const std::int32_t column : pattern.columns())
    longest = std::max(longest, ++lengths[column]);
  return longest;
}

void lower(ScheduleBuilder& builder, const SparseStep& step, Reference result) {
  builder.count_edges(step.pattern, step.records);
  if (builder.plan().form(step.pattern).block) return launch_block_product(builder, step, result);
  const Location location = builder.plan().locations[step.pattern];
  if (location.kind != Location::Kind::constant) {
    // Preparing the vendor's product waits and allocates, which a new pattern must not cause.
    SparseLowering(builder, step)
        .run(*builder.plan().form(step.pattern).capacity > kDotChunk, result);
    return;
  }
  const Pattern& pattern = *pattern_of(builder.constants()[location.index]);
  if (builder.target().uses_vendor &&
      suits_vendor(pattern, builder.plan().form(step.dense).dtype, step.records)) {
    launch_vendor_product(builder, step, pattern, result);
  } else {
    // Knowing the longest line saves one launch, which does not repay fetching a pattern.
    const std::int64_t longest =
        pattern.resident() ? pattern.entries() : longest_line(pattern, step.lines());
    SparseLowering(builder, step).run(longest > kDotChunk, result);
  }
}

}  // namespace topos::detail::gpu
