#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "backends/gpu/driver/plugin.hpp"

namespace topos::emulator {

/// A private folder under $TMPDIR, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "topos-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      plugin::fail("cannot create {}: {}", name, std::strerror(errno));
    }
    path_ = name;
  }

  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  ~TemporaryDirectory() {
    std::error_code error;
    std::filesystem::remove_all(path_, error);
  }

  const std::filesystem::path& path() const { return path_; }

  /// Returns the file's whole path.
  std::string write(const std::filesystem::path& name, std::string_view bytes) const {
    const std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream stream(file, std::ios::binary);
    if (!(stream << bytes).flush()) {
      plugin::fail("cannot write {}: {}", file.string(), std::strerror(errno));
    }
    return file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace topos::emulator
