#pragma once

// A lane loop's work as passes over numbered places, each of which holds one value for a tile of
// columns.

#include <vector>

#include "backends/cpu/accumulator_code.hpp"
#include "core/plan/control_steps.hpp"

namespace topos::detail::cpu {

struct LaneCode {
  /// What no row changes, and then one step. That leaves each carry's next value in its place.
  std::vector<accumulator::Pass> start, step;
  std::uint32_t places = 0;
  /// The place of each node that is a load or an index, and of each output. None is shared.
  std::vector<std::uint32_t> of_node, of_output;
  /// How many places a step reads or writes in every column.
  std::size_t busy_places = 0;
};

LaneCode compile_lane_loop(const LaneLoopStep& step, Target target);

}  // namespace topos::detail::cpu
