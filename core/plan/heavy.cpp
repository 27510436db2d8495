#include "core/plan/heavy.hpp"

#include <algorithm>
#include <tuple>

#include "core/ops/primitives.hpp"
#include "core/tensor/axes.hpp"

namespace topos::detail {
namespace {

Axes kept_axes(const Graph& graph, const Equation& reduction) {
  const Axes& reduced = std::get<Reduction>(reduction.attributes).axes;
  Axes kept;
  for (int axis = 0; axis < graph.form(reduction.operands[0]).shape.rank(); ++axis) {
    if (!std::ranges::binary_search(reduced, axis)) kept.push_back(axis);
  }
  return kept;
}

constexpr std::int64_t kMostTaps = 16;

/// Whether `value` is elementwise work, within `reach` equations, on the result of an unfold.
bool reads_windows(const Graph& graph, ValueId value, int reach) {
  const Equation* equation = graph.producer(value);
  if (equation == nullptr || reach == 0) return false;
  if (std::holds_alternative<Window>(equation->attributes)) return true;
  return equation->family() == Family::elementwise &&
         std::ranges::any_of(equation->operands, [&](ValueId operand) {
           return reads_windows(graph, operand, reach - 1);
         });
}

/// The kept axes that stay innermost are those after the last reduced one, or else the last alone
/// if a view has put its elements side by side. Work on a few taps has its windows innermost.
ReducedSpace natural_space(const Graph& graph, const Equation& reduction) {
  const Axes kept = kept_axes(graph, reduction);
  const int last_reduced = std::get<Reduction>(reduction.attributes).axes.back();
  const auto after = std::ranges::count_if(kept, [&](int axis) { return axis > last_reduced; });
  if (after > 0 || kept.empty()) return reduced_space(graph, reduction, static_cast<int>(after));
  constexpr int kLongestWork = 6;
  if (const ReducedSpace space = reduced_space(graph, reduction, static_cast<int>(kept.size()));
      space.length <= kMostTaps && reads_windows(graph, reduction.operands[0], kLongestWork)) {
    return space;
  }
  const auto strides = graph.source_strides(reduction.operands[0]);
  const bool is_across = strides && (*strides)[kept.back()] == 1 && (*strides)[last_reduced] != 1;
  return reduced_space(graph, reduction, is_across ? 1 : 0);
}

}  // namespace

ReducedSpace reduced_space(const Graph& graph, const Equation& reduction, int inner_axes) {
  const Shape& shape = graph.form(reduction.operands[0]).shape;
  const Strides operand = Strides::row_major(shape);
  const Axes kept = kept_axes(graph, reduction);
  ReducedSpace space;
  std::vector<Access::Axis> axes;
  const auto take = [&](std::span<const int> some, std::int64_t& total) {
    for (const int axis : some) {
      axes.push_back({shape[axis], operand.strides[axis]});
      total *= shape[axis];
    }
  };
  take(std::span(kept).first(kept.size() - inner_axes), space.outer);
  take(std::get<Reduction>(reduction.attributes).axes, space.length);
  take(std::span(kept).last(inner_axes), space.inner);
  space.access = Access::of(axes);
  return space;
}

FoldStep fold_step(const Graph& graph, std::span<const Equation* const> folds) {
  FoldStep step{};
  const Shape& result = graph.form(folds.front()->results[0]).shape;
  for (const Equation* fold : folds) {
    const auto& [axis, length, slide] = std::get<Folding>(fold->attributes);
    const Shape& windows = graph.form(fold->operands[0]).shape;
    if (step.axes.empty()) step.outer = AroundAxis(result, axis).outer;
    step.inner = AroundAxis(result, axis).inner;
    step.axes.push_back({length, windows[axis], windows[-1], slide});
  }
  return step;
}

Access fold_access(const Graph& graph, std::span<const Equation* const> folds) {
  const FoldStep step = fold_step(graph, folds);
  std::int64_t taps = 1;
  for (const FoldedAxis& axis : step.axes) taps *= axis.taps;
  const std::int64_t width = taps * step.inner;
  const std::int64_t rows = graph.form(folds.back()->operands[0]).shape.elements() / width;
  return Access::of({{rows, width}, {taps, 1}, {step.inner, taps}});
}

bool has_epilogue(Family family) {
  return family == Family::reduce || family == Family::matmul || family == Family::sparse_matmul;
}

MatmulStep product_step(StepBuilder& builder, const Equation& product,
                        const std::optional<Unfolded>& left, const std::optional<Unfolded>& right) {
  using Factor = std::pair<Expression, std::optional<Patches>>;
  const auto factor = [&](const std::optional<Unfolded>& windows, ValueId operand) -> Factor {
    // Without padding, the windows are an ordinary view.
    if (!windows || !windows->fill) return {builder.load(operand, {.is_factor = true}), {}};
    builder.buffer(windows->image);
    return windows->load(builder);
  };
  const Form& result = builder.graph().form(product.results[0]);
  MatmulStep step{.batch = result.shape[0],
                  .rows = result.shape[1],
                  .depth = builder.graph().form(product.operands[0]).shape[2],
                  .columns = result.shape[2],
                  .epilogue = Expression::result(result.dtype)};
  std::tie(step.left, step.left_patches) = factor(left, product.operands[0]);
  std::tie(step.right, step.right_patches) = factor(right, product.operands[1]);
  step.dtypes = {step.left.dtype_before_cast(), step.right.dtype_before_cast(), step.left.dtype()};
  return step;
}

Work ordinary_work(const Equation& equation, StepBuilder& builder) {
  const Graph& graph = builder.graph();
  const std::vector<ValueId>& operands = equation.operands;
  const Attributes& attributes = equation.attributes;
  const auto load = [&](std::size_t operand) { return builder.load(operands[operand]); };
  const auto shape_of = [&](std::size_t operand) -> const Shape& {
    return graph.form(operands[operand]).shape;
  };
  if (equation.family() == Family::require) {
    return RequireStep{shape_of(0), std::get<Message>(attributes), load(0),
                       operands.size() > 1 ? std::optional(load(1)) : std::nullopt};
  }
  const Shape& shape = graph.form(equation.results[0]).shape;
  switch (equation.family()) {
    case Family::concatenate: {
      ConcatenateStep step{AroundAxis(shape, std::get<Along>(attributes).axis).outer, 0};
      for (std::size_t i = 0; i < operands.size(); ++i) {
        step.pieces.push_back({step.width, shape_of(i).elements() / step.rows, load(i)});
        step.width += step.pieces.back().width;
      }
      return step;
    }
    case Family::pad:
      return PadStep{padded_axes(shape_of(0), std::get<Borders>(attributes)), load(0), load(1)};
    case Family::reduce: {
      const ReducedSpace space = natural_space(graph, equation);
      return ReduceStep{
          std::get<Reduction>(attributes).combine, space.outer,       space.length, space.inner,
          builder.load(operands[0], space.access), builder.epilogue()};
    }
    case Family::moments: {
      const ReducedSpace space = natural_space(graph, equation);
      return MomentsStep{space.outer, space.length, space.inner,
                         builder.load(operands[0], space.access),
                         equation.primitive == &kShrunkMoments};
    }
    case Family::running_sum:
      return RunningSumStep{shape[0], shape[1], shape[2], load(0)};
    case Family::argsort:
      return SortStep{shape[0], shape[1], load(0)};
    case Family::scatter:
      return ScatterStep{std::get<Write>(attributes),
                         shape[0],
                         shape[1],
                         shape[2],
                         shape_of(1)[0],
                         load(0),
                         load(1),
                         load(2)};
    case Family::fold:
      return WindowFold{.folds = {&equation}}.work(builder);
    case Family::matmul:
      return WindowProduct{.product = &equation}.work(builder);
    case Family::circuit: {
      const auto& [circuit, title] = std::get<Layered>(attributes);
      CircuitStep step{circuit, title, shape[0], operands};
      for (ValueId& operand : step.operands) operand = builder.buffer(operand);
      return step;
    }
    case Family::sampled_matmul:
      return SampledStep{shape_of(1)[1], operands[0], builder.buffer(operands[1]),
                         builder.buffer(operands[2])};
    default: {
      const auto side = std::get<SparseSide>(attributes);
      const int features = side == SparseSide::left ? 0 : 1;
      return SparseStep{side,
                        shape[1 - features],
                        shape_of(2)[features],
                        shape[features],
                        operands[0],
                        builder.buffer(operands[1]),
                        builder.buffer(operands[2]),
                        builder.epilogue(),
                        equation.primitive == &kTransposedSparseMatmul};
    }
  }
}

}  // namespace topos::detail
