#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/compiled.hpp"

namespace topos::detail {

namespace {

/// Decides, for each value that depends on constants alone, whether it is worth keeping.
class Keeping {
 public:
  explicit Keeping(const Program& program) : forms_(program.forms), sources_(program.forms.size()) {
    for (const ValueId parameter : program.parameters) sources_[parameter] = elements(parameter);
    for (const Equation& equation : program.equations) {
      std::int64_t largest = 0;
      for (const ValueId operand : equation.operands)
        largest = std::max(largest, sources_[operand]);
      for (const ValueId result : equation.results)
        sources_[result] = is_light(equation.family()) ? largest : elements(result);
    }
  }

  /// Reshapes, broadcasts and iotas cost nothing where they are read. Nor is elementwise work kept
  /// that is far larger than the data it is made from, such as a mask of two iotas: fused into its
  /// reader, it takes no memory.
  bool keeps(const Equation& equation) const {
    constexpr std::int64_t kAlwaysKept = 1 << 16;
    if (keeps_order(equation) || equation.primitive == &kBroadcast ||
        equation.family() == Family::iota)
      return false;
    return elements(equation.results[0]) <= std::max(sources_[equation.results[0]], kAlwaysKept);
  }

 private:
  std::int64_t elements(ValueId value) const { return forms_[value].shape.elements(); }

  const PerValue<Form>& forms_;
  /// The elements of the largest stored value that each is made from.
  PerValue<std::int64_t> sources_;
};

}  // namespace

ClosedProgram fold_constants(const ClosedProgram& closed, DeviceId device, Numerics numerics) {
  const Program& program = *closed.program;
  if (program.constants == 0) return closed;
  const auto arguments = program.parameters.begin() + std::ssize(closed.constants);

  // The early program takes the constants as its arguments.
  Program early{.forms = program.forms, .parameters = {program.parameters.begin(), arguments}};
  PerValue<bool> known(program.forms.size());
  for (const ValueId constant : early.parameters) known[constant] = true;
  const auto is_known = [&](ValueId value) -> bool { return known[value]; };
  for (const Equation& equation : program.equations) {
    if (has_effect(equation) || !std::ranges::all_of(equation.operands, is_known)) continue;
    for (const ValueId result : equation.results) known[result] = true;
    early.equations.push_back(equation);
  }

  const Keeping keeping(program);
  Program late{.forms = program.forms, .parameters = early.parameters, .outputs = program.outputs};
  PerValue<bool> needed(program.forms.size());
  for (const ValueId output : program.outputs) needed[output] = true;
  for (auto equation = program.equations.rbegin(); equation != program.equations.rend();
       ++equation) {
    if (!equation->results.empty() && known[equation->results[0]]) {
      if (std::ranges::none_of(equation->results, [&](ValueId v) -> bool { return needed[v]; }))
        continue;
      if (keeping.keeps(*equation)) {
        early.outputs.insert(early.outputs.end(), equation->results.begin(),
                             equation->results.end());
        continue;
      }
    }
    for (const ValueId operand : equation->operands) needed[operand] = true;
    late.equations.push_back(*equation);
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
