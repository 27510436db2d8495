#include "backends/emulator/devices.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>

#include "backends/emulator/parse.hpp"
#include "backends/gpu/driver/plugin.hpp"

namespace topos::emulator {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

constexpr std::array<Card, kDeviceCount> kCards{{
    {.architecture = "emu32",
     .name = "Emulator with the limits of an NVIDIA H100",
     .limits = {.warp_size = 32,
                .multiprocessors = 132,
                .threads_per_block = 1024,
                .threads_per_multiprocessor = 2048,
                .block = {1024, 1024, 64},
                .grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                .threads_per_axis = UINT64_MAX,
                .shared_bytes_per_block = 227 * kKiB,
                .shared_bytes_per_multiprocessor = 228 * kKiB,
                .l2_bytes = 50 * kMiB},
     .plain_shared_bytes = 48 * kKiB},
    // One of the card's two dies, which is what HIP shows as a device.
    {.architecture = "emu64",
     .name = "Emulator with the limits of an AMD MI250",
     .limits = {.warp_size = 64,
                .multiprocessors = 104,
                .threads_per_block = 1024,
                .threads_per_multiprocessor = 2048,
                .block = {1024, 1024, 1024},
                .grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                .threads_per_axis = UINT32_MAX,
                .shared_bytes_per_block = 64 * kKiB,
                .shared_bytes_per_multiprocessor = 64 * kKiB,
                .l2_bytes = 8 * kMiB},
     .plain_shared_bytes = 64 * kKiB},
}};

}  // namespace

const Card& card(int device) { return kCards.at(device); }

const Card& card_named(std::string_view architecture) {
  for (const Card& candidate : kCards) {
    if (architecture == candidate.architecture) {
      return candidate;
    }
  }
  plugin::fail("the architecture is '{}', expected emu32 or emu64", architecture);
}

std::size_t memory_limit() {
  const char* text = std::getenv("TOPOS_EMULATOR_MEMORY");
  if (text == nullptr || *text == '\0') {
    return 8 * kGiB;
  }
  const std::optional<std::uint64_t> bytes = parse_number(text);
  if (!bytes) {
    plugin::fail("TOPOS_EMULATOR_MEMORY is '{}', expected a number of bytes", text);
  }
  return *bytes;
}

}  // namespace topos::emulator
