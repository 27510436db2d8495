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
  std::vector<Parameter> parameters;
  parameters.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    const auto* buffer = std::get_if<BufferRef>(&argument);
    parameters.push_back(buffer != nullptr ? Parameter(host_data(**buffer))
                                           : Parameter(std::get<PatternRef>(argument).get()));
  }
  return parameters;
}

/// The number of steps up to the last whose working memory `limit_memory` may refuse.
std::size_t count_allocating_steps(const Plan& plan) {
  const auto allocates = [](const Step& step) {
    return !std::holds_alternative<MapStep>(step.work);
  };
  return plan.steps.rend() - std::find_if(plan.steps.rbegin(), plan.steps.rend(), allocates);
}

/// The memory of one call's intermediate values. Many small plans have none, and allocate nothing.
class Arena {
 public:
  explicit Arena(std::size_t bytes) {
    if (bytes > 0) buffer_.emplace(bytes);
  }

  std::byte* data() { return buffer_ ? buffer_->data() : slack_.data(); }

 private:
  std::optional<HostBuffer> buffer_;
  alignas(std::max_align_t) std::array<std::byte, HostBuffer::kSlack> slack_{};
};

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
    Arena arena(plan_.arena_bytes);
    const std::vector<Parameter> parameters = parameters_of(arguments);
    const Frame frame{plan_, constants_, parameters, targets, arena.data(), work_};
    const auto run_steps = [&](Timeline* timeline) {
      kernels_.run(frame, timeline, 0, lent.first_step);
      donation.is_spent = lent.first_step < plan_.steps.size();
      kernels_.run(frame, timeline, lent.first_step, plan_.steps.size());
    };
    if (Profiler* const profiler = Profiler::active()) {
      Timeline timeline{*profiler};
      run_steps(&timeline);
      profiler->record(device_, plan_, [this] { return remarks(); }, timeline.timings);
    } else {
      run_steps(nullptr);
    }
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
