#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "backends/gpu/driver/plugin.hpp"
#include "core/runtime/descriptor.hpp"

namespace topos::plugin {

/// A file that is in no folder, so nothing is left of it however the process ends.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {}) {
    const detail::Descriptor made(memfd_create("topos", MFD_CLOEXEC));
    // A child's standard streams would take the place of a lower number.
    if (made) file_ = detail::Descriptor(fcntl(made.number(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!file_) fail("cannot create a file in memory: {}", std::strerror(errno));
    if (!bytes.empty()) write(bytes);
  }

  int number() const { return file_.number(); }
  /// For this process, and for a child that inherits the number.
  std::string path() const { return file_.path(); }

  void write(std::string_view bytes) const {
    if (!(std::ofstream(path(), std::ios::binary) << bytes).flush())
      fail("cannot write {}: {}", path(), std::strerror(errno));
  }

  std::string read() const {
    std::ostringstream contents;
    contents << std::ifstream(path(), std::ios::binary).rdbuf();
    return std::move(contents).str();
  }

 private:
  detail::Descriptor file_;
};

/// Gives the handle of a shared object, which is unloaded with its last owner.
inline std::shared_ptr<void> load_shared_object(std::string_view code) {
  auto file = std::make_shared<const MemoryFile>(code);
  // A debugger opens the path too, and would take "self" for itself.
  std::string path = std::filesystem::canonical("/proc/self/fd");
  // The loader knows an object by its path, and descriptors' numbers are used again. So each path
  // also spells a count in binary, with steps that lead nowhere.
  static std::atomic<std::uint64_t> loaded = 0;
  for (std::uint64_t bits = ++loaded; bits != 0; bits /= 2) path += bits % 2 == 0 ? "//" : "/.";
  void* library = dlopen(fmt::format("{}/{}", path, file->number()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load a module: {}", dlerror());
  if constexpr (!TOPOS_SANITIZE) return {library, dlclose};

  // A sanitizer's report names the kernel's lines only if the file is still open.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  return {library, [file](void* handle) { dlclose(handle); }};
}

}  // namespace topos::plugin
