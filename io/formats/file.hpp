#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/tensor/fail.hpp"

namespace topos::io {

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

/// A regular file, read from its start.
class InputFile {
 public:
  /// Throws InputError if the file cannot be opened.
  explicit InputFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  /// The bytes not yet read. Compare an announced size with it before allocating.
  std::uint64_t remaining() const { return remaining_; }

  void read(std::span<std::byte> into);
  /// `bytes` is at most `remaining()`.
  void skip(std::uint64_t bytes);
  std::string read_text(std::uint64_t bytes);

  /// Throws an InputError that starts with the file's name.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    detail::fail("{}: {}", name_, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  std::string name_;
  std::uint64_t remaining_ = 0;
  Stream stream_;
};

std::string lower_case(std::string_view text);

/// A file's text as a message shows it: in quotes, escaped, and cut if it is long.
std::string excerpt(std::string_view text);

}  // namespace topos::io
