#include "core/runtime/profiler.hpp"

#include <atomic>

#include "core/plan/plan.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

constinit std::atomic<Profiler*> active_profiler = nullptr;

}  // namespace

Profiler::Profiler() : start_(std::chrono::steady_clock::now()) { active_profiler = this; }

Profiler::~Profiler() { active_profiler = nullptr; }

Profiler* Profiler::active() { return active_profiler; }

double Profiler::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Profiler::record(DeviceId device, const Plan& plan,
                      FunctionRef<std::vector<std::string>()> remarks,
                      std::span<const StepTiming> timings) {
  const Lock lock(mutex_);
  if (!known_.contains(plan.program)) {
    Known known{plans_.size()};
    plans_.push_back({device, list_steps(plan, remarks())});
    const std::vector<ListedStep>& steps = plans_.back().steps;
    for (std::size_t i = 0; i < steps.size(); ++i) known.steps[steps[i].step] = i;
    known_.emplace(plan.program, std::move(known));
  }
  const Known& known = known_.at(plan.program);
  for (const auto& [step, start, end, edges] : timings) {
    const std::size_t place = known.steps.at(step);
    const double nominal = plans_[known.number].steps[place].cost.operations;
    runs_.push_back({known.number, place, start, end, edges ? 2.0 * *edges : nominal});
  }
}

std::vector<ProfiledPlan> Profiler::plans() const {
  const Lock lock(mutex_);
  return plans_;
}

std::vector<StepRun> Profiler::take_runs() {
  const Lock lock(mutex_);
  return std::exchange(runs_, {});
}

}  // namespace topos::detail
