#include "io/onnx/external.hpp"

#include <algorithm>

#include <boost/uuid/detail/sha1.hpp>

#include "core/tensor/parse.hpp"

namespace topos::io::onnx {

namespace fs = std::filesystem;

namespace {

std::uint64_t parse_size(const std::string& key, const std::string& text) {
  if (const auto size = detail::parse<std::uint64_t>(text)) return *size;
  detail::fail("expected a number of bytes as the {}, found {}", key, excerpt(text));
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

/// The SHA-1 of the next `bytes` of a file, in hexadecimal.
std::string checksum_of(InputFile& file, std::uint64_t bytes) {
  constexpr std::uint64_t kPiece = 1 << 20;
  boost::uuids::detail::sha1 hash;
  while (bytes > 0) {
    const std::string piece = file.read_text(std::min(bytes, kPiece));
    hash.process_bytes(piece.data(), piece.size());
    bytes -= piece.size();
  }
  boost::uuids::detail::sha1::digest_type words;
  hash.get_digest(words);
  std::string text;
  for (const auto word : words) text += fmt::format("{:0{}x}", word, 2 * sizeof(word));
  return text;
}

}  // namespace

Tensor ExternalData::read(const std::map<std::string, std::string>& entries, const Stored& stored) {
  std::string location;
  std::string checksum;
  std::uint64_t offset = 0;
  std::uint64_t length = stored.bytes();
  for (const auto& [key, value] : entries) {
    if (key == "location") {
      location = value;
    } else if (key == "offset") {
      offset = parse_size(key, value);
    } else if (key == "length") {
      length = parse_size(key, value);
    } else if (key == "checksum") {
      checksum = lower_case(value);
    } else {
      detail::fail("the external data key {} is not supported", excerpt(key));
    }
  }
  if (length != stored.bytes()) {
    detail::fail("{}{} takes {} bytes, but its external data has {}", stored.dtype, stored.shape,
                 stored.bytes(), length);
  }
  const fs::path path = confined(folder_, location);
  InputFile file(path);
  if (offset > file.remaining() || length > file.remaining() - offset) {
    file.fail("expected {} bytes from offset {}, but it has {} in all", length, offset,
              file.remaining());
  }
  if (!checksum.empty()) {
    if (!checksums_.contains(path)) checksums_[path] = checksum_of(file, file.size());
    // ONNX defines it as the file's, but it stands among the entries of one tensor.
    file.seek(offset);
    if (checksum != checksums_[path] && checksum != checksum_of(file, length)) {
      file.fail("the model expects the SHA-1 checksum {}, but the file has {}", excerpt(checksum),
                checksums_[path]);
    }
  }
  file.seek(offset);
  return read_elements(file, stored);
}

}  // namespace topos::io::onnx
