#pragma once

#include <cstddef>

#include "backends/emulator/schedule.hpp"
#include "backends/gpu/driver/abi.h"
#include "kernels/simt/emulator_calls.hpp"

namespace topos::plugin {

struct Grid {
  const simt::emulated::Kernel* kernel;
  abi::Launch launch;
  /// What the launch leaves for static shared memory.
  std::size_t static_shared_limit;
  Schedule schedule;
};

/// Runs every thread of a launch, a block at a time, and throws at the first fault. One call runs
/// at a time in the whole process.
void run_grid(const Grid& grid, const void* arguments);

}  // namespace topos::plugin
