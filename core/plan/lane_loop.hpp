#pragma once

#include <span>
#include <string>
#include <variant>

#include "core/plan/control_steps.hpp"
#include "core/plan/graph.hpp"

namespace topos::detail {

/// A scan's operands and results. Its body takes the captures, the carries and a row of each
/// input, and gives the carries and a row of each output.
struct ScanValues {
  const Program& body;
  Trip trip;
  std::optional<ValueId> count;
  std::span<const ValueId> captures, initials, inputs;
  std::span<const ValueId> finals, outputs;
};

/// The scan as one kernel, or why its body is not elementwise in any columns.
std::variant<LaneLoopStep, std::string> as_lane_loop(const Graph& graph, const ScanValues& scan);

}  // namespace topos::detail
