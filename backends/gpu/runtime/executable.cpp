#include "backends/gpu/runtime/executable.hpp"

#include <algorithm>

#include "core/runtime/donation.hpp"

namespace topos::detail::gpu {
namespace {

using Kind = Location::Kind;

DeviceBufferRef as_device_buffer(const BufferRef& buffer) {
  return std::static_pointer_cast<const DeviceBuffer>(buffer);
}

/// Adds `error` to `errors`, unless it is known to hold no fault or is there already.
void note_error(std::vector<ErrorWordRef>& errors, const ErrorWordRef& error) {
  if (error && !error->is_clear && std::ranges::find(errors, error) == errors.end()) {
    errors.push_back(error);
  }
}

}  // namespace

GpuExecutable::GpuExecutable(Context& context, Schedule schedule, std::span<const Tensor> constants)
    : context_(context),
      schedule_(std::move(schedule)),
      kernels_(context, schedule_),
      first_condition_(context.conditions.enrol(schedule_.conditions)) {
  for (const auto& [slot, location] : schedule_.values) {
    if (location.kind != Kind::constant) continue;
    constants_.push_back(
        {slot, as_device_buffer(buffer_on(constants[location.index], context.id))});
    note_error(constant_errors_, constants_.back().buffer->error);
  }
  for (const PatternBinding& binding : schedule_.patterns) {
    if (binding.location.kind != Kind::constant) continue;
    bind_pattern(binding, pattern_of(constants[binding.location.index]), constants_);
  }
  for (const CountedProduct& product : schedule_.counted_products) {
    const auto [kind, index] = product.pattern;
    constant_entries_.push_back(kind == Kind::constant ? pattern_of(constants[index])->entries()
                                                       : 0);
  }
  Submission submission(context.streams);
  for (const auto& [slot, bytes] : std::exchange(schedule_.data, {})) {
    constants_.push_back({slot, submission.upload(*bytes)});
  }
}

std::vector<BufferRef> GpuExecutable::run(std::span<const Argument> arguments) {
  Donation nothing;
  return run_donating(arguments, nothing);
}

std::vector<BufferRef> GpuExecutable::run_donating(std::span<const Argument> arguments,
                                                   Donation& donation) {
  LentOutputs lent(schedule_.plan, arguments, donation);
  std::vector<BufferRef> outputs = std::move(lent.buffers);
  const std::vector<Bound> inputs = bind_arguments(arguments);
  const std::vector<ErrorWordRef> inherited = inherited_errors(arguments);
  std::optional<Submission> turn(std::in_place, context_.streams);
  Submission& submission = *turn;
  Frame& frame = frame_for(submission);
  for (const auto& [slot, buffer] : inputs) frame.set_address(slot, submission.use(*buffer));

  const ErrorWordRef error = error_word_for(submission, inherited);
  const bool is_new_word = error && (inherited.empty() || error != inherited.front());
  if (!schedule_.conditions.empty()) frame.set_address(kErrorWordSlot, error->word->data());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] && on_device(outputs[i]).belongs_to(submission.number())) continue;
    outputs[i] =
        submission.allocate(schedule_.plan.form(schedule_.plan.program->outputs[i]).bytes());
  }
  for (const auto& [slot, location] : schedule_.values) {
    if (location.kind != Kind::output) continue;
    frame.set_address(slot, on_device(outputs[location.index]).data());
  }
  // It goes back to the pool on return, where only later work of this stream can take it.
  const DeviceBufferRef scratch = submission.allocate(schedule_.scratch_bytes);
  frame.set_address(kScratchSlot, scratch->data());
  const bool reads_fault = error && !schedule_.bodies.empty();
  frame.begin_call(submission, reads_fault ? submission.use(*error->word) : nullptr);
  // The caller's state outlives a failed check, since no step up to the last one overwrites it.
  const auto is_at_stake = [&](std::size_t argument) {
    return on_device(std::get<BufferRef>(arguments[argument])).error != error;
  };
  const bool checks_first = error && (donation.is_final || outputs.empty() ||
                                      std::ranges::any_of(donation.replaceable, is_at_stake));
  const std::size_t checked = checks_first ? schedule_.plan.checked_steps : 0;
  frame.run_steps(submission, 0, checked);
  if (checks_first) {
    for (const ErrorWordRef& earlier : inherited) context_.unread.remove(*earlier);
    context_.wait_and_check(submission, error.get());
  }
  donation.is_spent = lent.first_step < schedule_.plan.steps.size();
  frame.run_steps(submission, checked, schedule_.plan.steps.size());
  frame.end_call(submission);
  count_edges(frame, arguments);
  // Only now, since a lent buffer is still the argument's if a check has failed.
  for (const BufferRef& output : outputs)
    const_cast<DeviceBuffer&>(on_device(output)).error = error;

  turn.reset();
  if (is_new_word && !checks_first) {
    context_.unread.add(*error);
    for (const ErrorWordRef& earlier : inherited) context_.unread.remove(*earlier);
  }
  return outputs;
}

