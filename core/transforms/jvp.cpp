#include <algorithm>

#include "core/ops/support.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

namespace {

/// A tangent that came from a replicated operand alone is sharded as its value is, so that no
/// device goes on with all of it.
Tangent sharded_like(const Tensor& value, const Tangent& tangent) {
  const Form& form = form_of(value);
  if (tangent.is_zero() || !form.is_sharded() || Sharding::of(form).sharded_axes.empty())
    return tangent;
  return narrowed(tangent.value(), *form.placement);
}

}  // namespace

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
    const std::vector<Tangent> dx = items_of(slopes, equation.operands);
    if (std::ranges::all_of(dx, &Tangent::is_zero) ||
        std::ranges::none_of(equation.results, can_vary)) {
      record_again(equation, values);
      continue;
    }
    const std::vector<Tensor> x = items_of(values, equation.operands);
    if (const ConstructRules* rules = equation.primitive->construct) {
      const Duals y = rules->jvp.rule({{*equation.primitive, equation.attributes}, x}, dx);
      set_items(values, equation.results, y.primals);
      for (std::size_t i = 0; i < equation.results.size(); ++i) {
        if (can_vary(equation.results[i])) slopes[equation.results[i]] = y.tangents[i];
      }
      continue;
    }
    record_again(equation, values);
    const Evaluated at{{*equation.primitive, equation.attributes}, x, values[equation.results[0]]};
    slopes[equation.results[0]] = sharded_like(at.y, equation.primitive->jvp.rule(at, dx));
  }
  return {items_of(values, program.outputs), items_of(slopes, program.outputs)};
}

}  // namespace topos::detail
