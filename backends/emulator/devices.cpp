#include "backends/emulator/devices.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>

#include "backends/gpu/driver/cards.hpp"
#include "backends/gpu/driver/plugin.hpp"
#include "core/tensor/parse.hpp"

namespace topos::plugin {
namespace {

constexpr std::size_t kKiB = 1024;

constexpr std::array<Card, kDeviceCount> kCards{{
    {.architecture = "emu32",
     .name = "Emulator with the limits of an NVIDIA H100",
     .limits = abi::known_card("emu32")->limits(),
     .plain_shared_bytes = 48 * kKiB},
    {.architecture = "emu64",
     .name = "Emulator with the limits of an AMD MI250",
     .limits = abi::known_card("emu64")->limits(),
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
  fail("the architecture is '{}', expected emu32 or emu64", architecture);
}

const char* reported_architecture(int device) {
  const char* const chosen = std::getenv("TOPOS_EMULATOR_ARCHITECTURE");
  return device == 0 && chosen != nullptr && *chosen != '\0' ? chosen : card(device).architecture;
}

std::size_t memory_limit() {
  const char* text = std::getenv("TOPOS_EMULATOR_MEMORY");
  if (text == nullptr || *text == '\0') {
    return kCards.front().limits.memory_bytes;
  }
  const std::optional<std::uint64_t> bytes = detail::parse<std::uint64_t>(text);
  if (!bytes) {
    fail("TOPOS_EMULATOR_MEMORY is '{}', expected a number of bytes", text);
  }
  return *bytes;
}

}  // namespace topos::plugin