void GpuExecutable::count_edges(const Frame& frame, std::span<const Argument> arguments) {
  for (std::size_t i = 0; i < constant_entries_.size(); ++i) {
    const auto& [pattern, records, body] = schedule_.counted_products[i];
    const std::int64_t entries = pattern.kind == Kind::argument
                                     ? std::get<PatternRef>(arguments[pattern.index])->entries()
                                     : constant_entries_[i];
    context_.product_edges += entries * records * (body ? frame.runs_of(*body) : 1);
  }
}

PlanSummary GpuExecutable::summary() const {
  return summarise(schedule_.plan, context_.id, schedule_.remarks);
}

void GpuExecutable::bind_pattern(const PatternBinding& binding, const PatternRef& pattern,
                                 std::vector<Bound>& bound) {
  std::int64_t slot = binding.first_slot;
  for (const DeviceBufferRef& array :
       device_pattern(context_, pattern, binding.side, kernels_.search_lines)) {
    if (array) bound.push_back({slot, array});
    ++slot;
  }
}

std::vector<GpuExecutable::Bound> GpuExecutable::bind_arguments(
    std::span<const Argument> arguments) {
  std::vector<Bound> bound;
  for (const auto& [slot, location] : schedule_.values) {
    if (location.kind != Kind::argument) continue;
    bound.push_back({slot, as_device_buffer(std::get<BufferRef>(arguments[location.index]))});
  }
  for (const PatternBinding& binding : schedule_.patterns) {
    if (binding.location.kind != Kind::argument) continue;
    bind_pattern(binding, std::get<PatternRef>(arguments[binding.location.index]), bound);
  }
  return bound;
}

Frame& GpuExecutable::frame_for(Submission& submission) {
  std::unique_ptr<Frame>& known = frames_[submission.number()];
  if (known) return *known;
  auto frame = std::make_unique<Frame>(context_, schedule_, kernels_, submission);
  frame->set_address(kEdgesSlot, context_.chain_edges.data());
  frame->set_number(kFirstConditionSlot, static_cast<std::int64_t>(first_condition_));
  for (const auto& [slot, buffer] : constants_) frame->set_address(slot, submission.use(*buffer));
  known = std::move(frame);
  return *known;
}

std::vector<ErrorWordRef> GpuExecutable::inherited_errors(
    std::span<const Argument> arguments) const {
  std::vector<ErrorWordRef> inherited;
  for (const ErrorWordRef& error : constant_errors_) note_error(inherited, error);
  for (const Argument& argument : arguments) {
    if (const auto* buffer = std::get_if<BufferRef>(&argument)) {
      note_error(inherited, on_device(*buffer).error);
    }
  }
  return inherited;
}

ErrorWordRef GpuExecutable::error_word_for(Submission& submission,
                                           std::span<const ErrorWordRef> inherited) {
  if (schedule_.conditions.empty() && inherited.size() <= 1) {
    return inherited.empty() ? nullptr : inherited.front();
  }
  const auto pass_on = [&](const DeviceBuffer& to, const DeviceBuffer& from) {
    const kernels::FaultInheritance words{to.data<kernels::Fault>(),
                                          submission.use<kernels::Fault>(from)};
    submission.stream().launch(kernels_.inherit_fault, {}, words);
  };
  context_.unread.merge_abandoned(submission.number(), pass_on);
  const DeviceBufferRef word = submission.allocate(sizeof(kernels::Fault));
  submission.stream().fill(word->data(), static_cast<std::uint8_t>(kernels::kNoFault),
                           word->bytes());
  for (const ErrorWordRef& error : inherited) pass_on(*word, *error->word);
  return std::make_shared<const ErrorWord>(word, context_.unread);
}

}  // namespace topos::detail::gpu
