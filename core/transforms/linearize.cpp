#include "core/transforms/linearize.hpp"

#include <algorithm>

namespace topos::detail {
namespace {

struct FirstStage {
  std::vector<Tensor> outputs;
  /// The second stage, closed over its residuals.
  ClosedProgram rest;
};

FirstStage run_first_stage(const Stages& stages, std::span<const Tensor> arguments) {
  std::vector<Tensor> outputs =
      as_one_operation_of_many([&] { return evaluate(stages.known, arguments); });
  ClosedProgram rest = stages.rest(arguments, std::span(outputs).subspan(stages.known_outputs()));
  outputs.resize(stages.known_outputs());
  return {std::move(outputs), std::move(rest)};
}

}  // namespace

std::vector<Tangent> LinearMap::forward(std::span<const Tensor> inputs) const {
  return among_zeros<Tensor>(evaluate(closed, flagged(inputs, reads)), writes);
}

std::vector<Tangent> LinearMap::backward(Tangents outputs) const {
  return among_zeros<Tangent>(pull_back(closed, flagged(outputs, writes)), reads);
}

Linearization::Linearization(const ClosedProgram& closed, const Flags& vary) {
  const ClosedProgram flat = without_calls(closed);
  std::vector<Form> forms = items_of(flat.program->forms, arguments_of(*flat.program));
  const std::size_t count = forms.size();
  for (std::size_t i = 0; i < count; ++i) {
    reads_.push_back(vary[i] && is_floating(forms[i].dtype));
    if (reads_.back()) forms.push_back(forms[i]);
  }

  const ClosedProgram both = trace_program(forms, [&](const std::vector<Tensor>& variables) {
    const std::span<const Tensor> all(variables);
    auto [outputs, tangents] =
        push_forward(flat, all.first(count), among_zeros(all.subspan(count), reads_));
    for (const Tangent& tangent : tangents) {
      writes_.push_back(!tangent.is_zero());
      if (writes_.back()) outputs.push_back(tangent.value());
    }
    return outputs;
  });
  Flags is_tangent(count, false);
  is_tangent.resize(forms.size(), true);
  // A custom rule may give a tangent that depends on no other. It is the second stage's too.
  Flags is_late(writes_.size(), false);
  is_late.resize(both.program->outputs.size(), true);
  stages_ = partially_evaluate(both, is_tangent, is_late);
}

Linearization::At Linearization::at(std::span<const Tensor> arguments) const {
  FirstStage first = run_first_stage(stages_, arguments);
  return {std::move(first.outputs), {std::move(first.rest), reads_, writes_}};
}

LinearMap as_linear_map(const ClosedProgram& closed, std::span<const Tensor> arguments) {
  Flags reads;
  for (const Tensor& argument : arguments) reads.push_back(is_floating(argument.dtype()));
  const Stages stages = partially_evaluate(without_calls(closed), reads);
  const Flags fixed = map_to_vector(reads, std::logical_not());
  return {run_first_stage(stages, flagged(arguments, fixed)).rest, reads, stages.unknown_outputs};
}

}  // namespace topos::detail
