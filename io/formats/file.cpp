#include "io/formats/file.hpp"

#include <cerrno>
#include <system_error>

#include <unistd.h>

namespace topos::io {

namespace fs = std::filesystem;

namespace {
std::string last_error() { return std::generic_category().message(errno); }
}  // namespace

InputFile::InputFile(const fs::path& path) : name_(path.string()) {
  std::error_code error;
  remaining_ = fs::file_size(path, error);
  if (error) fail("cannot read: {}", error.message());
  stream_.reset(std::fopen(path.c_str(), "rbe"));
  if (!stream_) fail("cannot read: {}", last_error());
}

void InputFile::read(std::span<std::byte> into) {
  if (into.empty()) return;
  if (into.size() > remaining_) fail("expected {} more bytes, found {}", into.size(), remaining_);
  if (std::fread(into.data(), 1, into.size(), stream_.get()) != into.size()) {
    const bool ended = std::feof(stream_.get()) != 0;
    detail::fail<DeviceError>("{}: cannot read: {}", name_,
                              ended ? "the file shrank while it was open" : last_error());
  }
  remaining_ -= into.size();
}

void InputFile::skip(std::uint64_t bytes) {
  if (fseeko(stream_.get(), static_cast<off_t>(bytes), SEEK_CUR) != 0) {
    detail::fail<DeviceError>("{}: cannot read: {}", name_, last_error());
  }
  remaining_ -= bytes;
}

std::string InputFile::read_text(std::uint64_t bytes) {
  std::string text(bytes, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace topos::io
