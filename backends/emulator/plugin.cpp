// The emulator's function tables.

#include "backends/gpu/driver/plugin.hpp"

#include <mutex>

#include "backends/emulator/compiler.hpp"
#include "backends/emulator/devices.hpp"
#include "backends/emulator/entries.hpp"
#include "backends/emulator/injection.hpp"
#include "backends/emulator/state.hpp"

namespace topos::emulator {
namespace {

void check_architecture(const char* architecture) { card_named(architecture); }

void device_count(int* count) { *count = kDeviceCount; }

void properties(int device, abi::Properties* result) {
  plugin::set_text(result->name, card(device).name);
  plugin::set_text(result->architecture, reported_architecture(device));
  plugin::set_text(result->driver_version, TOPOS_VERSION);
  plugin::set_text(result->runtime_version, TOPOS_VERSION);
  result->limits = card(device).limits;
  result->limits.memory_bytes = memory_limit();
  result->captures_graphs = true;
}

template <auto Function>
struct Locked;

template <class... Args, void (*Function)(Args...)>
struct Locked<Function> {
  static void call(Args... args) {
    const std::lock_guard lock(device_mutex);
    Function(args...);
  }
};

template <auto Function>
constexpr auto kReporting = plugin::kReporting<&Locked<Function>::call>;

template <auto Function>
constexpr auto kIgnoring = plugin::kIgnoring<&Locked<Function>::call>;

constexpr abi::Table kTable{
    .version = abi::kVersion,
    .last_error = plugin::last_error,
    .exact_options = kExactOptions,
    .compiler_version = plugin::kReporting<compiler_version>,
    .compiler_identity = plugin::kReporting<compiler_identity>,
    .compile = plugin::kReporting<compile>,
    .check_architecture = plugin::kReporting<check_architecture>,
    .device_count = kReporting<device_count>,
    .properties = kReporting<properties>,
    .synchronize = kReporting<synchronize>,
    .allocate = kReporting<allocate>,
    .release = kIgnoring<release>,
    .allocate_pinned = kReporting<allocate_pinned>,
    .release_pinned = kIgnoring<release_pinned>,
    .create_stream = kReporting<create_stream>,
    .destroy_stream = kIgnoring<destroy_stream>,
    .wait_for_stream = kReporting<wait_for_stream>,
    .copy = kReporting<copy>,
    .fill = kReporting<fill>,
    .create_event = kReporting<create_event>,
    .destroy_event = kIgnoring<destroy_event>,
    .record_event = kReporting<record_event>,
    .order_after_event = kReporting<order_after_event>,
    .query_event = kReporting<query_event>,
    .wait_for_event = kReporting<wait_for_event>,
    .elapsed_seconds = kReporting<elapsed_seconds>,
    .load_module = kReporting<load_module>,
    .unload_module = kIgnoring<unload_module>,
    .find_kernel = kReporting<find_kernel>,
    .launch = kReporting<launch>,
    .begin_capture = kReporting<begin_capture>,
    .end_capture = kReporting<end_capture>,
    .destroy_graph = kIgnoring<destroy_graph>,
    .replay = kReporting<replay>,
    .load_spmm = kReporting<load_spmm>,
    .prepare_spmm = kReporting<prepare_spmm>,
    .destroy_spmm = kIgnoring<destroy_spmm>,
    .run_spmm = kReporting<run_spmm>,
    .prepare_dense = kReporting<prepare_dense>,
    .destroy_dense = kIgnoring<destroy_dense>,
    .run_dense = kReporting<run_dense>,
    .sort_scratch_bytes = kReporting<sort_scratch_bytes>,
    .sort_by_key = kReporting<sort_by_key>,
};

constexpr abi::Links kLinks{
    .version = abi::kLinksVersion,
    .address = kReporting<card_address>,
    .make_ticket = kReporting<make_ticket>,
    .open = kReporting<open_links>,
    .destroy = kIgnoring<destroy_link>,
    .exchange = plugin::kReporting<exchange>,
    .finish = kReporting<finish_links>,
};

}  // namespace
}  // namespace topos::emulator

TOPOS_DRIVER_ENTRY {
  static const topos::abi::Table table =
      topos::emulator::with_injected_faults(topos::emulator::kTable);
  return &table;
}
TOPOS_EXPORT const topos::abi::Links* topos_links() {
  static const topos::abi::Links links =
      topos::emulator::with_injected_faults(topos::emulator::kLinks);
  return &links;
}
