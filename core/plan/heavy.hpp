#pragma once

// The equations that cannot be part of an expression, and so give a step its kernel family.

#include "core/plan/graph.hpp"
#include "core/plan/step.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// The index space of a reduction, and how it reads its operand.
struct ReducedSpace {
  std::int64_t outer = 1, length = 1, inner = 1;
  Access access;
};

/// The last `inner_axes` of the kept axes go inside the reduced ones, and the others outside.
ReducedSpace reduced_space(const Graph& graph, const Equation& reduction, int inner_axes);

/// Folds along neighbouring axes, the first to be applied last, as one step that lacks its terms.
TOPOS_API FoldStep fold_step(const Graph& graph, std::span<const Equation* const> folds);

/// How that step reads the operand of the last of `folds`.
Access fold_access(const Graph& graph, std::span<const Equation* const> folds);

/// Whether the family's step has an epilogue.
bool has_epilogue(Family family);

/// The step of a dense product, with an epilogue that changes nothing. `left` and `right` are the
/// windows that its factors read, if they do.
MatmulStep product_step(StepBuilder& builder, const Equation& product,
                        const std::optional<Unfolded>& left = {},
                        const std::optional<Unfolded>& right = {});

/// The step of an equation that no pattern has claimed.
Work ordinary_work(const Equation& equation, StepBuilder& builder);

}  // namespace topos::detail
