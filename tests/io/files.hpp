#pragma once

// Files for the tests of io/ and cli/.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <system_error>

#include <gtest/gtest.h>

namespace topos::test {

/// A fresh folder that is removed with all it holds.
class Scratch {
 public:
  Scratch() : path_((std::filesystem::temp_directory_path() / "topos-test-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Makes a file, and any folders above it, and returns its path.
  std::string write(const std::string& name, const std::string& content) const {
    std::string file = *this / name;
    std::filesystem::create_directories(std::filesystem::path(file).parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

  std::string read(const std::string& name) const {
    std::ostringstream content;
    content << std::ifstream(*this / name, std::ios::binary).rdbuf();
    return content.str();
  }

  /// The names of what the folder holds, hidden files included.
  std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      found.insert(entry.path().filename().string());
    }
    return found;
  }

 private:
  std::string path_;
};

/// A path in the folder of real data.
inline std::string real_file(const std::string& name) {
  const char* const folder = std::getenv("TOPOS_DATA_DIR");
  return std::string(folder != nullptr ? folder : "$TOPOS_DATA_DIR") + "/" + name;
}

}  // namespace topos::test

#define TOPOS_SKIP_WITHOUT_REAL(name)                           \
  if (!std::filesystem::exists(::topos::test::real_file(name))) \
  GTEST_SKIP() << "needs " << ::topos::test::real_file(name)    \
               << "; set TOPOS_DATA_DIR to the folder of real data"
