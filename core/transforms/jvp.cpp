#include <algorithm>

#include "core/transforms/derivations.hpp"

namespace topos::detail {

Duals push_forward(const ClosedProgram& closed, std::span<const Tensor> arguments,
                   Tangents tangents) {
  const Program& program = *closed.program;
  const auto can_vary = [&](ValueId value) {
    const Form& form = program.forms[value];
    return is_floating(form.dtype) && form.shape.elements() > 0;
  };
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  PerValue<Tangent> slopes(program.forms.size());
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const ValueId argument = arguments_of(program)[i];
    if (can_vary(argument)) slopes[argument] = tangents[i];
  }

  for (const Equation& equation : program.equations) {
    record_again(equation, values);
    const std::vector<Tangent> dx = items_of(slopes, equation.operands);
    if (std::ranges::all_of(dx, &Tangent::is_zero) || !can_vary(equation.results[0])) continue;
    const std::vector<Tensor> x = items_of(values, equation.operands);
    const Evaluated at{{*equation.primitive, equation.attributes}, x, values[equation.results[0]]};
    slopes[equation.results[0]] = equation.primitive->jvp.rule(at, dx);
  }
  return {items_of(values, program.outputs), items_of(slopes, program.outputs)};
}

}  // namespace topos::detail
