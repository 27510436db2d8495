#pragma once

// Caps on what the library takes from the machine, for the whole process. Any thread may set them
// at any time, and they change no result.

#include <cstdint>
#include <optional>

#include "topos/api.hpp"
#include "topos/device.hpp"

namespace topos {

/// The most threads that one call uses on the host, itself included. Unlike OpenMP's own settings,
/// which apply as well, it leaves the rest of the program alone. Throws InputError below 1.
TOPOS_API void limit_threads(std::optional<int> threads);

/// A call that would take `device` past `bytes` throws DeviceError instead. What it already holds
/// stays. On a card the cap covers tensors, workspaces and the blocks kept for reuse. Host devices
/// share one cap, on `DeviceCounters::live_bytes`, which the few kilobytes that a thread needs for
/// an elementwise step may pass. Throws InputError below 0.
TOPOS_API void limit_memory(DeviceId device, std::optional<std::int64_t> bytes);

}  // namespace topos
