#include "io/onnx/external.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace topos::io::onnx {

namespace fs = std::filesystem;

namespace {

std::uint64_t parse_size(const std::string& key, const std::string& text) {
  std::uint64_t size = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, size);
  if (error != std::errc{} || stop != end) {
    detail::fail("expected a number of bytes as the {}, found {}", key, excerpt(text));
  }
  return size;
}

/// Links are followed first, so that one in an unpacked archive cannot lead outside either.
fs::path confined(const fs::path& folder, const std::string& location) {
  std::error_code error;
  const fs::path base = fs::canonical(folder, error);
  fs::path path;
  if (!error) path = fs::weakly_canonical(base / location, error);
  if (error) detail::fail("the external data {}: {}", excerpt(location), error.message());
  if (location.empty() || location.find('\0') != std::string::npos ||
      fs::path(location).is_absolute() || std::ranges::mismatch(base, path).in1 != base.end()) {
    detail::fail("expected external data inside the model's folder, found {}", excerpt(location));
  }
  return path;
}

}  // namespace

Tensor read_external(const fs::path& folder, const std::map<std::string, std::string>& entries,
                     const Stored& stored) {
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = stored.bytes();
  for (const auto& [key, value] : entries) {
    if (key == "location") {
      location = value;
    } else if (key == "offset") {
      offset = parse_size(key, value);
    } else if (key == "length") {
      length = parse_size(key, value);
    } else if (key != "checksum") {
      detail::fail("the external data key {} is not supported", excerpt(key));
    }
  }
  if (length != stored.bytes()) {
    detail::fail("{}{} takes {} bytes, but its external data has {}", stored.dtype, stored.shape,
                 stored.bytes(), length);
  }
  InputFile file(confined(folder, location));
  if (offset > file.remaining() || length > file.remaining() - offset) {
    file.fail("expected {} bytes from offset {}, but it has {} in all", length, offset,
              file.remaining());
  }
  file.skip(offset);
  return read_elements(file, stored);
}

}  // namespace topos::io::onnx
