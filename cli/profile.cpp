#include "cli/profile.hpp"

#include <algorithm>
#include <limits>

#include "cli/median.hpp"
#include "cli/timed_model.hpp"
#include "topos/error.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

/// One step's figures, each with a sample for every call.
struct Samples {
  std::vector<double> runs, seconds, operations;
};

/// By plan, and then by step.
using AllSamples = std::vector<std::vector<Samples>>;

void add_call(AllSamples& all, const std::vector<detail::ProfiledPlan>& plans,
              const std::vector<detail::StepRun>& runs, std::size_t call) {
  all.resize(plans.size());
  for (std::size_t plan = 0; plan < plans.size(); ++plan) {
    all[plan].resize(plans[plan].steps.size());
    for (Samples& step : all[plan]) {
      for (auto* figure : {&step.runs, &step.seconds, &step.operations}) figure->resize(call + 1);
    }
  }
  for (const detail::StepRun& run : runs) {
    Samples& step = all[run.plan][run.step];
    step.runs[call] += 1;
    step.seconds[call] += run.end - run.start;
    step.operations[call] += run.operations;
  }
}

void add_step(Profile::Device& device, int plan, const detail::ListedStep& listed,
              const Samples& samples) {
  Profile::Step step{plan, listed, median(samples.runs), median(samples.seconds)};
  step.bytes = step.runs * static_cast<double>(listed.cost.bytes);
  step.best_seconds = std::ranges::min(samples.seconds);
  step.operations = median(samples.operations);
  const Ceilings& ceilings = device.ceilings;
  const double moving = step.bytes / ceilings.bytes;
  const double computing =
      step.operations / (listed.cost.is_wide ? ceilings.f64_operations : ceilings.f32_operations);
  step.bound = computing > moving ? Bound::arithmetic : Bound::bandwidth;
  step.least_seconds = std::max(moving, computing);
  if (!listed.is_in_a_body) device.seconds += step.seconds;
  device.least_seconds += step.least_seconds;
  device.steps.push_back(std::move(step));
}

bool is_cpu(DeviceId device) { return device.kind() == DeviceKind::cpu; }

}  // namespace

std::optional<Ceilings> ceilings_of(DeviceId device) {
  const Progress progress("measuring " + to_string(device));
  return detail::measure_ceilings(device);
}

Profile begin_profile(const Job& job) {
  Profile profile;
  if (this_rank() != 0) return profile;
  // The host's devices divide its threads.
  const auto on_host = static_cast<double>(std::ranges::count_if(job.own_devices(), is_cpu));
  for (const DeviceId device : job.own_devices()) {
    const std::optional<Ceilings> ceilings = ceilings_of(device);
    if (!ceilings)
      throw InputError("--profile: " + to_string(device) + " has no plan, and so no steps to time");
    const auto [f32, f64, bytes] = *ceilings;
    const double parts = is_cpu(device) ? on_host : 1;
    profile.devices.push_back({device, {f32 / parts, f64 / parts, bytes / parts}});
  }
  return profile;
}

void time_steps(TimedModel& timed, std::int64_t calls, Profile& profile) {
  detail::Profiler profiler;
  timed.call();  // It makes the events, and lists the steps.
  std::vector<detail::StepRun> runs = profiler.take_runs();
  std::vector<detail::ProfiledPlan> plans;
  std::vector<double> call_seconds;
  AllSamples samples;
  for (std::int64_t call = 0; call < calls; ++call) {
    call_seconds.push_back(timed.call());
    runs = profiler.take_runs();
    plans = profiler.plans();
    add_call(samples, plans, runs, call);
  }
  profile.call_seconds = median(call_seconds);

  double origin = std::numeric_limits<double>::infinity();
  for (const detail::StepRun& run : runs) origin = std::min(origin, run.start);
  for (Profile::Device& device : profile.devices) {
    int number = 0;
    for (std::size_t plan = 0; plan < plans.size(); ++plan) {
      if (plans[plan].device != device.id) continue;
      ++number;
      const std::size_t first = device.steps.size();
      for (std::size_t step = 0; step < plans[plan].steps.size(); ++step)
        add_step(device, number, plans[plan].steps[step], samples[plan][step]);
      for (const detail::StepRun& run : runs) {
        if (run.plan == plan)
          device.spans.push_back({first + run.step, run.start - origin, run.end - origin});
      }
    }
  }
}

}  // namespace topos::cli
