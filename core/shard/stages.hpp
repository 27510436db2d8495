#pragma once

// Splits a device's program at its rounds.

#include <vector>

#include "core/shard/device_program.hpp"

namespace topos::detail {

/// What a device computes between two rounds.
struct Stage {
  /// It may have no equation.
  ClosedProgram closed;
  /// The values of the device's program that are its arguments, and its outputs.
  std::vector<ValueId> reads, writes;
};

/// One more than there are rounds. `closed` is `shape.closed`, perhaps with its constants folded.
/// A view or a pad is repeated in each stage that reads it, so that it is not stored for a later
/// one.
std::vector<Stage> split_into_stages(const ClosedProgram& closed, const DeviceProgram& shape);

}  // namespace topos::detail
