#pragma once

// Plans the equations that have bodies.

#include <string>
#include <vector>

#include "core/plan/candidate.hpp"

namespace topos::detail {

/// The step of each scan and branch. `notes` learns why a scan is not one kernel.
std::vector<Claim> control_steps(const Graph& graph, const Repertoire& repertoire,
                                 std::vector<std::string>& notes);

}  // namespace topos::detail
