#pragma once

// An equation on one device's windows of its operands.

#include <span>

#include "core/program/placing.hpp"
#include "core/shard/collectives.hpp"

namespace topos::detail {

/// Records the share of the device at `position`, and gives its window of the result, or its
/// partial result. That is an empty handle if it has nothing to contribute.
Tensor record_window(const Equation& equation, const EquationSharding& sharing,
                     std::span<const Held> operands, const Form& result, std::size_t position);

/// How the equation's partial results are combined.
Combine combination_of(const Equation& equation);

}  // namespace topos::detail
