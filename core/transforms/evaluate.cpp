#include <iterator>
#include <ranges>

#include "core/transforms/derivations.hpp"

namespace topos::detail {

ClosedProgram trace_program(std::span<const Form> forms,
                            FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> body) {
  Trace trace;
  const auto variable = [&](const Form& form) { return trace.add_argument(form); };
  return prune(trace.finish(body(map_to_vector(forms, variable))));
}

ClosedProgram without_calls(const ClosedProgram& closed) {
  return prune({made_by("without_calls", inline_calls(*closed.program)), closed.constants});
}

PerValue<Tensor> bound_parameters(const ClosedProgram& closed, std::span<const Tensor> arguments) {
  const Program& program = *closed.program;
  PerValue<Tensor> values(program.forms.size());
  set_items(values, std::span(program.parameters).first(program.constants), closed.constants);
  set_items(values, arguments_of(program), arguments);
  return values;
}

void record_again(const Equation& equation, PerValue<Tensor>& values) {
  std::vector<Tensor> results =
      bind_all(*equation.primitive, equation.attributes, items_of(values, equation.operands));
  for (std::size_t i = 0; i < results.size(); ++i)
    values[equation.results[i]] = std::move(results[i]);
}

// A chain of equations may be of any length, so this keeps a stack of its own.
void make_on_demand(ValueId value, FunctionRef<const Equation*(ValueId)> pending,
                    FunctionRef<void(const Equation&)> make) {
  for (std::vector waiting{value}; !waiting.empty();) {
    const Equation* equation = pending(waiting.back());
    if (equation == nullptr) {
      waiting.pop_back();
      continue;
    }
    const std::size_t before = waiting.size();
    std::ranges::copy_if(std::views::reverse(equation->operands), std::back_inserter(waiting),
                         pending);
    if (waiting.size() == before) make(*equation);
  }
}

std::vector<Tensor> evaluate(const ClosedProgram& closed, std::span<const Tensor> arguments) {
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  for (const Equation& equation : closed.program->equations) record_again(equation, values);
  return items_of(values, closed.program->outputs);
}

}  // namespace topos::detail
