#pragma once

#include "backends/gpu/driver/abi.h"
#include "backends/gpu/driver/links_abi.h"

namespace topos::plugin {

/// `table`, with calls that fail when `TOPOS_EMULATOR_FAULT` says so. Call it once.
abi::Table with_injected_faults(const abi::Table& table);
abi::Links with_injected_faults(const abi::Links& table);

/// Counts a capture, and says whether the variable chooses it.
bool is_capture_to_be_spoiled();

}  // namespace topos::plugin
