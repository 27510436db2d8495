#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/gpu/lower/steps.hpp"
#include "core/ops/primitives.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::CopyOperands> kReduce{"reduce", "reduce", "CopyOperands"};

/// The most positions that a thread reduces in registers.
constexpr int kClassLength = 8;
/// The most neighbouring classes that it reduces at once.
constexpr int kLongestClassPack = 4;
/// With fewer neighbouring threads, a load would not fill a sector of memory.
constexpr int kLeastNeighbours = 8;
/// The fewest units of a block whose neighbouring threads take neighbouring units.
constexpr int kUnitsAcross = 32;
/// The most shared memory for a block's partial results, so that several blocks are resident.
constexpr std::size_t kMostPartialBytes = 32 << 10;

/// One pass of a reduction or of the moments, over the middle axis of [outer, length, inner].
struct ReducePass {
  /// Its type in kernels/combine.hpp.
  std::string combine;
  std::size_t partial_bytes;
  std::int64_t outer, length, inner;
  BoundExpression load, epilogue;
};

/// Reduces each block of the length, giving [outer, blocks, inner]. Only the first pass has no
/// `earlier` results to read.
void launch_pass(ScheduleBuilder& builder, const ReducePass& pass, std::optional<Reference> earlier,
                 Reference result) {
  const auto& [combine, partial_bytes, outer, length, inner, load, epilogue] = pass;
  const DType dtype = load.expression.dtype();
  const bool along_length = inner < kLeastNeighbours;
  const bool packs =
      !earlier && load.expression.nodes.size() <= kShortExpression && (inner == 1 || !along_length);
  const int pack = static_cast<int>(std::gcd(
      packs ? std::min(pack_of(dtype), kLongestClassPack) : 1, along_length ? length : inner));

  const int span = power_of_two_for(length, kReduceBlock);
  const int partials =
      std::max(span / kClassLength, along_length ? std::min(span, kLeastNeighbours * pack) : 1);
  const int room = static_cast<int>(std::bit_floor(kMostPartialBytes / partial_bytes));
  const int units = std::min(
      std::max(kBlockThreads * pack / partials, along_length ? 1 : kUnitsAcross), room / partials);
  const bool is_last = length <= kReduceBlock;

  Config config(kBlockThreads,
                builder.needs_wide_index({outer * length * inner}, {&load, &epilogue}));
  config.epilogue(dtype, is_last ? epilogue : BoundExpression{Expression::result(dtype)})
      .type("Combine", combine)
      .size("kOuter", outer)
      .size("kLength", length)
      .size("kInner", inner)
      .constant("kBlock", kReduceBlock)
      .constant("kSpan", span)
      .constant("kPartials", partials)
      .constant("kUnits", units)
      .constant("kPack", pack)
      .flag("kAlongLength", along_length)
      .flag("kIsFirst", !earlier);
  if (!earlier) config.load("Load", load);
  builder.launch(kReduce, config,
                 launch_over(builder.limits(), outer * parts(length, kReduceBlock) * inner, units),
                 {earlier.value_or(Reference{}), result});
}

void launch_passes(ScheduleBuilder& builder, ReducePass pass, Reference result) {
  std::optional<Reference> earlier;
  while (pass.length > kReduceBlock) {
    const std::int64_t blocks = parts(pass.length, kReduceBlock);
    const Reference partials =
        builder.workspace(pass.outer * blocks * pass.inner * pass.partial_bytes);
    launch_pass(builder, pass, earlier, partials);
    earlier = partials;
    pass.length = blocks;
  }
  launch_pass(builder, pass, earlier, result);
}

}  // namespace

std::string combine_type(const Primitive* combine) {
  if (combine == &kAdd) return "Add<T>";
  if (combine == &kMultiply) return "Multiply<T>";
  return combine == &kMaximum ? "Maximum<T>" : "Minimum<T>";
}

void lower(ScheduleBuilder& builder, const ReduceStep& step, Reference result) {
  launch_passes(builder,
                {combine_type(step.combine), size_of(step.load.dtype()), step.outer, step.length,
                 step.inner, builder.bind(step.load), builder.bind(step.epilogue)},
                result);
}

void lower(ScheduleBuilder& builder, const MomentsStep& step, Reference result) {
  // A count, a mean and a sum of squares.
  constexpr std::size_t kFields = 3;
  const DType dtype = step.load.dtype();
  launch_passes(builder,
                {step.stays_shrunk ? "MergeMoments<T, true>" : "MergeMoments<T, false>",
                 kFields * size_of(dtype), step.outer, step.length, step.inner,
                 builder.bind(step.load), BoundExpression{Expression::result(dtype)}},
                result);
}

}  // namespace topos::detail::gpu
