#include <algorithm>
#include <ranges>

#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/verify.hpp"

namespace topos::detail {

bool has_effect(const Equation& equation) {
  if (equation.family() == Family::require) return true;
  if (std::holds_alternative<Recipient>(equation.attributes)) return true;
  std::span<const ProgramRef> bodies = bodies_of(equation.attributes);
  if (const auto* call = std::get_if<Bodies>(&equation.attributes);
      call != nullptr && equation.family() == Family::call) {
    // Rules do not run, and the checks of a linear solve guard nothing but its own result.
    if (call->solve || !equation.primitive->construct->if_planned.empty()) return false;
    bodies = bodies.first(1);
  }
  return std::ranges::any_of(bodies, [](const ProgramRef& body) {
    return std::ranges::any_of(body->equations, has_effect);
  });
}

Flags parameters_read(const Program& program) {
  PerValue<bool> read(program.forms.size());
  for (const ValueId output : program.outputs) read[output] = true;
  for (const Equation& equation : program.equations) {
    for (const ValueId operand : equation.operands) read[operand] = true;
  }
  return items_of(read, program.parameters);
}

namespace {

/// Drops the dead equations, and gives the values that the rest need.
PerValue<bool> sweep(Program& program) {
  PerValue<bool> live(program.forms.size());
  for (const ValueId output : program.outputs) live[output] = true;
  std::vector<Equation> kept;
  const auto is_live = [&](ValueId value) -> bool { return live[value]; };
  for (Equation& equation : std::views::reverse(program.equations)) {
    if (std::ranges::none_of(equation.results, is_live) && !has_effect(equation)) continue;
    const ConstructRules* rules = equation.primitive->construct;
    if (rules != nullptr && rules->narrow != nullptr &&
        !std::ranges::all_of(equation.results, is_live))
      rules->narrow(equation, items_of(live, equation.results));
    for (const ValueId operand : equation.operands) live[operand] = true;
    kept.push_back(std::move(equation));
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
  return {made_by("pruning", std::move(pruned)), std::move(constants)};
}

}  // namespace topos::detail
