#pragma once

// The equations that cannot be part of an expression, and so give a step its kernel family.

#include "core/plan/graph.hpp"
#include "core/plan/step.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail {

/// Whether the family's step has a store expression.
bool has_store(Family family);

/// How the equation's step reads one of its operands.
Access operand_access(const Graph& graph, const Equation& equation, ValueId operand);

/// `load` gives an operand's expression, for its `operand_access`.
decltype(Step::work) heavy_work(const Graph& graph, const Equation& equation,
                                FunctionRef<Expression(ValueId)> load, Expression store);

}  // namespace topos::detail
