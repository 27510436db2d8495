#pragma once

#include "core/plan/ordinary_steps.hpp"
#include "core/plan/pattern.hpp"

namespace topos::detail {

/// Folds along neighbouring axes, and perhaps the product that gives their terms.
struct WindowFold {
  /// The first to be applied is last.
  std::vector<const Equation*> folds;
  const Equation* product;

  static void match(const Graph& graph, Discovery& discovery);
  FoldStep work(StepBuilder& builder) const;
};

}  // namespace topos::detail
