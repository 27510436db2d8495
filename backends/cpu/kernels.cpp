#include "backends/cpu/kernels.hpp"

namespace topos::detail::cpu {

Kernels::Kernels(const Context& context) {
  for (const Step& step : context.plan.steps) {
    kernels_.push_back(
        std::visit([&](const auto& kind) { return make_kernel(kind, context); }, step.work));
  }
}

void Kernels::run(const Frame& frame, Timeline* timeline, std::size_t first,
                  std::size_t last) const {
  if (first == last) return;
  for (std::size_t i = first; i < last; ++i) {
    const std::optional<ValueId> result = frame.plan.steps[i].result;
    std::byte* const target = result ? frame.target(*result) : nullptr;
    if (timeline == nullptr) {
      kernels_[i]->run(frame, target);
    } else {
      run_timed(i, frame, target, *timeline);
    }
  }
  frame.work.launches += static_cast<std::int64_t>(last - first);
}

void Kernels::run_timed(std::size_t step, const Frame& frame, std::byte* result,
                        Timeline& timeline) const {
  const std::int64_t edges_before = frame.work.executed_edges;
  StepTiming timing{&frame.plan.steps[step], timeline.clock.now()};
  kernels_[step]->run_timed(frame, result, timeline);
  timing.end = timeline.clock.now();
  if (std::holds_alternative<ChainStep>(timing.step->work))
    timing.edges = frame.work.executed_edges - edges_before;
  timeline.timings.push_back(timing);
}

void Kernels::add_remarks(std::vector<std::string>& remarks) const {
  for (const auto& kernel : kernels_) kernel->add_remarks(remarks);
}

}  // namespace topos::detail::cpu
