#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "core/runtime/descriptor.hpp"
#include "core/runtime/sweeper.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// A file that appears whole at its path on `publish`, or leaves nothing, however the process ends.
/// It installs no signal handler. Failures are std::system_errors.
///
/// It has no name until then. Where the file system has no such files, as on NFS, it has a hidden
/// one and a Sweeper.
class TOPOS_API DraftFile {
 public:
  explicit DraftFile(std::filesystem::path target);
  ~DraftFile();
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  /// In place of what the umask leaves of rw-rw-rw-.
  void set_permissions(std::filesystem::perms permissions);
  /// Waits until the disk has what was written.
  void sync();
  /// Replaces whatever file is at the path.
  void publish();

 private:
  std::filesystem::path target_;
  std::filesystem::path hidden_;
  Descriptor file_;
  /// Set if the file has the hidden name.
  std::optional<Sweeper> sweeper_;
};

}  // namespace topos::detail
