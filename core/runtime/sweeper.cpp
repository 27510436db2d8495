#include "core/runtime/sweeper.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <string>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

namespace topos::detail {

Sweeper::Sweeper(const std::filesystem::path& file) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor input(ends[0]);
  lifeline_ = Descriptor(ends[1]);

  // A terminal signals a whole process group, and a scheduler every process of a job.
  std::string shell = "/bin/sh", option = "-c", name = file.string();
  std::string script = R"(trap '' HUP INT QUIT TERM; read -r _; command -p rm -rf -- "$0")";
  const std::array<char*, 5> words{shell.data(), option.data(), script.data(), name.data()};
  const std::array<char*, 1> no_variables{};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.number(), STDIN_FILENO);
  if (posix_spawn(&child_, words[0], &actions, &attributes, words.data(), no_variables.data()) != 0)
    child_ = 0;
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
}

Sweeper::~Sweeper() {
  if (child_ == 0) return;
  kill(child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace topos::detail
