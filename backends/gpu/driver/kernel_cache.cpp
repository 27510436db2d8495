#include "backends/gpu/driver/kernel_cache.hpp"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace topos::detail::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyDigits = 32;

std::optional<fs::path> path_in_environment(const char* name) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

/// Starts a file. It covers the key too, so that a file under another's name is refused.
std::string checksum(std::string_view key, std::string_view code) { return cache_key({key, code}); }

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
  if (const auto caches = path_in_environment("XDG_CACHE_HOME")) {
    return *caches / "topos";
  }
  if (const auto home = path_in_environment("HOME")) {
    return *home / ".cache" / "topos";
  }
  return std::nullopt;
}

KernelCache::KernelCache(std::optional<fs::path> directory) : directory_(std::move(directory)) {}

Compiled KernelCache::get(const std::string& key, const std::function<std::string()>& compile) {
  Entry& found = entry(key);
  const std::lock_guard lock(found.mutex);
  Compiled result;
  if (!found.code) {
    std::optional<std::string> code = read(key);
    if (!code) {
      const auto start = std::chrono::steady_clock::now();
      code = compile();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      result.ran_compiler = true;
      result.seconds = elapsed.count();
      write(key, *code);
    }
    found.code = std::make_shared<const std::string>(std::move(*code));
  }
  result.code = found.code;
  return result;
}

KernelCache::Entry& KernelCache::entry(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return entries_[key];
}

std::optional<std::string> KernelCache::read(const std::string& key) const {
  if (!directory_) {
    return std::nullopt;
  }
  std::ostringstream contents;
  contents << std::ifstream(*directory_ / key, std::ios::binary).rdbuf();
  const std::string_view bytes = contents.view();
  if (bytes.size() < kKeyDigits || !bytes.starts_with(checksum(key, bytes.substr(kKeyDigits)))) {
    return std::nullopt;
  }
  return std::string(bytes.substr(kKeyDigits));
}

void KernelCache::write(const std::string& key, const std::string& code) const {
  if (!directory_) {
    return;
  }
  std::error_code error;
  fs::create_directories(*directory_, error);
  std::string temporary = *directory_ / (key + ".XXXXXX");
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) {
    return;
  }
  const std::string bytes = checksum(key, code) + code;
  const bool whole = std::cmp_equal(::write(descriptor, bytes.data(), bytes.size()), bytes.size());
  if (close(descriptor) == 0 && whole) {
    fs::rename(temporary, *directory_ / key, error);
  }
  fs::remove(temporary, error);
}

}  // namespace topos::detail::gpu
