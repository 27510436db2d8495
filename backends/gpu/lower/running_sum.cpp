#include <numeric>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {

void lower(ScheduleBuilder& builder, const RunningSumStep& step, Reference result) {
  constexpr KernelFamily<kernels::DenseOperands> kRunningSum{"running_sum", "running_sum",
                                                             "DenseOperands"};
  const BoundExpression load = builder.bind(step.load);
  const std::int64_t lines = step.outer * step.inner;
  Config config(kBlockThreads, builder.needs_wide_index({lines * step.length}, {&load}));
  config.size("kLines", lines)
      .size("kLength", step.length)
      .size("kInner", step.inner)
      .constant("kPack", step.inner == 1 ? std::gcd(pack_for(step.load), step.length) : 1)
      .load("Load", load);
  builder.launch(kRunningSum, config, lines, {result});
}

}  // namespace topos::detail::gpu
