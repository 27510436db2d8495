#include "backends/cpu/kernels.hpp"

#include <stdexcept>

namespace topos::detail::cpu {

Kernels::Kernels(const Context& context) {
  const auto make = [&]<class Kind>(const Kind& kind) -> std::unique_ptr<Kernel> {
    if constexpr (HasKernel<Kind> || !PatternStep<Kind>) return make_kernel(kind, context);
    throw std::logic_error("cpu: a pattern without a kernel was elected");
  };
  for (const Step& step : context.plan.steps) kernels_.push_back(std::visit(make, step.work));
}

void Kernels::run(const Frame& frame, std::size_t first, std::size_t last) const {
  if (first == last) return;
  for (std::size_t i = first; i < last; ++i) {
    const std::vector<ValueId>& results = frame.plan.steps[i].results;
    std::byte* const target = results.empty() ? nullptr : frame.target(results.front());
    if (frame.timings == nullptr) {
      kernels_[i]->run(frame, target);
    } else {
      run_timed(i, frame, target);
    }
  }
  frame.work.launches += static_cast<std::int64_t>(last - first);
}

void Kernels::run_timed(std::size_t step, const Frame& frame, std::byte* result) const {
  const std::int64_t edges_before = frame.work.executed_edges;
  StepTiming timing{&frame.plan.steps[step], Profiler::active()->now()};
  kernels_[step]->run(frame, result);
  timing.end = Profiler::active()->now();
  if (std::holds_alternative<ChainStep>(timing.step->work))
    timing.edges = frame.work.executed_edges - edges_before;
  frame.timings->push_back(timing);
}

void Kernels::add_remarks(std::vector<std::string>& remarks) const {
  for (const auto& kernel : kernels_) kernel->add_remarks(remarks);
}

}  // namespace topos::detail::cpu
