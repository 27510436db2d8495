#pragma once

// The emulated libraries, in place of the vendors'.

#include "backends/gpu/driver/abi.h"

namespace topos::plugin {

/// Adds a row's products last to first, unfused, so that its bits differ from the exact kernels' as
/// a vendor's would. Throws on a pattern that the vendors promise nothing for.
void multiply(const abi::SpmmShape& shape, const abi::SpmmOperands& operands);

/// Throws on a key out of range.
void sort_keys(const abi::KeySort& sort);

}  // namespace topos::plugin
