// The tuned CPU backend: a plan's steps as prepared kernels, run in order.

#include "backends/cpu/cpu.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "backends/cpu/band.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/slack.hpp"
#include "core/runtime/donation.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/limits.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::cpu {
namespace {

std::optional<std::string> refusal(const Candidate& candidate) {
  using Refusal = std::optional<std::string>;
  // A strip reads the band once for each tap.
  constexpr std::int64_t kMostTaps = 64;
  return refusal_of(
      candidate, [](const HasKernel auto&) {},
      Overloaded{
          [](const WindowProduct& product) -> Refusal {
            if (product.right && product.right->fill) return "its right factor is padded";
            if (product.left && product.left->fill) return Bands::refusal(product.left->patches);
            return {};
          },
          [](const ReduceWindow& pool) -> Refusal {
            if (pool.taps > kMostTaps) return "its windows are long enough to reduce one by one";
            return Bands::refusal(pool.windows.patches);
          },
          [](const SparseChain& chain) -> Refusal {
            if (chain.step.layers.size() > 1 || chain.step.side != SparseSide::left) return {};
            return "one layer does not repay copying its records in and out of tiles";
          },
      });
}

std::vector<Parameter> parameters_of(std::span<const Argument> arguments) {
  return map_to_vector(arguments, [](const Argument& argument) -> Parameter {
    if (const auto* buffer = std::get_if<BufferRef>(&argument)) return host_data(**buffer);
    return std::get<PatternRef>(argument).get();
  });
}

/// The number of steps up to the last whose working memory `limit_memory` may refuse.
std::size_t count_allocating_steps(const Plan& plan) {
  const auto allocates = [](const Step& step) {
    return !std::holds_alternative<MapStep>(step.work);
  };
  return plan.steps.rend() - std::find_if(plan.steps.rbegin(), plan.steps.rend(), allocates);
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const ClosedProgram& closed, DeviceId device, HostBackend::Work& work)
      : plan_(make_plan(closed.program, Repertoire{refusal})),
        device_(device),
        target_(chosen_target()),
        slack_(*plan_.program),
        held_(slack_.for_constants(host_constants(closed))),
        constants_(parameters_of(held_)),
        work_(work),
        kernels_({plan_, closed.constants, {plan_, constants_, {}, {}, nullptr, work_}, target_}) {}

  std::vector<BufferRef> run(std::span<const Argument> arguments) override {
    Donation nothing;
    return run_donating(arguments, nothing);
  }

  std::vector<BufferRef> run_donating(std::span<const Argument> arguments,
                                      Donation& donation) override {
    if (const auto copies = slack_.for_arguments(arguments)) return run_donating(*copies, donation);
    const bool is_capped = host_memory_limit() != kAnyBytes;
    LentOutputs lent(plan_, arguments, donation, is_capped ? count_allocating_steps(plan_) : 0);
    std::vector<BufferRef> outputs = std::move(lent.buffers);
    std::vector<std::byte*> targets(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i])
        outputs[i] = std::make_shared<HostBuffer>(plan_.form(plan_.program->outputs[i]).bytes());
      // Nothing else holds an output yet.
      targets[i] = const_cast<std::byte*>(host_data(*outputs[i]));
    }
    // Many small plans have no intermediate values, and allocate nothing for them.
    alignas(std::max_align_t) std::array<std::byte, HostBuffer::kSlack> only_slack{};
    std::optional<HostBuffer> room;
    std::byte* arena =
        plan_.arena_bytes > 0 ? room.emplace(plan_.arena_bytes).data() : only_slack.data();
    const std::vector<Parameter> parameters = parameters_of(arguments);
    Profiler* const profiler = Profiler::active();
    std::vector<StepTiming> timings;
    Frame frame{plan_, constants_, parameters, targets, arena, work_};
    if (profiler != nullptr) frame.timings = &timings;
    kernels_.run(frame, 0, lent.first_step);
    donation.is_spent = lent.first_step < plan_.steps.size();
    kernels_.run(frame, lent.first_step, plan_.steps.size());
    if (profiler != nullptr)
      profiler->record(device_, plan_, [this] { return remarks(); }, timings);
    return outputs;
  }

  PlanSummary summary() const override { return summarise(plan_, device_, remarks()); }

 private:
  std::vector<std::string> remarks() const {
    std::vector<std::string> all;
    kernels_.add_remarks(all);
    for (std::string& remark : all) remark = fmt::format("{}: {}", name_of(target_), remark);
    return all;
  }

  Plan plan_;
  DeviceId device_;
  Target target_;
  Slack slack_;
  std::vector<Argument> held_;
  std::vector<Parameter> constants_;
  HostBackend::Work& work_;
  Kernels kernels_;
};

class Cpu final : public HostBackend {
 public:
  explicit Cpu(DeviceId device) : device_(device) {}

  std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics) override {
    // Planning fills in statics, for which a child of fork would wait for ever.
    const ForkDelay delay;
    return std::make_unique<CpuExecutable>(closed, device_, work_);
  }

 private:
  DeviceId device_;
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "the host's processor";
}

}  // namespace

std::vector<DeviceInfo> list(DeviceKind kind) {
  const int threads = host_threads();
  return {
      {DeviceId(kind), true, processor_name(),
       fmt::format("{}, {} thread{}", name_of(chosen_target()), threads, threads == 1 ? "" : "s")}};
}

std::unique_ptr<Backend> open(DeviceId device) { return std::make_unique<Cpu>(device); }

}  // namespace topos::detail::cpu
