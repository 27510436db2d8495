#include "backends/gpu/driver/cache_folder.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>
#include <vector>

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "core/runtime/draft_file.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kRoot = 0;

[[noreturn]] void throw_last_error() { throw std::system_error(errno, std::generic_category()); }

/// Many systems give each user a group of their own, and a umask that lets it write. Root's is no
/// such group: containers put any user in it.
bool is_own_group(gid_t id) {
  constexpr std::size_t kRecordBytes = 4096;
  std::vector<char> user_text(kRecordBytes), group_text(kRecordBytes);
  passwd user{}, *found_user = nullptr;
  group team{}, *found_group = nullptr;
  getpwuid_r(geteuid(), &user, user_text.data(), kRecordBytes, &found_user);
  getgrgid_r(id, &team, group_text.data(), kRecordBytes, &found_group);
  return found_user != nullptr && found_group != nullptr && id != 0 && user.pw_gid == id &&
         std::string_view(user.pw_name) == team.gr_name && team.gr_mem[0] == nullptr;
}

/// The group's bits are then the most that any user on the list may do.
bool has_access_list(const fs::path& path) {
  return getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

void check_owner(const fs::path& path, const struct stat& status) {
  if (status.st_uid != geteuid() && status.st_uid != kRoot)
    fail<Untrusted>("{} belongs to another user (uid {})", path.string(), status.st_uid);
}

void check_writers(const fs::path& path, const struct stat& status) {
  const bool by_group = (status.st_mode & S_IWGRP) != 0;
  if ((status.st_mode & S_IWOTH) != 0 ||
      (by_group && (!is_own_group(status.st_gid) || has_access_list(path)))) {
    fail<Untrusted>("other users can write to {} (mode {:o}); `chmod go-w` stops them",
                    path.string(), status.st_mode & ALLPERMS);
  }
}

bool is_cache_key(std::string_view name) {
  return name.size() == kKeyDigits && name.find_first_not_of("0123456789abcdef") == name.npos;
}

enum class Missing : std::uint8_t { stop, make };

/// Checks each folder from the root down to `folder`. Gives whether that exists.
bool check_folders(const fs::path& folder, Missing missing) {
  fs::path reached;
  for (const fs::path& name : folder) {
    reached /= name;
    struct stat status{};
    if (lstat(reached.c_str(), &status) != 0) {
      if (errno != ENOENT) throw_last_error();
      if (missing == Missing::stop) return false;
      // The umask may have taken some of the owner's rights.
      const bool is_new = mkdir(reached.c_str(), S_IRWXU) == 0;
      if (is_new ? chmod(reached.c_str(), S_IRWXU) != 0 : errno != EEXIST) throw_last_error();
      if (lstat(reached.c_str(), &status) != 0) throw_last_error();
    }
    if (!S_ISDIR(status.st_mode)) throw std::system_error(ENOTDIR, std::generic_category());
    check_owner(reached, status);
    // In a sticky folder, such as /tmp, others can add names but cannot take ours.
    if (reached == folder || (status.st_mode & S_ISVTX) == 0) check_writers(reached, status);
  }
  return true;
}

}  // namespace

CacheFolder::CacheFolder(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
}

std::optional<std::string> CacheFolder::read(const std::string& name) const {
  if (!check_folders(path_, Missing::stop)) return std::nullopt;
  const fs::path path = path_ / name;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  struct stat status{};
  if (!file || fstat(file.number(), &status) != 0) throw_last_error();
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  check_owner(path, status);
  check_writers(path, status);
  std::string bytes(status.st_size, '\0');
  const ssize_t count = ::read(file.number(), bytes.data(), bytes.size());
  if (count < 0) throw_last_error();
  bytes.resize(count);
  futimens(file.number(), nullptr);  // `trim` goes by this time.
  return bytes;
}

void CacheFolder::write(const std::string& name, std::string_view bytes) const {
  using enum fs::perms;
  check_folders(path_, Missing::make);
  DraftFile file(path_ / name);
  // A service may run as another user. The folder's own permissions say who may read.
  file.set_permissions(owner_read | owner_write | group_read | others_read);
  file.write(0, std::as_bytes(std::span(bytes)));
  file.publish();
}

void CacheFolder::trim(std::uintmax_t most_bytes) const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    // Another process may be trimming too.
    std::error_code is_gone;
    const std::uintmax_t bytes = entry.file_size(is_gone);
    if (!is_gone && is_cache_key(entry.path().filename().string()))
      files.emplace_back(entry.last_write_time(is_gone), bytes, entry.path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [used, bytes, path] : files) {
    total += bytes;
    if (std::error_code is_kept; total > most_bytes) fs::remove(path, is_kept);
  }
}

void CacheFolder::check_writable() const {
  check_folders(path_, Missing::make);
  const DraftFile unpublished(path_ / "code");
}

void check_cache_writable(const fs::path& path) {
  try {
    CacheFolder(path).check_writable();
  } catch (const Untrusted& reason) {
    fail<DeviceError>("{}", not_used(path, reason.what()));
  } catch (const std::system_error& error) {
    fail<DeviceError>("{}: cannot write: {}", path.string(), error.code().message());
  }
}

std::string not_used(const fs::path& folder, std::string_view reason) {
  return fmt::format("the kernel cache in {} is not used: {}", folder.string(), reason);
}

}  // namespace topos::detail::gpu
