#include <algorithm>

#include "core/program/program.hpp"

namespace topos::detail {

bool has_effect(const Equation& equation) {
  if (const auto* callee = std::get_if<Callee>(&equation.attributes)) {
    return std::ranges::any_of(callee->program->equations, has_effect);
  }
  return equation.family() == Family::require;
}

ClosedProgram prune(const ClosedProgram& closed) {
  const Program& program = *closed.program;
  Program pruned{.forms = program.forms, .outputs = program.outputs};
  PerValue<bool> live(program.forms.size());
  for (const ValueId output : program.outputs) live[output] = true;

  for (auto equation = program.equations.rbegin(); equation != program.equations.rend();
       ++equation) {
    const bool read =
        std::ranges::any_of(equation->results, [&](ValueId v) -> bool { return live[v]; });
    if (!read && !has_effect(*equation)) continue;
    for (const ValueId operand : equation->operands) live[operand] = true;
    pruned.equations.push_back(*equation);
  }
  std::ranges::reverse(pruned.equations);

  std::vector<Tensor> constants;
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    if (i < program.constants) {
      if (!live[program.parameters[i]]) continue;
      constants.push_back(closed.constants[i]);
    }
    pruned.parameters.push_back(program.parameters[i]);
  }
  pruned.constants = constants.size();
  return {std::make_shared<const Program>(std::move(pruned)), std::move(constants)};
}

}  // namespace topos::detail
