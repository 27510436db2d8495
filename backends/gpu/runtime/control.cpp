// A body's kernels find their carries and rows through the table, so a step of a scan is one small
// launch that rewrites those slots, and one replay of the body's graph.

#include "backends/gpu/runtime/frame.hpp"
#include "core/plan/sequence.hpp"

namespace topos::detail::gpu {

class Frame::DeviceSequencer final : public Sequencer {
 public:
  DeviceSequencer(Frame& frame, Submission& submission, const Control& control)
      : frame_(frame), submission_(submission), control_(control) {}

 private:
  std::byte* address(ValueId value) override { return frame_.address(control_.places.at(value)); }

  void run_body(std::size_t number, std::span<std::byte* const> places) override {
    const BodyCommands& body = frame_.schedule_.bodies[control_.bodies[number]];
    placed_.assign(places.begin(), places.end());
    for (const auto& [place, bytes, room] : control_.staged_inputs) {
      placed_[place] = frame_.address(room);
      copy(placed_[place], places[place], bytes);
    }
    for (const StagedRow& row : control_.staged_outputs)
      placed_[row.place] = frame_.address(row.room);
    for (std::int64_t i = 0; i < std::ssize(placed_); ++i)
      frame_.set_address(body.first_slot + i, placed_[i]);
    const Plan& plan = *control_.step.bodies[number].plan;
    frame_.run(submission_, plan, body.commands, body.step_ends, 0, plan.steps.size());
    ++frame_.body_runs_[control_.bodies[number]];
    for (const StagedRow& row : control_.staged_outputs)
      copy(places[row.place], placed_[row.place], row.bytes);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    submission_.stream().copy(to, from, bytes);
  }

  void clear(std::byte* to, std::size_t bytes) override { submission_.stream().fill(to, 0, bytes); }

  bool read(const std::byte* from, std::span<std::byte> into) override {
    std::uint64_t fault = kernels::kNoFault;
    submission_.stream().download(into.data(), from, into.size());
    if (frame_.fault_ != nullptr)
      submission_.stream().download(&fault, frame_.fault_, sizeof(fault));
    submission_.wait();
    ++frame_.context_.read_backs;
    return fault == kernels::kNoFault;
  }

  Frame& frame_;
  Submission& submission_;
  const Control& control_;
  std::vector<std::byte*> placed_;
};

void Frame::run(Submission& submission, const Control& control) {
  DeviceSequencer(*this, submission, control).run(control.step, address(control.workspace));
}

}  // namespace topos::detail::gpu
