// A process that is ended while it saves leaves the last file, and nothing else.

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/runtime/descriptor.hpp"
#include "io/formats/output_file.hpp"
#include "tests/io/files.hpp"
#include "topos/io.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;

class Interruption : public testing::Test {
 protected:
  /// Runs `work` in a child, and gives the signal that ended it, or 0. `meanwhile` is given the
  /// child. A process that the child started may outlive it, so this waits for those too.
  template <class Work, class Meanwhile = void (*)(pid_t)>
  static int ending_of(Work work, Meanwhile meanwhile = [](pid_t) {}) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) return -1;
    const detail::Descriptor all_ended(ends[0]);
    detail::Descriptor inherited(ends[1]);
    const pid_t child = fork();
    if (child == 0) {
      std::signal(SIGINT, SIG_DFL);  // A shell's background jobs ignore it.
      work();
      std::_Exit(0);
    }
    if (child < 0) return -1;
    meanwhile(child);
    int status = 0;
    waitpid(child, &status, 0);
    inherited = detail::Descriptor();
    constexpr int kPatienceMs = 60'000;
    pollfd hangup{.fd = all_ended.number()};
    EXPECT_EQ(poll(&hangup, 1, kPatienceMs), 1) << "a process that the child started lives on";
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
  }

  /// From here on, this process finds every file system as it would find NFS.
  static void refuse_unnamed_files() {
    std::array<sock_filter, 6> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog filter{rules.size(), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
      std::_Exit(1);
    }
  }

  /// The kernel sends this process SIGTERM from within the call that makes the name.
  static void terminate_at_first_new_name(const std::filesystem::path& folder) {
    const int events = inotify_init1(0);
    if (inotify_add_watch(events, folder.c_str(), IN_CREATE) < 0 ||
        fcntl(events, F_SETOWN, getpid()) != 0 || fcntl(events, F_SETSIG, SIGTERM) != 0 ||
        fcntl(events, F_SETFL, O_ASYNC) != 0) {
      std::_Exit(1);
    }
  }

  void expect_only(const std::string& text) const {
    EXPECT_THAT(scratch.names(), ElementsAreArray({"saved"}));
    EXPECT_EQ(scratch.read("saved"), text);
  }

  Scratch scratch;
  std::string path = scratch.write("saved", "old");
};

TEST_F(Interruption, HalfAFileHasNoName) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    const auto save = [&] {
      io::OutputFile file(path);
      file.write("half");
      if (scratch.names().size() == 1) raise(signal);
    };
    EXPECT_EQ(ending_of(save), signal);
    expect_only("old");
  }
}

TEST_F(Interruption, NoMomentOfASaveLeavesAnything) {
  const auto save_for_ever = [&] {
    // A signal ends the process through any thread that does not block it.
    const std::jthread bystander(pause);
    for (;;) io::save_text(path, "old");
  };
  for (int trial = 0; trial < 100 && !HasFailure(); ++trial) {
    const auto interrupt = [&](pid_t child) {
      std::this_thread::sleep_for(std::chrono::microseconds(3000 + 37 * trial));
      kill(child, SIGTERM);
    };
    EXPECT_EQ(ending_of(save_for_ever, interrupt), SIGTERM);
    expect_only("old");
  }
}

TEST_F(Interruption, ASaveThatHasNamedItsDraftIsFinished) {
  const auto save = [&] {
    const std::jthread bystander(pause);
    terminate_at_first_new_name(std::filesystem::path(path).parent_path());
    io::save_text(path, "new");
    std::_Exit(0);
  };
  EXPECT_EQ(ending_of(save), SIGTERM);
  expect_only("new");
}

TEST_F(Interruption, WithoutUnnamedFilesTheHiddenOneIsSweptAway) {
  const auto die_midway = [&] {
    refuse_unnamed_files();
    io::save_text(path, "new");
    io::OutputFile file(path);
    file.write("half");
    if (scratch.names().size() == 2) raise(SIGTERM);
  };
  EXPECT_EQ(ending_of(die_midway), SIGTERM);
  expect_only("new");
}

TEST_F(Interruption, TheProgramKeepsItsSignals) {
  const auto save = [&] {
    sigset_t children, pending, blocked;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &children, nullptr);
    io::save_text(path, "new");
    sigpending(&pending);
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    if (sigismember(&pending, SIGCHLD) != 0 || sigismember(&blocked, SIGTERM) != 0) std::_Exit(1);
    if (std::signal(SIGINT, SIG_DFL) != SIG_DFL) std::_Exit(2);
  };
  EXPECT_EQ(ending_of(save), 0);
  expect_only("new");
}

}  // namespace
}  // namespace topos::test
