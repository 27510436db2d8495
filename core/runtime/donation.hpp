#pragma once

#include <span>
#include <vector>

#include "core/plan/plan.hpp"
#include "core/runtime/backend.hpp"
#include "topos/jit.hpp"

namespace topos::detail {

/// The arguments of which a result could be the next state, as in `w = step(w, batch)`. The caller
/// may assign that result to one, and so let go of it without donating it.
std::vector<std::size_t> replaceable_arguments(const Program& program);

/// True if a result could be the next state of a captured tensor.
bool could_replace_capture(const Program& program);

/// Empties the handles that the caller gave up, and calls `run`. If that throws, they get their
/// tensors back, all but any that were overwritten.
std::vector<Tensor> with_donation(const Call& call,
                                  FunctionRef<std::vector<Tensor>(Donation&)> run);

/// True if nothing holds `buffer` but `tensor` and this one reference.
bool is_held_only_by(const Tensor& tensor, const BufferRef& buffer);

/// The outputs that take over spare arguments.
struct LentOutputs {
  /// No step before `earliest` overwrites an argument.
  LentOutputs(const Plan& plan, std::span<const Argument> arguments, const Donation& donation,
              std::size_t earliest = 0);

  /// For each output, its buffer or null.
  std::vector<BufferRef> buffers;
  /// The first step that writes one of them, or the number of steps.
  std::size_t first_step;
};

}  // namespace topos::detail
