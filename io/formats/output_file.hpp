#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/runtime/draft_file.hpp"

namespace topos::io {

/// A file that appears whole at its path on `commit`, or leaves nothing. Failures are DeviceErrors.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces bytes that were written before.
  void overwrite(std::uint64_t offset, std::span<const std::byte> bytes);
  void commit();

 private:
  template <class Work>
  void attempt(const Work& work) const;
  [[noreturn]] void fail(std::string_view cause) const;

  std::string name_;
  std::filesystem::path target_;
  std::optional<detail::DraftFile> draft_;
  std::uint64_t length_ = 0;
};

}  // namespace topos::io
