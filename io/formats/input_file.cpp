#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "io/formats/file.hpp"
#include "io/formats/foreign.hpp"
#include "io/formats/limits.hpp"

namespace topos::io {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t kHeadBytes = 128;

bool is_standard_input(const fs::path& path) { return path == "-"; }

template <class Kind>
[[noreturn]] void fail_reading(const std::string& name) {
  detail::fail<Kind>("{}: cannot read: {}", name, std::generic_category().message(errno));
}

std::string drained(std::FILE* pipe, const std::string& name) {
  std::string content;
  std::string piece(std::size_t{1} << 20, '\0');
  while (std::feof(pipe) == 0) {
    const std::size_t bytes = std::fread(piece.data(), 1, piece.size(), pipe);
    if (std::ferror(pipe) != 0) {
      if (errno != EINTR) fail_reading<InputError>(name);
      std::clearerr(pipe);
    }
    if (content.size() + bytes > kMostPipedBytes) {
      detail::fail("{}: it is longer than a pipe's limit of {} bytes; save it as a file", name,
                   kMostPipedBytes);
    }
    content.append(piece, 0, bytes);
  }
  if (content.empty()) detail::fail("{}: it is empty, or has been read already", name);
  return content;
}

}  // namespace

bool is_pipe(const fs::path& path) {
  std::error_code unknown;
  return is_standard_input(path) || fs::is_other(path, unknown);
}

std::string input_name(const fs::path& path) {
  return is_standard_input(path) ? "standard input" : path.string();
}

InputFile::InputFile(std::string name, std::string content)
    : name_(std::move(name)),
      size_(content.size()),
      head_(content, 0, kHeadBytes),
      content_(std::move(content)) {}

InputFile::InputFile(const fs::path& path, Pipes pipes) : name_(path.string()) {
  const bool is_piped = pipes == Pipes::read && is_pipe(path);
  if (is_piped && is_standard_input(path)) {
    *this = InputFile(input_name(path), drained(stdin, input_name(path)));
    return;
  }
  std::error_code error;
  if (!is_piped) size_ = fs::file_size(path, error);
  if (error) fail("cannot read: {}", error.message());
  stream_.reset(std::fopen(path.c_str(), "rbe"));
  if (!stream_) fail_reading<InputError>(name_);
  if (is_piped) {
    *this = InputFile(name_, drained(stream_.get(), name_));
    return;
  }
  head_ = read_text(std::min<std::uint64_t>(size_, kHeadBytes));
  seek(0);
}

void InputFile::read(std::span<std::byte> into) {
  if (into.empty()) return;
  if (into.size() > remaining()) fail("expected {} more bytes, found {}", into.size(), remaining());
  if (!stream_) {
    std::memcpy(into.data(), content_.data() + position_, into.size());
  } else if (std::fread(into.data(), 1, into.size(), stream_.get()) != into.size()) {
    if (std::feof(stream_.get()) == 0) fail_reading<DeviceError>(name_);
    detail::fail<DeviceError>("{}: cannot read: the file shrank while it was open", name_);
  }
  position_ += into.size();
}

void InputFile::seek(std::uint64_t position) {
  if (stream_ && fseeko(stream_.get(), static_cast<off_t>(position), SEEK_SET) != 0)
    fail_reading<DeviceError>(name_);
  position_ = position;
}

std::string InputFile::read_text(std::uint64_t bytes) {
  std::string text(bytes, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::refuse_foreign() const {
  if (const std::string_view kind = foreign_content(head_); !kind.empty())
    detail::fail("{}: {}", name_, kind);
}

}  // namespace topos::io
