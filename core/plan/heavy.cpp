#include "core/plan/heavy.hpp"

#include <algorithm>

#include "core/ops/support.hpp"

namespace topos::detail {
namespace {

/// The index space of a reduction, and how it reads its operand.
struct Fold {
  std::int64_t outer = 1, length = 1, inner = 1;
  Access access;
};

/// Kept axes after the last reduced one stay innermost; the other kept axes go first.
Fold fold_of(const Graph& graph, const Equation& reduce) {
  const Shape& shape = graph.form(reduce.operands[0]).shape;
  const Axes& reduced = std::get<Reduction>(reduce.attributes).axes;
  const Strides operand = Strides::row_major(shape);
  Fold fold;
  std::vector<Access::Axis> axes;
  const auto take = [&](int axis, std::int64_t& total) {
    axes.push_back({shape[axis], operand.strides[axis]});
    total *= shape[axis];
  };
  for (int axis = 0; axis < reduced.back(); ++axis) {
    if (!std::ranges::binary_search(reduced, axis)) take(axis, fold.outer);
  }
  for (const int axis : reduced) take(axis, fold.length);
  for (int axis = reduced.back() + 1; axis < shape.rank(); ++axis) take(axis, fold.inner);
  fold.access = Access::of(axes);
  return fold;
}

/// An axis with no padding merges into the one before it.
std::vector<PadStep::Axis> pad_axes(const Shape& shape, const Borders& borders) {
  std::vector<PadStep::Axis> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [before, after] = borders.padding[axis];
    const std::int64_t length = shape[axis];
    if (axes.empty() || before + after > 0) {
      axes.push_back({before, length, after});
    } else {
      axes.back() = {axes.back().before * length, axes.back().length * length,
                     axes.back().after * length};
    }
  }
  return axes;
}

}  // namespace

bool has_store(Family family) {
  return family == Family::reduce || family == Family::matmul || family == Family::sparse_matmul;
}

Access operand_access(const Graph& graph, const Equation& equation, ValueId operand) {
  if (equation.family() == Family::reduce) return fold_of(graph, equation).access;
  return Access::identity(graph.form(operand).shape.elements());
}

decltype(Step::work) heavy_work(const Graph& graph, const Equation& equation,
                                FunctionRef<Expression(ValueId)> load, Expression store) {
  const std::vector<ValueId>& operands = equation.operands;
  const Attributes& attributes = equation.attributes;
  const Shape& shape = graph.form(equation.results[0]).shape;
  const auto shape_of = [&](int operand) -> const Shape& {
    return graph.form(operands[operand]).shape;
  };
  switch (equation.family()) {
    case Family::concatenate: {
      ConcatenateStep step{AroundAxis(shape, std::get<Along>(attributes).axis).outer, 0};
      for (const ValueId operand : operands) {
        step.pieces.push_back(
            {step.width, graph.form(operand).shape.elements() / step.rows, load(operand)});
        step.width += step.pieces.back().width;
      }
      return step;
    }
    case Family::pad:
      return PadStep{pad_axes(shape_of(0), std::get<Borders>(attributes)), load(operands[0]),
                     load(operands[1])};
    case Family::reduce: {
      const Fold fold = fold_of(graph, equation);
      return ReduceStep{std::get<Reduction>(attributes).combine,
                        fold.outer,
                        fold.length,
                        fold.inner,
                        load(operands[0]),
                        std::move(store)};
    }
    case Family::running_sum:
      return RunningSumStep{shape[0], shape[1], shape[2], load(operands[0])};
    case Family::argsort:
      return SortStep{shape[0], shape[1], load(operands[0])};
    case Family::scatter:
      return ScatterStep{std::get<Write>(attributes),
                         shape[0],
                         shape[1],
                         shape[2],
                         shape_of(1)[0],
                         load(operands[0]),
                         load(operands[1]),
                         load(operands[2])};
    case Family::matmul:
      return MatmulStep{shape[0],          shape[1],          shape_of(0)[2],  shape[2],
                        load(operands[0]), load(operands[1]), std::move(store)};
    default: {
      const auto side = std::get<SparseSide>(attributes);
      const int features = side == SparseSide::left ? 0 : 1;
      return SparseStep{
          side,        shape[1 - features],        shape_of(2)[features],      shape[features],
          operands[0], graph.storage(operands[1]), graph.storage(operands[2]), std::move(store)};
    }
  }
}

}  // namespace topos::detail
