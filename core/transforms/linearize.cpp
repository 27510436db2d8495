#include "core/transforms/linearize.hpp"

namespace topos::detail {
namespace {

/// The known outputs, and the second stage closed over its residuals.
Linearization::At run_first_stage(const Stages& stages, TensorSpan arguments, const Flags& reads,
                                  const Flags& writes) {
  Tensors outputs = as_one_operation_of_many([&] { return evaluate(stages.known, arguments); });
  ClosedProgram rest = stages.rest(arguments, std::span(outputs).subspan(stages.known_outputs()));
  outputs.resize(stages.known_outputs());
  return {std::move(outputs), {std::move(rest), reads, writes}};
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
  std::vector<Form> forms = argument_forms(*flat.program);
  const std::size_t count = forms.size();
  for (std::size_t i = 0; i < count; ++i) {
    reads_.push_back(vary[i] && is_floating(forms[i].dtype));
    if (reads_.back()) forms.push_back(forms[i]);
  }

  const ClosedProgram both = trace_program(forms, [&](const Tensors& variables) {
    const TensorSpan all(variables);
    const Duals y = push_forward(flat, all.first(count), among_zeros(all.subspan(count), reads_));
    writes_ = presence(y.tangents);
    return chain(y.primals, present_values(y.tangents));
  });
  Flags is_tangent(count, false);
  is_tangent.resize(forms.size(), true);
  // A custom rule may give a tangent that depends on no other. It is the second stage's too.
  Flags is_late(writes_.size(), false);
  is_late.resize(both.program->outputs.size(), true);
  stages_ = partially_evaluate(both, is_tangent, is_late);
}

Linearization::At Linearization::at(std::span<const Tensor> arguments) const {
  return run_first_stage(stages_, arguments, reads_, writes_);
}

LinearMap as_linear_map(const ClosedProgram& closed, std::span<const Tensor> arguments) {
  Flags reads;
  for (const Tensor& argument : arguments) reads.push_back(is_floating(argument.dtype()));
  const Stages stages = partially_evaluate(without_calls(closed), reads);
  return run_first_stage(stages, unflagged(arguments, reads), reads, stages.unknown_outputs)
      .derivative;
}

}  // namespace topos::detail
