// The emulator's function tables. Each entry enforces the rules that a card's runtime does.

#include <mutex>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/injection.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::plugin {
namespace {

constexpr const char* kExactOptions[] = {"-ffp-contract=off", nullptr};

struct DeviceLock {
  explicit DeviceLock(int /*device*/) {}

  std::lock_guard<std::mutex> lock{device_mutex};
};

}  // namespace

void check_architecture(const char* architecture) { card_named(architecture); }

void device_count(int* count) { *count = kDeviceCount; }

void properties(int device, abi::Properties* result) {
  set_text(result->name, card(device).name);
  set_text(result->architecture, reported_architecture(device));
  set_text(result->driver_version, TOPOS_VERSION);
  set_text(result->runtime_version, TOPOS_VERSION);
  result->limits = card(device).limits;
  result->limits.memory_bytes = memory_limit();
  result->captures_graphs = true;
}

}  // namespace topos::plugin

TOPOS_DRIVER_ENTRY {
  using namespace topos::plugin;
  static const auto table = with_injected_faults(driver_table<DeviceLock>(kExactOptions));
  return &table;
}

TOPOS_EXPORT const topos::abi::Links* topos_links() {
  static const auto links = topos::plugin::with_injected_faults(topos::plugin::kLinks);
  return &links;
}
