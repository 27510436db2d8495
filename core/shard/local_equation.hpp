#pragma once

// An equation on one device's shards of its operands.

#include <span>

#include "core/program/placing.hpp"
#include "core/shard/collectives.hpp"

namespace topos::detail {

/// Records the work of the device at `position`, and gives its shard of the result, or its
/// partial result. That is an empty handle if it has nothing to contribute.
Tensor record_shard(const Equation& equation, const EquationSharding& sharding,
                    std::span<const Held> operands, const Form& result, std::size_t position);

/// How the equation's partial results are combined.
Combine combination_of(const Equation& equation);

}  // namespace topos::detail
