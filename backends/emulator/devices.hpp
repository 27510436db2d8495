#pragma once

#include <cstddef>
#include <string_view>

#include "backends/gpu/driver/abi.h"

namespace topos::plugin {

/// The card whose limits an emulated device has.
struct Card {
  const char* architecture;
  const char* name;
  abi::Limits limits;
  /// The most static shared memory, and the most in all for a kernel that did not ask for more.
  std::size_t plain_shared_bytes;
};

inline constexpr int kDeviceCount = 2;

const Card& card(int device);
const Card& card_named(std::string_view architecture);

/// Its card's, but for the first device $TOPOS_EMULATOR_ARCHITECTURE if that is set.
const char* reported_architecture(int device);

/// Each device's memory: $TOPOS_EMULATOR_MEMORY bytes, or 8 GiB.
std::size_t memory_limit();

}  // namespace topos::plugin
