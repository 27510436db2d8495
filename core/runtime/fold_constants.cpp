#include <algorithm>
#include <ranges>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/compiled.hpp"

namespace topos::detail {
namespace {

/// Whether a result that depends on constants alone is worth keeping. Reshapes, broadcasts and
/// iotas cost nothing where they are read. Nor is elementwise work kept that is far larger than the
/// data it is made from, such as a mask of two iotas: fused into its reader, it takes no memory.
bool is_worth_keeping(const Equation& equation, std::int64_t elements, std::int64_t made_from) {
  constexpr std::int64_t kAlwaysKept = 1 << 16;
  if (keeps_order(equation) || equation.primitive == &kBroadcast ||
      equation.family() == Family::iota)
    return false;
  return elements <= std::max(made_from, kAlwaysKept);
}

}  // namespace

ClosedProgram fold_constants(const ClosedProgram& closed, DeviceId device, Numerics numerics) {
  const Program& program = *closed.program;
  if (program.constants == 0) return closed;
  const auto arguments = program.parameters.begin() + std::ssize(closed.constants);

  // The early program takes the constants as its arguments.
  Program early{.forms = program.forms, .parameters = {program.parameters.begin(), arguments}};
  // Set for each value that depends on constants alone: the elements of the largest stored value
  // that it is made from.
  PerValue<std::optional<std::int64_t>> made_from(program.forms.size());
  const auto is_known = [&](ValueId value) { return made_from[value].has_value(); };
  const auto elements = [&](ValueId value) { return program.forms[value].shape.elements(); };
  for (const ValueId constant : early.parameters) made_from[constant] = elements(constant);
  for (const Equation& equation : program.equations) {
    if (has_effect(equation) || !std::ranges::all_of(equation.operands, is_known)) continue;
    std::int64_t largest = 0;
    for (const ValueId operand : equation.operands)
      largest = std::max(largest, *made_from[operand]);
    for (const ValueId result : equation.results)
      made_from[result] = is_light(equation.family()) ? largest : elements(result);
    early.equations.push_back(equation);
  }

  Program late{.forms = program.forms, .parameters = early.parameters, .outputs = program.outputs};
  PerValue<bool> needed(program.forms.size());
  for (const ValueId output : program.outputs) needed[output] = true;
  for (const Equation& equation : std::views::reverse(program.equations)) {
    const std::vector<ValueId>& results = equation.results;
    if (!results.empty() && is_known(results[0])) {
      if (std::ranges::none_of(results, [&](ValueId v) -> bool { return needed[v]; })) continue;
      if (is_worth_keeping(equation, elements(results[0]), *made_from[results[0]])) {
        early.outputs.insert(early.outputs.end(), results.begin(), results.end());
        continue;
      }
    }
    for (const ValueId operand : equation.operands) needed[operand] = true;
    late.equations.push_back(equation);
  }
  if (early.outputs.empty()) return closed;

  std::ranges::reverse(late.equations);
  late.parameters.insert(late.parameters.end(), early.outputs.begin(), early.outputs.end());
  late.constants = late.parameters.size();
  late.parameters.insert(late.parameters.end(), arguments, program.parameters.end());

  std::vector<Tensor> constants = closed.constants;
  const Compiled once({made_by("constant folding", std::move(early)), {}}, device, numerics);
  for (Tensor& folded : once.run(closed.constants)) constants.push_back(std::move(folded));
  return prune({made_by("constant folding", std::move(late)), std::move(constants)});
}

}  // namespace topos::detail
