#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/driver/driver.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {

/// Where plug-ins are looked for: the folders of $TOPOS_PLUGIN_PATH, then topos/ beside the shared
/// library. A static library looks relative to the executable, then in the configured installation,
/// then in the tree where it was built.
std::vector<std::filesystem::path> plugin_directories();

/// A function that a plug-in exports.
struct EntryPoint {
  std::filesystem::path file;
  void* address;
};

/// Looks in the first plug-in of this name in `directories`, which is never unloaded. Throws
/// `DeviceError` with the reason if there is none, or if it cannot be loaded.
EntryPoint find_entry_point(const std::string& name, const char* symbol,
                            const std::vector<std::filesystem::path>& directories);

/// The table that a plug-in's entry point gives. Throws `DeviceError` if it has another version.
template <class Table>
const Table* load_table(const std::string& name, const char* symbol, std::uint32_t version,
                        const std::vector<std::filesystem::path>& directories) {
  const EntryPoint entry = find_entry_point(name, symbol, directories);
  const Table* table = reinterpret_cast<const Table* (*)()>(entry.address)();
  if (table->version != version) {
    fail<DeviceError>("{}: {} has interface version {}, but this library needs version {}", name,
                      entry.file.string(), table->version, version);
  }
  return table;
}

/// A driver's main table.
const abi::Table* load_plugin(DriverKind kind,
                              const std::vector<std::filesystem::path>& directories);

/// Whether the system has a device file that only this vendor's driver makes.
bool has_own_device_file(DriverKind kind);

/// Why the system cannot have a card of this kind, if its device files show that. Loading a
/// vendor's runtime to ask takes longer than a whole small run on the CPU.
std::optional<std::string> why_no_card(DriverKind kind);

}  // namespace topos::detail::gpu
