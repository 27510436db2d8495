#pragma once

// The most that a file may ask for. Each is far above real use, and is checked before the work or
// the memory that it bounds.

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "core/tensor/fail.hpp"
#include "topos/shape.hpp"

namespace topos::io {

/// NumPy's own limit.
inline constexpr std::size_t kMostAxes = 64;
/// Each is room for the entries of 100,000 tensors.
inline constexpr std::uint64_t kMostHeaderBytes = std::uint64_t{16} << 20;
inline constexpr int kMostHeaderValues = 1 << 20;
/// Of the lists and objects in a JSON header, which needs three.
inline constexpr int kDeepestHeader = 16;
inline constexpr std::uint64_t kMostTensorBytes = std::uint64_t{1} << 40;

/// A pipe is held in memory, and may never end.
inline constexpr std::uint64_t kMostPipedBytes = std::uint64_t{2} << 30;
/// Of a zip archive, and of each member. Past this Python writes Zip64 records, whose sizes minizip
/// 1.1 does not read on 64-bit systems.
inline constexpr std::uint64_t kMostZipBytes = (std::uint64_t{2} << 30) - 1;
inline constexpr std::int64_t kMostFields = 1 << 24;

/// Data shrinks by a small factor, unless it is nearly all zeros; a bomb shrinks a thousandfold.
inline void check_unpacked_bytes(std::string_view file, std::uint64_t packed,
                                 std::uint64_t unpacked) {
  constexpr std::uint64_t kAlwaysAllowed = std::uint64_t{1} << 30;
  constexpr std::uint64_t kMostGrowth = 100;
  if (const std::uint64_t most = std::max(kAlwaysAllowed, kMostGrowth * packed); unpacked > most) {
    detail::fail("{}: its {} bytes unpack to more than the limit of {}; save it uncompressed", file,
                 packed, most);
  }
}

inline void check_rank(std::size_t rank) {
  if (rank > kMostAxes) detail::fail("a tensor has {} axes; the limit is {}", rank, kMostAxes);
}

/// Throws InputError for too many axes, as for any other impossible shape.
inline Shape limited_shape(std::vector<std::int64_t> lengths) {
  check_rank(lengths.size());
  return {std::move(lengths)};
}

inline void check_tensor_bytes(std::string_view file, DType dtype, const Shape& shape) {
  if (const std::uint64_t bytes = shape.elements() * size_of(dtype); bytes > kMostTensorBytes) {
    detail::fail("{}: a dense {}{} takes {} bytes; the limit is {}", file, dtype, shape, bytes,
                 kMostTensorBytes);
  }
}

}  // namespace topos::io
