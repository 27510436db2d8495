#pragma once

#include "core/plan/ordinary_steps.hpp"
#include "core/plan/patterns/unfolded.hpp"

namespace topos::detail {

/// A dense product, at least one of whose factors is unfolded: a convolution, as an implicit GEMM.
struct WindowProduct {
  const Equation* product;
  std::optional<Unfolded> left, right;

  static void match(const Graph& graph, Discovery& discovery);
  MatmulStep work(StepBuilder& builder) const;
};

}  // namespace topos::detail
