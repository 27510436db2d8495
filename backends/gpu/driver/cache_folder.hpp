#pragma once

// The kernel cache holds code that will be run, so none but this user and root may be able to
// change it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "topos/api.hpp"

namespace topos::detail::gpu {

/// The length of a file's name, which is hexadecimal.
inline constexpr std::size_t kKeyDigits = 32;

/// Says which file or folder others could change, and how.
class Untrusted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Its members throw Untrusted if others could change the folder, put another in its place or
/// change the file at hand, and std::system_error for what the system refuses.
class CacheFolder {
 public:
  /// It need not exist.
  explicit CacheFolder(const std::filesystem::path& path);

  /// Nothing if there is no such file.
  std::optional<std::string> read(const std::string& name) const;
  /// The file appears whole or not at all. Folders that are missing are made, and are private.
  void write(const std::string& name, std::string_view bytes) const;
  /// Removes the code that was read or written longest ago, until at most `most_bytes` are left.
  void trim(std::uintmax_t most_bytes) const;
  /// Does what `write` does, but for the file.
  void check_writable() const;

 private:
  /// With no symbolic link, so what was checked is what is used.
  std::filesystem::path path_;
};

/// Throws DeviceError, with the reason, unless the kernel cache can keep code in this folder.
TOPOS_API void check_cache_writable(const std::filesystem::path& path);

/// The message for a cache that is passed over.
std::string not_used(const std::filesystem::path& folder, std::string_view reason);

}  // namespace topos::detail::gpu
