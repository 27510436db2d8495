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
  using Factor = std::pair<Expression, std::optional<Patches>>;
  const auto factor = [&](const std::optional<Unfolded>& windows, ValueId operand) -> Factor {
    // Without padding, the windows are an ordinary view.
    if (!windows || !windows->fill) return {builder.load(operand, {.is_factor = true}), {}};
    builder.buffer(windows->image);
    return windows->load(builder);
  };
  Factor first = factor(left, product->operands[0]);
  Factor second = factor(right, product->operands[1]);
  MatmulStep step = product_step(builder.graph(), *product, std::move(first.first),
                                 std::move(second.first), builder.epilogue());
  step.left_patches = std::move(first.second);
  step.right_patches = std::move(second.second);
  return step;
}

}  // namespace topos::detail
