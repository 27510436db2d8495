#pragma once

#include <filesystem>

#include <sys/types.h>

#include "core/runtime/descriptor.hpp"

namespace topos::detail {

/// A child process that removes a file or a folder if this process dies while the Sweeper lives.
/// It is a shell that waits for a pipe to close. Where none can be started, nothing is removed.
class Sweeper {
 public:
  explicit Sweeper(const std::filesystem::path& file);
  ~Sweeper();
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;

 private:
  Descriptor lifeline_;
  pid_t child_ = 0;
};

}  // namespace topos::detail
