#include "io/formats/file.hpp"

#include <cerrno>
#include <random>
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

OutputFile::OutputFile(const fs::path& path) : name_(path.string()) {
  // Through a symbolic link, it is the linked file that is replaced.
  std::error_code error;
  target_ = fs::weakly_canonical(path, error);
  if (error) fail(error.message());
  if (!target_.has_filename()) fail("the path names no file");
  if (const fs::file_status status = fs::status(target_, error); fs::exists(status)) {
    if (!fs::is_regular_file(status)) fail("it is not a regular file");
    if (access(target_.c_str(), W_OK) != 0) fail(last_error());
  }

  std::random_device random;
  temporary_ = target_.parent_path() / fmt::format(".topos-{:08x}{:08x}.tmp", random(), random());
  stream_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (!stream_) fail(last_error());
}

OutputFile::~OutputFile() {
  std::error_code ignored;  // After a commit there is nothing to remove.
  fs::remove(temporary_, ignored);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) fail(last_error());
}

void OutputFile::commit() {
  if (std::fflush(stream_.get()) != 0 || fsync(fileno(stream_.get())) != 0 ||
      std::fclose(stream_.release()) != 0) {
    fail(last_error());
  }
  std::error_code error;
  if (const fs::file_status old = fs::status(target_, error); fs::exists(old)) {
    fs::permissions(temporary_, old.permissions(), error);
    if (error) fail(error.message());
  }
  fs::rename(temporary_, target_, error);
  if (error) fail(error.message());
}

void OutputFile::fail(std::string_view cause) const {
  detail::fail<DeviceError>("{}: cannot write: {}", name_, cause);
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
