#pragma once

// Which devices compute which shards of each equation.

#include <optional>
#include <span>
#include <vector>

#include "core/program/placing.hpp"

namespace topos::detail {

struct Assignment {
  /// Empty for a construct, and for uncommitted work, which any device does for itself.
  std::optional<EquationSharding> sharding;
  /// Where the partial results are combined to, if there are any.
  std::optional<Sharding> target;
};

/// One for each equation. The outputs are wanted as `outputs` say.
///
/// Where all the readers of a value take the same shard of it, only that shard is computed, if
/// the work is elementwise or a view. So no device makes all of a mask or a broadcast, and a sum
/// that is then sharded is a reduce-scatter.
std::vector<Assignment> assign(const Program& program, std::span<const Form> outputs);

/// A check is divided as if its condition were its result.
inline ValueId divided_value(const Equation& equation) {
  return equation.results.empty() ? equation.operands[0] : equation.results[0];
}

}  // namespace topos::detail
