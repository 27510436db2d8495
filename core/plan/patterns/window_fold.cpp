// Finds folds along neighbouring axes, and the product whose rows are their windows: a transposed
// convolution, which is also the gradient of a convolution's input.

#include <fmt/format.h>

#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"

namespace topos::detail {
namespace {

/// The fold just before `fold`, if it is along the next axis of a result of `rank` axes.
const Equation* fold_within(const Graph& graph, const Equation& fold, int rank) {
  const Equation* before = graph.producer(fold.operands[0]);
  if (before == nullptr || before->family() != Family::fold || !graph.is_private(fold.operands[0]))
    return nullptr;
  const int axis = std::get<Folding>(before->attributes).axis;
  return axis == std::get<Folding>(fold.attributes).axis + 1 && axis < rank ? before : nullptr;
}

/// The product that gives the terms of `folds`, a window in each row, and has no other reader.
const Equation* product_within(const Graph& graph, const std::vector<const Equation*>& folds,
                               std::vector<std::string>& notes) {
  ValueId value = folds.back()->operands[0];
  std::optional<Access> access = fold_access(graph, folds);
  bool is_private = graph.is_private(value);
  const Equation* by = graph.producer(value);
  for (; by != nullptr && by->family() == Family::view; by = graph.producer(value)) {
    if (access) access = graph.through(*by, *access);
    value = by->operands[0];
    is_private &= graph.is_private(value);
  }
  if (by == nullptr || by->family() != Family::matmul) return nullptr;

  const FoldStep step = fold_step(graph, folds);
  std::int64_t rows = step.outer;
  std::int64_t columns = step.inner;
  for (const FoldedAxis& axis : step.axes) {
    rows *= axis.windows;
    columns *= axis.taps;
  }
  const Shape& shape = graph.form(value).shape;
  const bool fits = step.inner % shape[0] == 0 &&
                    shape == Shape{shape[0], rows, columns / shape[0]} &&
                    access == terms_in_product(step, shape);
  if (fits && is_private) return by;
  notes.push_back(fmt::format("the product {} is stored before it is folded: {}", value_name(value),
                              fits ? "it is also read elsewhere" : "its rows are not the windows"));
  return nullptr;
}

}  // namespace

void WindowFold::match(const Graph& graph, Discovery& discovery) {
  std::vector<bool> is_within(graph.program().equations.size());
  for (EquationIndex index = is_within.size(); index-- > 0;) {
    const Equation& last = graph.equation(index);
    if (last.family() != Family::fold || is_within[index]) continue;
    const int rank = graph.form(last.results[0]).shape.rank();
    Candidate found{"window fold", {}, last.results[0]};
    std::vector<const Equation*> folds;
    for (const Equation* fold = &last; fold != nullptr; fold = fold_within(graph, *fold, rank)) {
      folds.push_back(fold);
      found.equations.insert(found.equations.begin(), graph.index_of(*fold));
      is_within[graph.index_of(*fold)] = true;
    }
    found.pattern = WindowFold{folds, nullptr};
    if (const Equation* product = product_within(graph, folds, discovery.notes)) {
      Candidate& whole = discovery.candidates.emplace_back(found);
      whole.equations.insert(whole.equations.begin(), graph.index_of(*product));
      whole.pattern = WindowFold{folds, product};
    }
    if (folds.size() > 1) discovery.candidates.push_back(std::move(found));
  }
}

FoldStep WindowFold::work(StepBuilder& builder) const {
  const Graph& graph = builder.graph();
  FoldStep step = fold_step(graph, folds);
  if (product == nullptr) {
    step.terms = builder.load(folds.back()->operands[0], fold_access(graph, folds));
  } else {
    step.terms = product_step(builder, *product);
  }
  return step;
}

}  // namespace topos::detail
