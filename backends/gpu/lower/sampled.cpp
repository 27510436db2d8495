#include <numeric>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {

void lower(ScheduleBuilder& builder, const SampledStep& step, Reference result) {
  constexpr KernelFamily<kernels::SampledOperands> kSampled{"sampled", "sampled",
                                                            "SampledOperands"};
  const Form& pattern = builder.plan().form(step.pattern);
  const DType dtype = builder.plan().form(step.left).dtype;
  Config config(kBlockThreads, builder.needs_wide_index({*pattern.capacity + kDotChunk,
                                                         pattern.shape[0] * step.depth,
                                                         pattern.shape[1] * step.depth}));
  config.type("T", dtype)
      .size("kRows", pattern.shape[0])
      .size("kCapacity", *pattern.capacity)
      .size("kDepth", step.depth)
      .constant("kSpan", kDotChunk)
      .constant("kChains", kSampledChains)
      .constant("kPack", std::gcd(pack_of(dtype), step.depth));
  const std::int64_t slot = builder.pattern(step.pattern, SparseSide::left).slot;
  builder.count_edges(step.pattern, step.depth);
  builder.launch(builder.instantiate(kSampled, config),
                 launch_over(builder.limits(), *pattern.capacity),
                 {.offsets = {slot + kOffsets, 0},
                  .columns = {slot + kInputs, 0},
                  .owners = {slot + kOwners, 0},
                  .left = builder.value(step.left),
                  .right = builder.value(step.right),
                  .result = result});
}

}  // namespace topos::detail::gpu
