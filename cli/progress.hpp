#pragma once

#include <cstdio>
#include <string>

#include <unistd.h>

namespace topos::cli {

/// Shows what is being done, for as long as it lives, if standard error is a terminal.
class Progress {
 public:
  explicit Progress(const std::string& activity) {
    if (on_terminal_) std::fputs((activity + "...").c_str(), stderr);
  }
  ~Progress() {
    constexpr const char* kEraseLine = "\r\x1b[K";
    if (on_terminal_) std::fputs(kEraseLine, stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace topos::cli
