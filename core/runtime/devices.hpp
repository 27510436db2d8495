#pragma once

#include <optional>
#include <span>

#include "topos/device.hpp"

namespace topos::detail {

/// The card of this kind that goes with this process's place among the ranks of its machine, if
/// there is any card.
std::optional<DeviceId> own_card(DeviceKind kind);

/// This process's card of the first of `kinds` that has a usable one, or else the CPU. It says on
/// standard error, once for each, why it passes over a card that the machine has.
DeviceId first_usable(std::span<const DeviceKind> kinds);

}  // namespace topos::detail
