#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/verify.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

enum class Inlining : std::uint8_t { jitted_functions, everything };

bool is_unresolved(const Equation& equation) {
  const ConstructRules* rules = equation.primitive->construct;
  return rules != nullptr && !rules->if_planned.empty();
}

Program inlined(const Program& program, Inlining inlining);

std::vector<ValueId> append(Program& target, const Program& source,
                            const std::vector<ValueId>& arguments, Inlining inlining) {
  PerValue<ValueId> renamed(source.forms.size());
  const auto define = [&](const std::vector<ValueId>& values, const std::vector<ValueId>& names) {
    for (std::size_t i = 0; i < values.size(); ++i) renamed[values[i]] = names[i];
  };

  define(source.parameters, arguments);
  for (const Equation& equation : source.equations) {
    const std::span<const ProgramRef> bodies = bodies_of(equation.attributes);
    const bool lowers = inlining == Inlining::everything && !is_unresolved(equation);
    if (lowers ? equation.family() == Family::call
               : std::holds_alternative<Callee>(equation.attributes)) {
      // One without a body stands for its first operands.
      const std::vector<ValueId> operands = items_of(renamed, equation.operands);
      const std::size_t first = target.equations.size();
      define(equation.results,
             bodies.empty() ? operands : append(target, *bodies.front(), operands, inlining));
      if (const ConstructRules* rules = equation.primitive->construct; rules && rules->recomputes) {
        for (Equation& inner : std::span(target.equations).subspan(first)) {
          if (inner.recomputation == 0) inner.recomputation = target.equations.size();
        }
      }
      continue;
    }
    for (const ValueId result : equation.results) {
      renamed[result] = target.forms.add(source.forms[result]);
    }
    Equation copy{equation.primitive, equation.attributes, items_of(renamed, equation.operands),
                  items_of(renamed, equation.results), equation.recomputation};
    if (lowers && !bodies.empty()) {
      for (ProgramRef& body : bodies_of(copy.attributes))
        body = std::make_shared<const Program>(inlined(*body, inlining));
      copy.primitive->construct->narrow(copy, Flags(copy.results.size(), true));
    }
    target.equations.push_back(std::move(copy));
  }
  return items_of(renamed, source.outputs);
}

Program inlined(const Program& program, Inlining inlining) {
  Program flat{.constants = program.constants};
  for (const ValueId parameter : program.parameters) {
    flat.parameters.push_back(flat.forms.add(program.forms[parameter]));
  }
  flat.outputs = append(flat, program, flat.parameters, inlining);
  return flat;
}

}  // namespace

std::vector<ValueId> append(Program& target, const Program& source,
                            const std::vector<ValueId>& arguments) {
  return append(target, source, arguments, Inlining::jitted_functions);
}

Program inline_calls(const Program& program) {
  Program flat = inlined(program, Inlining::jitted_functions);
  verify_after("inlining", flat);
  return flat;
}

ClosedProgram lowered(const ClosedProgram& closed) {
  ClosedProgram flat = prune(
      {made_by("inlining", inlined(*closed.program, Inlining::everything)), closed.constants});
  if (const Equation* stray = find_within(flat.program->equations, &is_unresolved))
    fail("{}", stray->primitive->construct->if_planned);
  return flat;
}

}  // namespace topos::detail
