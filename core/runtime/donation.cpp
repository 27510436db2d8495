#include "core/runtime/donation.hpp"

#include <algorithm>
#include <atomic>
#include <set>

#include "core/tensor/view.hpp"

namespace topos::detail {
namespace {

/// True if no other handle leads to the tensor's elements, though another tensor may share them.
bool is_last_way_in(const Tensor& tensor) {
  const auto* view = std::get_if<ViewRef>(&Handles::state(tensor).content);
  return Handles::is_only_handle(tensor) &&
         (view == nullptr || (view->use_count() == 1 && is_last_way_in((*view)->base)));
}

/// The positions among `states` of those that have the dtype and rank of a result. A result may be
/// assigned to a tensor of another shape, as when a cache grows or a selection shrinks.
std::vector<std::size_t> replaceable_among(const Program& program,
                                           std::span<const ValueId> states) {
  std::set<std::pair<DType, int>> kinds;
  for (const ValueId output : program.outputs) {
    const Form& form = program.forms[output];
    if (!form.is_pattern()) kinds.emplace(form.dtype, form.shape.rank());
  }
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < states.size(); ++i) {
    const Form& form = program.forms[states[i]];
    if (!form.is_pattern() && kinds.contains({form.dtype, form.shape.rank()}))
      positions.push_back(i);
  }
  return positions;
}

}  // namespace

std::vector<std::size_t> replaceable_arguments(const Program& program) {
  return replaceable_among(program, std::span(program.parameters).subspan(program.constants));
}

bool could_replace_capture(const Program& program) {
  const std::span constants = std::span(program.parameters).first(program.constants);
  return std::ranges::any_of(replaceable_among(program, constants), [&](std::size_t position) {
    const Form& captured = program.forms[constants[position]];
    // C++ numbers are scalars with no placement.
    return captured.shape.rank() > 0 || captured.placement;
  });
}

std::vector<Tensor> with_donation(const Call& call,
                                  FunctionRef<std::vector<Tensor>(Donation&)> run) {
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  // The handles stand in the order of the arguments.
  std::vector<std::size_t> positions;
  positions.reserve(call.donated.size());
  std::size_t next = 0;
  for (const Tensor* handle : call.donated) {
    while (!Handles::same(*handle, arguments[next])) ++next;
    positions.push_back(next++);
  }
  for (Tensor* handle : call.donated) *handle = {};

  Donation donation{.is_final = true};
  for (const std::size_t position : positions) {
    if (is_last_way_in(arguments[position])) donation.spare.push_back(position);
  }
  try {
    return run(donation);
  } catch (...) {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (!donation.is_spent || !std::ranges::binary_search(donation.spare, positions[i]))
        *call.donated[i] = arguments[positions[i]];
    }
    throw;
  }
}

bool is_held_only_by(const Tensor& tensor, const BufferRef& buffer) {
  const TensorState& state = Handles::state(base_of(tensor));
  const auto* data = std::get_if<Data>(&state.content);
  const auto holders = std::ranges::count(state.copies, buffer, &Data::buffer) +
                       (data != nullptr && data->buffer == buffer ? 1 : 0);
  return buffer.use_count() == holders + 1;
}

LentOutputs::LentOutputs(const Plan& plan, std::span<const Argument> arguments,
                         const Donation& donation, std::size_t earliest)
    : buffers(plan.program->outputs.size()), first_step(plan.steps.size()) {
  if (donation.spare.empty()) return;
  // Another thread may have read an argument just before letting go.
  std::atomic_thread_fence(std::memory_order_acquire);
  Flags is_free(arguments.size());
  for (const std::size_t argument : donation.spare) is_free[argument] = true;
  for (const auto& [argument, output, bytes, step] : plan.loans) {
    if (step < earliest || buffers[output] || !is_free[argument]) continue;
    const auto& buffer = std::get<BufferRef>(arguments[argument]);
    if (buffer->bytes() != bytes || buffer->origin() != Buffer::Origin::own) continue;
    buffers[output] = buffer;
    is_free[argument] = false;
    first_step = std::min(first_step, step);
  }
}

}  // namespace topos::detail
