#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/formats/file.hpp"

namespace topos::io {

/// XXH3-128 of all that is added.
class Checksum {
 public:
  using Bytes = std::array<std::byte, sizeof(XXH128_canonical_t)>;

  Checksum() { XXH3_128bits_reset(&state_); }

  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) XXH3_128bits_update(&state_, bytes.data(), bytes.size());
  }
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }

  /// Reads on until only `spared` bytes are left.
  void add_rest(InputFile& file, std::uint64_t spared = 0) {
    constexpr std::uint64_t kPiece = 1 << 20;
    std::vector<std::byte> piece;
    while (file.remaining() > spared) {
      piece.resize(std::min(kPiece, file.remaining() - spared));
      file.read(piece);
      add(piece);
    }
  }

  /// The canonical, big-endian digest.
  Bytes result() const {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state_));
    return std::bit_cast<Bytes>(canonical);
  }

  /// The same in hexadecimal.
  std::string digits() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_{};
};

}  // namespace topos::io
