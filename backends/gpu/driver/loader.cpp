#include "backends/gpu/driver/loader.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include <dlfcn.h>

namespace topos::detail::gpu {
namespace {

namespace fs = std::filesystem;

bool present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

/// Where this build keeps its plug-ins.
std::vector<fs::path> own_directories() {
  std::error_code error;
#ifdef TOPOS_STATIC
  const fs::path executable = fs::read_symlink("/proc/self/exe", error);
  return {executable.parent_path() / TOPOS_PLUGINS_FROM_BIN, TOPOS_PLUGINS_INSTALLED,
          TOPOS_PLUGINS_BUILT};
#else
  static const char anchor = 0;
  Dl_info library{};
  if (dladdr(&anchor, &library) == 0) {
    return {};
  }
  return {fs::weakly_canonical(library.dli_fname, error).parent_path() / "topos"};
#endif
}

fs::path find_plugin(const std::string& name, const std::vector<fs::path>& directories) {
  const std::string file = fmt::format("libtopos_{}.so", name);
  std::vector<std::string> searched;
  for (const fs::path& directory : directories) {
    if (present(directory / file)) {
      return directory / file;
    }
    searched.push_back(directory);
  }
  fail<DeviceError>("{}: the plug-in was not built or not installed (no {} in {})", name, file,
                    fmt::join(searched, ", "));
}

}  // namespace

std::vector<fs::path> plugin_directories() {
  std::vector<fs::path> directories;
  if (const char* chosen = secure_getenv("TOPOS_PLUGIN_PATH")) {
    std::istringstream list(chosen);
    for (std::string directory; std::getline(list, directory, ':');) {
      if (!directory.empty()) {
        directories.emplace_back(directory);
      }
    }
  }
  for (const fs::path& directory : own_directories()) {
    directories.push_back(directory.lexically_normal());
  }
  return directories;
}

EntryPoint find_entry_point(const std::string& name, const char* symbol,
                            const std::vector<fs::path>& directories) {
  const fs::path file = find_plugin(name, directories);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr) {
    fail<DeviceError>("{}: cannot load the plug-in: {}", name, dlerror());
  }
  return {file, address};
}

const abi::Table* load_plugin(DriverKind kind, const std::vector<fs::path>& directories) {
  return load_table<abi::Table>(to_string(kind), abi::kEntryPoint, abi::kVersion, directories);
}

bool has_own_device_file(DriverKind kind) {
  // NVIDIA's device files may be made on first use, so its loaded kernel module counts too. Jetson
  // boards have files of their own.
  constexpr std::array kNvidia{"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvgpu",
                               "/dev/nvhost-gpu"};
  if (kind == DriverKind::cuda) return std::ranges::any_of(kNvidia, present);
  return kind == DriverKind::emulator || present("/dev/kfd");
}

std::optional<std::string> why_no_card(DriverKind kind) {
  // Under WSL any vendor's card is behind /dev/dxg.
  if (has_own_device_file(kind) || present("/dev/dxg")) return std::nullopt;
  return kind == DriverKind::cuda ? "cuda: no NVIDIA driver is loaded (there is no /dev/nvidiactl)"
                                  : "hip: no AMD compute driver is loaded (there is no /dev/kfd)";
}

}  // namespace topos::detail::gpu
