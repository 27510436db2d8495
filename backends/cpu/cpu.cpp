// The tuned CPU backend: a plan's steps as prepared kernels, run in order.

#include "backends/cpu/cpu.hpp"

#include <fstream>

#include "backends/cpu/band.hpp"
#include "backends/cpu/kernel.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/runtime/donation.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::cpu {
namespace {

std::optional<std::string> refusal(const Candidate& candidate) {
  if (const auto* product = std::get_if<WindowProduct>(&candidate.structure)) {
    if (product->right && product->right->fill) return "its right factor is padded";
    if (product->left && product->left->fill) return Bands::refusal(product->left->patches);
  } else if (const auto* pool = std::get_if<ReduceWindow>(&candidate.structure)) {
    // A strip reads the band once for each tap.
    constexpr std::int64_t kMostTaps = 64;
    if (pool->taps > kMostTaps) return "its windows are long enough to fold one by one";
    return Bands::refusal(pool->windows.patches);
  }
  return std::nullopt;
}

class Kernels final : public Executable {
 public:
  Kernels(const ClosedProgram& closed, DeviceId device, HostBackend::Work& work)
      : plan_(make_plan(closed.program, Repertoire{refusal})),
        device_(device),
        target_(chosen_target()),
        constants_(host_constants(closed)),
        work_(work) {
    const Frame constants{plan_, constants_, {}, {}, nullptr, work_};
    const Context context{plan_, closed.constants, constants, target_};
    for (const Step& step : plan_.steps) {
      kernels_.push_back(
          std::visit([&](const auto& kind) { return make_kernel(kind, context); }, step.work));
    }
  }

  std::vector<BufferRef> run(std::span<const Argument> arguments) override {
    std::vector<BufferRef> outputs = donated_outputs(plan_, arguments);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) continue;
      outputs[i] = std::make_shared<HostBuffer>(plan_.form(plan_.program->outputs[i]).bytes());
    }
    HostBuffer arena(plan_.arena_bytes);
    const Frame frame{plan_, constants_, arguments, outputs, arena.data(), work_};
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const std::optional<ValueId> result = plan_.steps[i].result;
      // A result lies in the arena or in an output, and nothing else holds either yet.
      kernels_[i]->run(frame, result ? const_cast<std::byte*>(frame.address(*result)) : nullptr);
    }
    work_.launches += std::ssize(kernels_);
    return outputs;
  }

  PlanSummary summary() const override {
    std::vector<std::string> remarks;
    remarks.reserve(kernels_.size());
    for (const auto& kernel : kernels_)
      remarks.push_back(fmt::format("{}: {}", name_of(target_), kernel->remark()));
    return summarise(plan_, device_, remarks);
  }

 private:
  Plan plan_;
  DeviceId device_;
  Target target_;
  std::vector<Argument> constants_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  HostBackend::Work& work_;
};

class Cpu final : public HostBackend {
 public:
  explicit Cpu(DeviceId device) : device_(device) {}

  std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics) override {
    return std::make_unique<Kernels>(closed, device_, work_);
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

const Argument& parameter(const Frame& frame, const Location& place) {
  return (place.kind == Location::Kind::constant ? frame.constants : frame.arguments)[place.index];
}

}  // namespace

const std::byte* Frame::address(ValueId value) const {
  const Location& place = plan.locations[value];
  if (place.kind == Location::Kind::arena) return arena + place.index;
  if (place.kind == Location::Kind::output) return host_data(*outputs[place.index]);
  return host_data(*std::get<BufferRef>(parameter(*this, place)));
}

const Pattern& Frame::pattern(ValueId value) const {
  return *std::get<PatternRef>(parameter(*this, plan.locations[value]));
}

std::vector<DeviceInfo> list(DeviceKind kind) {
  const int threads = available_threads();
  return {
      {DeviceId(kind), true, processor_name(),
       fmt::format("{}, {} thread{}", name_of(chosen_target()), threads, threads == 1 ? "" : "s")}};
}

std::unique_ptr<Backend> open(DeviceId device) { return std::make_unique<Cpu>(device); }

}  // namespace topos::detail::cpu
