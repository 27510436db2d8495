#include <algorithm>

#include <fmt/format.h>

#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail {
namespace {

/// Whether `value` is elementwise work, within `reach` equations, on a product that nothing else
/// reads.
bool follows_product(const Graph& graph, ValueId value, int reach) {
  const Equation* equation = graph.producer(value);
  if (equation == nullptr || reach == 0) return false;
  if (equation->family() == Family::matmul) return true;
  if (equation->family() == Family::view) {
    const auto access =
        graph.through(*equation, Access::identity(graph.form(value).shape.elements()));
    if (!access || !access->is_identity()) return false;
  } else if (equation->family() != Family::elementwise) {
    return false;
  }
  return std::ranges::any_of(equation->operands, [&](ValueId operand) {
    return graph.is_private(operand) && follows_product(graph, operand, reach - 1);
  });
}

}  // namespace

void ReduceWindow::match(const Graph& graph, Discovery& discovery) {
  for (const Equation& reduce : graph.program().equations) {
    if (reduce.family() != Family::reduce || graph.is_empty(reduce.results[0])) continue;
    const ReducedSpace space = reduced_space(graph, reduce, /*inner_axes=*/0);
    if (space.length > kReduceBlock) continue;
    auto found = Unfolded::find(graph, reduce.operands[0], space.access,
                                {.width = space.length, .are_windows = true}, discovery.notes);
    if (!found) continue;
    const Primitive* by = std::get<Reduction>(reduce.attributes).combine;
    discovery.candidates.push_back(
        {"reduce window",
         {graph.index_of(reduce)},
         reduce.results[0],
         ReduceWindow{by, space.outer, space.length, std::move(*found)}});
  }
}

ReduceWindowStep ReduceWindow::work(StepBuilder& builder) const {
  // Work on a product's result is better left in that product's epilogue.
  constexpr int kLongestEpilogue = 16;
  if (follows_product(builder.graph(), windows.image, kLongestEpilogue))
    builder.buffer(windows.image);
  auto [image, patches] = windows.load(builder);
  return {combine, outputs, taps, std::move(image), std::move(patches), builder.epilogue()};
}

std::string ReduceWindowStep::title(const Program& /*program*/) const {
  return fmt::format("reduce by {} over windows of {}", combine->name, taps);
}

double ReduceWindowStep::operations(const Program& /*program*/) const {
  return image.operations() * image_elements(patches.axes) +
         (taps + epilogue.operations()) * outputs;
}

}  // namespace topos::detail
