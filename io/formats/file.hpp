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

/// Whether a path may be a pipe or "-". One that another file names may not, since it could block.
enum class Pipes : std::uint8_t { refused, read };

/// Whether `path` is "-", for standard input, or is there but is neither a file nor a folder.
bool is_pipe(const std::filesystem::path& path);
/// What messages call the input at `path`.
std::string input_name(const std::filesystem::path& path);

/// A file, read from its start. A pipe is taken into memory first.
class InputFile {
 public:
  /// Throws InputError if the file cannot be opened.
  explicit InputFile(const std::filesystem::path& path, Pipes pipes = Pipes::refused);
  InputFile(std::string name, std::string content);

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }
  std::uint64_t position() const { return position_; }
  /// The bytes not yet read. Compare an announced size with it before allocating.
  std::uint64_t remaining() const { return size_ - position_; }
  /// The first bytes, by which a kind of file is known.
  std::string_view head() const { return head_; }

  void read(std::span<std::byte> into);
  /// `position` is at most `size()`.
  void seek(std::uint64_t position);
  void skip(std::uint64_t bytes) { seek(position_ + bytes); }
  std::string read_text(std::uint64_t bytes);

  /// If the file is of a well-known kind that a reader may be handed by mistake, throws an
  /// InputError that says which, and how to convert it.
  void refuse_foreign() const;

  /// Throws an InputError that starts with the file's name. A foreign file is refused as such.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    refuse_foreign();
    detail::fail("{}: {}", name_, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  std::string name_;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
  std::string head_;
  /// Null if the bytes are in `content_`.
  Stream stream_;
  std::string content_;
};

std::string lower_case(std::string_view text);

/// A file's text as a message shows it: in quotes, escaped, and truncated if it is long.
std::string excerpt(std::string_view text);

}  // namespace topos::io
