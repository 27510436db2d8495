#include "core/runtime/draft_file.hpp"

#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

// The C library's `clone`, under the name that ThreadSanitizer does not mistake for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace topos::detail {
namespace {

constexpr mode_t kReadAndWriteForAll = 0666;

void expect_no_error(int error) {
  if (error != 0) throw std::system_error(error, std::generic_category());
}

int error_of(long result) { return result < 0 ? errno : 0; }

int give_name(const char* file, const char* name) {
  return error_of(syscall(SYS_linkat, AT_FDCWD, file, AT_FDCWD, name, AT_SYMLINK_FOLLOW));
}

struct Replacement {
  const char *file, *hidden, *target;
};

/// Gives 0 or an error number. A link cannot replace a file, so this takes two steps. It makes bare
/// system calls, since it may outlive the threads that hold the library's locks.
int replace_file(void* replacement) {
  const auto& [file, hidden, target] = *static_cast<const Replacement*>(replacement);
  if (const int error = give_name(file, hidden)) return error;
  const int error = error_of(syscall(SYS_renameat2, AT_FDCWD, hidden, AT_FDCWD, target, 0));
  if (error != 0) syscall(SYS_unlinkat, AT_FDCWD, hidden, 0);
  return error;
}

/// Gives what `work` does, and lets no signal stop it halfway. To block them is not enough, since
/// one that reaches any thread ends them all. So it runs in a child that shares this memory, as
/// under `vfork`, and whose end sends no SIGCHLD. Where there can be no child, it runs here.
int without_interruption(int (*work)(void*), void* argument) {
  constexpr std::size_t kStackBytes = std::size_t{64} << 10;
  std::vector<std::byte> stack(kStackBytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child = __clone(work, stack.data() + kStackBytes, CLONE_VM | CLONE_VFORK, argument);
  int result = EINTR;
  if (child < 0) {
    result = work(argument);
  } else if (int status = 0; waitpid(child, &status, __WALL) == child && WIFEXITED(status)) {
    result = WEXITSTATUS(status);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

}  // namespace

DraftFile::DraftFile(std::filesystem::path target) : target_(std::move(target)) {
  const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
  std::random_device random;
  hidden_ = folder / fmt::format(".topos-{:08x}{:08x}.tmp", random(), random());
  file_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kReadAndWriteForAll));
  if (file_ && ::access(file_.path().c_str(), F_OK) == 0) return;

  sweeper_.emplace(hidden_);
  const int named =
      ::open(hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kReadAndWriteForAll);
  expect_no_error(error_of(named));
  file_ = Descriptor(named);
}

DraftFile::~DraftFile() {
  if (!sweeper_) return;
  file_ = Descriptor();  // NFS keeps an open file under another name.
  unlink(hidden_.c_str());
}

void DraftFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (error_of(written) == EINTR) continue;
    expect_no_error(error_of(written));
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void DraftFile::set_permissions(std::filesystem::perms permissions) {
  expect_no_error(error_of(fchmod(file_.number(), static_cast<mode_t>(permissions))));
}

void DraftFile::sync() { expect_no_error(error_of(fsync(file_.number()))); }

void DraftFile::publish() {
  if (sweeper_) return expect_no_error(error_of(std::rename(hidden_.c_str(), target_.c_str())));
  const std::string file = file_.path();
  const int error = give_name(file.c_str(), target_.c_str());
  if (error != EEXIST) return expect_no_error(error);
  Replacement replacement{file.c_str(), hidden_.c_str(), target_.c_str()};
  expect_no_error(without_interruption(replace_file, &replacement));
}

}  // namespace topos::detail
