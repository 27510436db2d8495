#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/driver/driver.hpp"

namespace topos::detail::gpu {

/// 32 hexadecimal digits that depend on every part, and on where each part ends.
std::string cache_key(const std::vector<std::string_view>& parts);

/// $TOPOS_CACHE_DIR, else $XDG_CACHE_HOME/topos, else $HOME/.cache/topos, else none.
std::optional<std::filesystem::path> default_cache_directory();

/// Compiled code, in memory and in one file a key. Threads and processes may share a directory.
/// A file that cannot be read, written or trusted costs a compilation. The first time that other
/// users could have changed one, it says so on standard error.
class KernelCache {
 public:
  explicit KernelCache(std::optional<std::filesystem::path> directory);

  /// The code for `key`, from `compile` if need be. Threads that want the same key compile it once.
  /// A failure is not remembered.
  Compiled get(const std::string& key, const std::function<std::string()>& compile);

 private:
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<const std::string> code;
    std::error_code not_on_disk;
  };

  Entry& entry(const std::string& key);
  /// From the folder, or else from `compile`.
  std::string obtain(const std::string& key, const std::function<std::string()>& compile);
  std::error_code write(const std::string& key, const std::string& code) const;

  std::optional<std::filesystem::path> directory_;
  std::atomic_flag has_warned_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

/// The cache that `set_kernel_cache` has chosen.
std::shared_ptr<KernelCache> shared_kernel_cache();

}  // namespace topos::detail::gpu
