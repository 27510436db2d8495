#include "backends/gpu/driver/kernel_cache.hpp"

#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "backends/gpu/driver/cache_folder.hpp"
#include "core/tensor/fail.hpp"
#include "topos/kernel_cache.hpp"

namespace topos::detail::gpu {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_in_environment(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

/// The folder that is used when none is named.
std::optional<fs::path> users_cache_directory() {
  if (const auto caches = path_in_environment("XDG_CACHE_HOME")) {
    return *caches / "topos";
  }
  if (const auto home = path_in_environment("HOME")) {
    return *home / ".cache" / "topos";
  }
  return std::nullopt;
}

/// Starts a file. It covers the key too, so that a file under another's name is refused.
std::string checksum(std::string_view key, std::string_view code) { return cache_key({key, code}); }

std::error_code untrusted_folder() {
  struct Category final : std::error_category {
    const char* name() const noexcept override { return "kernel cache"; }
    std::string message(int /*code*/) const override { return "other users could change its code"; }
  };
  static const auto* const category = new Category;
  return {1, *category};
}

bool cached_only_in_environment() {
  const std::string text = path_in_environment("TOPOS_CACHED_ONLY").value_or("0");
  if (text != "0" && text != "1") {
    fail("TOPOS_CACHED_ONLY: found {:?}; expected 0 or 1", text);
  }
  return text == "1";
}

struct ChosenCache {
  std::mutex mutex;
  KernelCacheOptions options{default_cache_directory(), cached_only_in_environment()};
  std::shared_ptr<KernelCache> cache = std::make_shared<KernelCache>(options.directory);
};

/// Never destroyed, since destructors of statics may compile.
ChosenCache& chosen_cache() {
  static auto* const chosen = new ChosenCache;
  return *chosen;
}

}  // namespace

std::string cache_key(const std::vector<std::string_view>& parts) {
  std::vector<XXH128_hash_t> hashes;
  hashes.reserve(parts.size());
  for (const std::string_view part : parts) {
    hashes.push_back(XXH3_128bits(part.data(), part.size()));
  }
  const XXH128_hash_t whole = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return fmt::format("{:016x}{:016x}", whole.high64, whole.low64);
}

std::optional<fs::path> default_cache_directory() {
  if (auto chosen = path_in_environment("TOPOS_CACHE_DIR")) {
    return chosen;
  }
  return users_cache_directory();
}

KernelCache::KernelCache(std::optional<fs::path> directory) : directory_(std::move(directory)) {}

Compiled KernelCache::get(const std::string& key, const std::function<std::string()>& compile) {
  Entry& found = entry(key);
  const std::lock_guard lock(found.mutex);
  Compiled result;
  if (!found.code) {
    found.code = std::make_shared<const std::string>(obtain(key, [&] {
      std::string code = compile();
      result.ran_compiler = true;
      found.not_on_disk = write(key, code);
      return code;
    }));
  }
  result.code = found.code;
  result.not_on_disk = found.not_on_disk;
  return result;
}

KernelCache::Entry& KernelCache::entry(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return entries_[key];
}

std::string KernelCache::obtain(const std::string& key,
                                const std::function<std::string()>& compile) {
  if (!directory_) {
    return compile();
  }
  std::optional<std::string> unread;
  bool is_untrusted = false;
  try {
    const std::string file = CacheFolder(*directory_).read(key).value_or("");
    const std::string_view code = std::string_view(file).substr(std::min(file.size(), kKeyDigits));
    if (file.starts_with(checksum(key, code))) {
      return std::string(code);
    }
  } catch (const Untrusted& reason) {
    unread = not_used(*directory_, reason.what());
    is_untrusted = true;
  } catch (const std::system_error& error) {
    unread = not_used(*directory_, error.code().message());
  }

  try {
    std::string code = compile();
    if (is_untrusted && !has_warned_.test_and_set()) {
      std::fprintf(stderr, "topos: warning: %s\n", unread->c_str());
    }
    return code;
  } catch (const NotCached&) {
    if (unread) {
      fail<NotCached>("only cached code may run, and {}", *unread);
    }
    throw;
  }
}

std::error_code KernelCache::write(const std::string& key, const std::string& code) const {
  if (!directory_) {
    return std::make_error_code(std::errc::no_such_file_or_directory);
  }
  try {
    const CacheFolder folder(*directory_);
    folder.write(key, checksum(key, code) + code);
    // A folder that the user names may be filled ahead of time, and must keep all of it.
    constexpr std::uintmax_t kMostBytes = std::uintmax_t{1} << 30;
    if (directory_ == users_cache_directory()) folder.trim(kMostBytes);
    return {};
  } catch (const Untrusted&) {
    return untrusted_folder();
  } catch (const std::system_error& error) {
    return error.code();
  }
}

std::shared_ptr<KernelCache> shared_kernel_cache() {
  ChosenCache& chosen = chosen_cache();
  const std::lock_guard lock(chosen.mutex);
  return chosen.cache;
}

}  // namespace topos::detail::gpu

namespace topos {

KernelCacheOptions kernel_cache() {
  detail::gpu::ChosenCache& chosen = detail::gpu::chosen_cache();
  const std::lock_guard lock(chosen.mutex);
  return chosen.options;
}

void set_kernel_cache(const KernelCacheOptions& options) {
  detail::gpu::ChosenCache& chosen = detail::gpu::chosen_cache();
  const std::lock_guard lock(chosen.mutex);
  chosen.cache = std::make_shared<detail::gpu::KernelCache>(options.directory);
  chosen.options = options;
}

}  // namespace topos
