#include <algorithm>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"
#include "core/ops/primitives.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kReduce{"reduce", "reduce", "DenseOperands"};

/// The most positions that a thread folds in registers.
constexpr int kClassLength = 8;
/// The most neighbouring classes that it folds at once.
constexpr int kLongestClassPack = 4;
/// The fewest units of a block whose neighbouring threads take neighbouring units.
constexpr int kUnitsAcross = 32;
/// With fewer inner indices, neighbouring units would not fill a sector of memory.
constexpr std::int64_t kLeastCoalescedInner = 8;

std::string_view combine_name(const Primitive* combine) {
  if (combine == &kAdd) return "Add";
  if (combine == &kMultiply) return "Multiply";
  return combine == &kMaximum ? "Maximum" : "Minimum";
}

/// Folds each block of `length`, giving [outer, blocks, inner].
void launch_pass(ScheduleBuilder& builder, const ReduceStep& step, std::int64_t length,
                 const BoundExpression& load, const BoundExpression& store, Reference result) {
  const DType dtype = load.expression.dtype();
  const int span = power_of_two_for(length, kReduceBlock);
  const bool along_length = step.inner < kLeastCoalescedInner;
  const int partials = along_length ? std::min<int>(span, kReduceBlock / kClassLength)
                                    : std::max(span / kClassLength, 1);
  // Along the length a thread has one pack of classes. Across it, a warp spans the units.
  const int block_partials = along_length ? kBlockThreads * kLongestClassPack
                                          : kUnitsAcross * (kReduceBlock / kClassLength);
  const int units = std::min(block_partials / partials, kBlockThreads);
  const bool packs = step.inner == 1 && load.expression.nodes.size() <= kShortExpression;
  int pack = packs ? std::min(pack_of(dtype), kLongestClassPack) : 1;
  while (length % pack != 0) pack /= 2;

  Config config(kBlockThreads,
                builder.needs_wide_index({step.outer * length * step.inner}, {&load, &store}));
  config.store(dtype, store)
      .load("Load", load)
      .type("Combine", fmt::format("{}<T>", combine_name(step.combine)))
      .size("kOuter", step.outer)
      .size("kLength", length)
      .size("kInner", step.inner)
      .constant("kBlock", kReduceBlock)
      .constant("kSpan", span)
      .constant("kPartials", partials)
      .constant("kUnits", units)
      .constant("kPack", pack)
      .flag("kAlongLength", along_length);
  const std::int64_t all_units = step.outer * parts(length, kReduceBlock) * step.inner;
  builder.launch(builder.instantiate(kReduce, config),
                 launch_over(builder.limits(), all_units, units), {result});
}

}  // namespace

void lower(ScheduleBuilder& builder, const ReduceStep& step, Reference result) {
  const DType dtype = step.load.dtype();
  BoundExpression load = builder.bind(step.load);
  std::int64_t length = step.length;
  while (length > kReduceBlock) {
    const std::int64_t blocks = parts(length, kReduceBlock);
    const std::int64_t elements = step.outer * blocks * step.inner;
    const Reference folded = builder.workspace(elements * size_of(dtype));
    launch_pass(builder, step, length, load, {Expression::result(dtype)}, folded);
    load = load_of(folded, dtype, Access::identity(elements));
    length = blocks;
  }
  launch_pass(builder, step, length, load, builder.bind(step.store), result);
}

}  // namespace topos::detail::gpu
