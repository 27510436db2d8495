// Sparse products in the vendor's library, for `fast` numerics.

#include <limits>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::GatherOperands> kGather{"map", "gather", "GatherOperands"};

bool repeats_a_column(const Pattern& pattern) {
  std::vector<std::int32_t> last_row(pattern.width(), -1);
  for (std::int32_t row = 0; row < pattern.height(); ++row) {
    for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
      if (std::exchange(last_row[pattern.columns()[entry]], row) == row) return true;
    }
  }
  return false;
}

Reference gather_values(ScheduleBuilder& builder, Reference values, DType dtype,
                        std::span<const std::int64_t> order) {
  const Reference gathered = builder.workspace(order.size() * size_of(dtype));
  builder.launch(kGather, Config(kBlockThreads, true).type("T", dtype), std::ssize(order),
                 {values, builder.data(order), gathered, std::ssize(order)});
  return gathered;
}

}  // namespace

bool suits_vendor(const Pattern& pattern, DType dtype, std::int64_t records) {
  // cuSPARSE fails on the last 128 counts that 32 bits hold. In CUDA 13.0 and before, it also gives
  // zeros, and no error, once 16 records a block overflow the second axis of its grid.
  constexpr std::int64_t kMostEntries = (std::int64_t{1} << 31) - 128;
  constexpr std::int64_t kMostRecords =
      std::int64_t{16} * std::numeric_limits<std::uint16_t>::max();
  // In ROCm 5, a dense element's position has 32 bits, and so has a count of 64 threads a row.
  constexpr std::int64_t kThreadsARow = 64;
  const std::int64_t longest_side =
      std::numeric_limits<std::int32_t>::max() / std::max(records, kThreadsARow);
  return (dtype == DType::f32 || dtype == DType::f64) && pattern.entries() > 0 &&
         pattern.entries() <= kMostEntries && records <= kMostRecords &&
         std::max(pattern.height(), pattern.width()) <= longest_side && !repeats_a_column(pattern);
}

void launch_vendor_product(ScheduleBuilder& builder, const SparseStep& step, const Pattern& pattern,
                           Reference result) {
  const DType dtype = builder.plan().form(step.dense).dtype;
  Reference values = builder.value(step.values);
  // Dense times sparse is the transposes' product, read in column-major order.
  const bool is_right = step.side == SparseSide::right;
  Transposed by_column;
  if (step.lines() == SparseSide::right) {
    by_column = transposed(pattern);
    values = gather_values(builder, values, dtype, by_column.order);
  }
  const Pattern& lines = by_column.pattern ? *by_column.pattern : pattern;
  const std::vector<std::int32_t> offsets(lines.offsets().begin(), lines.offsets().end());

  const std::int64_t elements = step.outputs * step.records;
  const Reference product =
      step.epilogue.is_result() ? result : builder.workspace(elements * size_of(dtype));
  builder.add(VendorProduct{.shape = {.scalar = dtype == DType::f32 ? Scalar::f32 : Scalar::f64,
                                      .order = is_right ? Order::column_major : Order::row_major,
                                      .rows = lines.height(),
                                      .inner = lines.width(),
                                      .width = static_cast<std::int32_t>(step.records),
                                      .entries = static_cast<std::int32_t>(lines.entries())},
                            .offsets = builder.data(std::span(offsets)),
                            .columns = builder.data(std::span(lines.columns())),
                            .values = values,
                            .dense = builder.value(step.dense),
                            .result = product});
  if (!step.epilogue.is_result()) {
    launch_add_chunks(builder, {product, dtype, 1, elements}, builder.bind(step.epilogue), result);
  }
}

}  // namespace topos::detail::gpu
