#pragma once

#include <span>

#include "topos/device.hpp"

namespace topos::detail {

/// Whether the machine has a card of a GPU's kind, usable or not. Defined in backends/.
bool has_card(DeviceKind kind);

/// This process's card of the first of `kinds` that has a usable one, or else the CPU. It says on
/// standard error, once for each, why it passes over a card that the machine has.
DeviceId first_usable(std::span<const DeviceKind> kinds);

}  // namespace topos::detail
