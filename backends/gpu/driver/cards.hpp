#pragma once

// One well-known card of each architecture. Code is tuned for it where there is no card to ask, and
// then runs on every card of that architecture.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "backends/gpu/driver/abi.h"

namespace topos::abi {

struct KnownCard {
  const char* architecture;
  const char* name;
  std::int32_t warp_size;
  /// As the runtime counts them: on RDNA, workgroup processors.
  std::int32_t multiprocessors;
  std::size_t shared_kib_per_block;
  std::size_t shared_kib_per_multiprocessor;
  std::size_t l2_mib;
  std::size_t memory_gib;

  constexpr bool is_amd() const { return std::string_view(name).starts_with("AMD"); }

  constexpr Limits limits() const {
    return {.warp_size = warp_size,
            .multiprocessors = multiprocessors,
            .threads_per_block = 1024,
            .block = {1024, 1024, is_amd() ? 1024U : 64U},
            .grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
            .threads_per_axis = is_amd() ? UINT32_MAX : UINT64_MAX,
            .shared_bytes_per_block = shared_kib_per_block << 10,
            .shared_bytes_per_multiprocessor = shared_kib_per_multiprocessor << 10,
            .l2_bytes = l2_mib << 20,
            .memory_bytes = memory_gib << 30};
  }
};

inline constexpr auto kKnownCards = std::to_array<KnownCard>({
    {"sm_75", "NVIDIA T4", 32, 40, 64, 64, 4, 16},
    {"sm_80", "NVIDIA A100", 32, 108, 163, 164, 40, 40},
    {"sm_86", "NVIDIA A10", 32, 72, 99, 100, 6, 24},
    {"sm_89", "NVIDIA L4", 32, 58, 99, 100, 48, 24},
    {"sm_90", "NVIDIA H100", 32, 132, 227, 228, 50, 80},
    {"sm_100", "NVIDIA B200", 32, 148, 227, 228, 126, 180},
    {"sm_120", "NVIDIA RTX 5090", 32, 170, 99, 100, 96, 32},
    {"gfx908", "AMD MI100", 64, 120, 64, 64, 8, 32},
    // One of the card's two dies, which is what HIP shows as a device.
    {"gfx90a", "AMD MI250", 64, 104, 64, 64, 8, 64},
    {"gfx942", "AMD MI300X", 64, 304, 64, 64, 4, 192},
    {"gfx1030", "AMD W6800", 32, 30, 64, 64, 4, 32},
    {"gfx1100", "AMD W7900", 32, 48, 64, 64, 6, 48},
    {"emu32", "NVIDIA H100, emulated", 32, 132, 227, 228, 50, 8},
    {"emu64", "AMD MI250, emulated", 64, 104, 64, 64, 8, 8},
});

/// Null if there is none.
constexpr const KnownCard* known_card(std::string_view architecture) {
  const auto* card = std::ranges::find(kKnownCards, architecture, &KnownCard::architecture);
  return card != kKnownCards.end() ? card : nullptr;
}

}  // namespace topos::abi
