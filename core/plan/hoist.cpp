// Moves the work that depends only on a scan's captured values out of its body.

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/plan/rewrites.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// Whether it costs less to repeat where it is read than to store.
bool is_free_to_repeat(const Equation& equation) {
  return equation.family() == Family::view || equation.family() == Family::iota ||
         equation.primitive == &kCast;
}

/// A body that only computes element by element is one kernel, which finds its own invariants.
bool takes_several_steps(const Program& body) {
  return std::ranges::any_of(body.equations, [](const Equation& equation) {
    return !is_light(equation.family()) && equation.family() != Family::concatenate &&
           equation.family() != Family::pad;
  });
}

/// Appends the invariant work of `loop` to `outer`, and makes the loop capture its results.
void hoist_from(Equation& loop, Program& outer) {
  auto& scan = std::get<Scan>(loop.attributes);
  if (!takes_several_steps(*scan.body)) return;
  Program body = hoist_invariants(*scan.body);
  PerValue<std::optional<ValueId>> outside(body.forms.size());
  for (std::size_t i = 0; i < scan.captured; ++i) outside[body.parameters[i]] = loop.operands[i];

  std::vector<ValueId> hoisted;
  for (Equation& equation : std::exchange(body.equations, {})) {
    const bool is_invariant =
        !has_effect(equation) && bodies_of(equation.attributes).empty() &&
        std::ranges::all_of(equation.operands, [&](ValueId v) { return outside[v].has_value(); });
    if (is_invariant) {
      Equation& copy = outer.equations.emplace_back(equation);
      for (ValueId& operand : copy.operands) operand = *outside[operand];
      for (ValueId& result : copy.results) {
        outside[result] = outer.forms.add(body.forms[result]);
        result = *outside[result];
      }
    }
    if (is_invariant && !is_free_to_repeat(equation)) {
      hoisted.insert(hoisted.end(), equation.results.begin(), equation.results.end());
    } else {
      body.equations.push_back(std::move(equation));
    }
  }

  body = without_dead_equations(std::move(body));
  const Graph graph(body);
  std::erase_if(hoisted,
                [&](ValueId v) { return graph.readers(v).empty() && !graph.is_output(v); });
  const auto operands = map_to_vector(hoisted, [&](ValueId v) { return *outside[v]; });
  body.parameters.insert(body.parameters.begin(), hoisted.rbegin(), hoisted.rend());
  loop.operands.insert(loop.operands.begin(), operands.rbegin(), operands.rend());
  scan.captured += hoisted.size();
  scan.body = std::make_shared<const Program>(std::move(body));
}

}  // namespace

Program hoist_invariants(Program program) {
  if (std::ranges::count(program.equations, Family::scan, &Equation::family) == 0) return program;
  for (Equation& equation : std::exchange(program.equations, {})) {
    if (equation.family() == Family::scan) hoist_from(equation, program);
    program.equations.push_back(std::move(equation));
  }
  return without_dead_equations(std::move(program));
}

}  // namespace topos::detail
