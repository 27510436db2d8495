// Scans and branches whose bodies are launches of their own.

#include <bit>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::RequireOperands> kSealFault{"map", "seal_fault", "RequireOperands"};

/// Whether every row starts where a kernel's widest access to it may.
bool rows_are_aligned(std::size_t bytes) {
  return bytes % kernels::kPackBytes == 0 || std::has_single_bit(bytes);
}

}  // namespace

void lower(ScheduleBuilder& builder, const ControlStep& step, Reference /*no result*/) {
  Control control{.step = step, .workspace = builder.in_arena(step.workspace)};
  for (const auto& values : {reads(builder.step()), builder.step().results}) {
    for (const ValueId value : values) {
      if (!builder.plan().form(value).is_pattern()) control.places[value] = builder.value(value);
    }
  }
  const auto* loop = std::get_if<Looping>(&step.flow);
  if (loop != nullptr) {
    const auto stage = [&](const std::vector<Portion>& stacks, std::size_t place, auto& staged) {
      for (const Portion& stack : stacks) {
        if (!rows_are_aligned(stack.bytes))
          staged.push_back({place, stack.bytes, builder.workspace(stack.bytes)});
        ++place;
      }
    };
    stage(loop->inputs, loop->carries.size(), control.staged_inputs);
    stage(loop->outputs, 2 * loop->carries.size() + loop->inputs.size(), control.staged_outputs);
  }
  for (const Body& body : step.bodies) {
    const std::size_t conditions = builder.conditions();
    builder.enter(body, control.workspace);
    lower_steps(builder);
    if (loop != nullptr && builder.conditions() > conditions) {
      builder.launch(kSealFault, Config(1, true), 1, {{kErrorWordSlot, 0}, {}});
    }
    control.bodies.push_back(builder.leave());
  }
  builder.add(std::move(control));
}

}  // namespace topos::detail::gpu
