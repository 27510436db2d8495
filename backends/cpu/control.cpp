// Runs the steps of bodies, as their scans and branches say.

#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "core/plan/sequence.hpp"

namespace topos::detail::cpu {
namespace {

/// A body's kernels, and its constants among those of the enclosing plan.
struct PreparedBody {
  std::vector<Parameter> constants;
  Kernels kernels;
};

PreparedBody prepare(const Body& body, const Context& outer) {
  std::vector<Tensor> tensors;
  std::vector<Parameter> constants;
  for (const ValueId value : body.constants) {
    tensors.push_back(outer.constants[outer.plan.locations[value].index]);
    constants.push_back(outer.constants_frame.parameter(value));
  }
  const Frame frame{*body.plan, constants, {}, {}, nullptr, outer.constants_frame.work};
  Kernels kernels({*body.plan, tensors, frame, outer.target});
  return {std::move(constants), std::move(kernels)};
}

class HostSequencer final : public Sequencer {
 public:
  HostSequencer(const ControlStep& step, std::span<const PreparedBody> bodies, const Frame& frame)
      : step_(step), bodies_(bodies), frame_(frame) {}

 private:
  std::byte* address(ValueId value) override { return frame_.target(value); }

  void run_body(std::size_t number, std::span<std::byte* const> places) override {
    const Body& body = step_.bodies[number];
    const std::size_t outputs = body.plan->program->outputs.size();
    arguments_.clear();
    for (const ValueId value : body.captures) arguments_.push_back(frame_.parameter(value));
    for (const std::byte* place : places.first(places.size() - outputs))
      arguments_.emplace_back(place);
    bodies_[number].kernels.run({*body.plan, bodies_[number].constants, arguments_,
                                 places.last(outputs), frame_.arena + step_.workspace, frame_.work,
                                 frame_.timings});
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  void clear(std::byte* to, std::size_t bytes) override { std::memset(to, 0, bytes); }

  bool read(const std::byte* from, std::span<std::byte> into) override {
    std::memcpy(into.data(), from, into.size());
    return true;
  }

  const ControlStep& step_;
  std::span<const PreparedBody> bodies_;
  const Frame& frame_;
  std::vector<Parameter> arguments_;
};

class ControlKernel final : public Kernel {
 public:
  ControlKernel(const ControlStep& step, const Context& context) : step_(step) {
    for (const Body& body : step.bodies) bodies_.push_back(prepare(body, context));
  }

  void run(const Frame& frame, std::byte* /*no result*/) const override {
    HostSequencer(step_, bodies_, frame).run(step_, frame.arena + step_.workspace);
  }

  std::string remark() const override { return "the steps below"; }

  void add_remarks(std::vector<std::string>& remarks) const override {
    for (const PreparedBody& body : bodies_) body.kernels.add_remarks(remarks);
    remarks.push_back(remark());
  }

 private:
  const ControlStep& step_;
  std::vector<PreparedBody> bodies_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ControlStep& step, const Context& context) {
  return std::make_unique<ControlKernel>(step, context);
}

}  // namespace topos::detail::cpu
