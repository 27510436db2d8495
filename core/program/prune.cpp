#include <algorithm>

#include "core/program/program.hpp"

namespace topos::detail {

bool has_effect(const Equation& equation) {
  if (const auto* callee = std::get_if<Callee>(&equation.attributes)) {
    return std::ranges::any_of(callee->program->equations, has_effect);
  }
  return equation.family() == Family::require;
}

namespace {

/// Drops the dead equations, and gives the values that the rest need.
PerValue<bool> sweep(Program& program) {
  PerValue<bool> live(program.forms.size());
  for (const ValueId output : program.outputs) live[output] = true;
  std::vector<Equation> kept;
  for (auto equation = program.equations.rbegin(); equation != program.equations.rend();
       ++equation) {
    const bool read =
        std::ranges::any_of(equation->results, [&](ValueId v) -> bool { return live[v]; });
    if (!read && !has_effect(*equation)) continue;
    for (const ValueId operand : equation->operands) live[operand] = true;
    kept.push_back(std::move(*equation));
  }
  std::ranges::reverse(kept);
  program.equations = std::move(kept);
  return live;
}

}  // namespace

Program without_dead_equations(Program program) {
  sweep(program);
  return program;
}

ClosedProgram prune(const ClosedProgram& closed) {
  const Program& program = *closed.program;
  Program pruned{
      .forms = program.forms, .equations = program.equations, .outputs = program.outputs};
  const PerValue<bool> live = sweep(pruned);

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
