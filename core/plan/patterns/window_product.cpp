#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"

namespace topos::detail {

void WindowProduct::match(const Graph& graph, Discovery& discovery) {
  for (const Equation& equation : graph.program().equations) {
    if (equation.family() != Family::matmul || graph.is_empty(equation.results[0])) continue;
    const auto factor = [&](ValueId operand) {
      const Shape& shape = graph.form(operand).shape;
      return Unfolded::find(graph, operand, Access::identity(shape.elements()), {shape[2]},
                            discovery.notes);
    };
    WindowProduct found{&equation, factor(equation.operands[0]), factor(equation.operands[1])};
    if (!found.left && !found.right) continue;
    discovery.candidates.push_back(
        {"window product", {graph.index_of(equation)}, equation.results[0], std::move(found)});
  }
}

MatmulStep WindowProduct::work(StepBuilder& builder) const {
  MatmulStep step = product_step(builder, *product, left, right);
  step.epilogue = builder.epilogue();
  return step;
}

}  // namespace topos::detail
