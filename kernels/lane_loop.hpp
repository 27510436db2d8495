// A whole scan in one launch. Each warp lane takes one column through every row with its carries in
// registers, so memory sees only the stacked inputs and outputs. Few columns cannot hide the
// latency of a load, so each row is fetched while the one before it is computed. A column's work is
// scalar, and has the reference's operations in the reference's order.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

/// `Config::Column` holds one column's values. Its constructor computes what no row changes,
/// `fetch` loads a row of the inputs, `advance` takes that row as the current one, `step` computes
/// and stores it, `clear` stores a row of zeros, and `finish` stores the carries.
template <class Config>
TOPOS_FN void lane_loop(const Memory& memory, const LaneLoopOperands& operands) {
  using Index = typename Config::Index;
  const auto length = static_cast<Index>(operands.length);
  Index rows = length;
  if constexpr (Config::kIsCounted) {
    const i64 count = *memory.at<const i64>(operands.count);
    rows = count < 0 ? 0 : static_cast<Index>(lesser(count, operands.length));
  }
  const auto row_at = [&](Index step) { return Config::kIsReversed ? rows - 1 - step : step; };
  for (Index index = thread_in_grid(); index < Config::kColumns; index += grid_threads()) {
    typename Config::Column column(memory, index);
    if (rows > 0) {
      column.fetch(row_at(0));
    }
    for (Index step = 0; step < rows; ++step) {
      column.advance();
      column.fetch(row_at(lesser(step + 1, rows - 1)));
      column.step(row_at(step));
    }
    for (Index row = rows; row < length; ++row) {
      column.clear(row);
    }
    column.finish();
  }
}

}  // namespace topos::kernels
