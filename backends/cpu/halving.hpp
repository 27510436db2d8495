#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/loop.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {

/// The distance between the rows that the next level of a reduction's tree joins. `rows` is at
/// least 2.
inline std::int64_t half_of(std::int64_t rows) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows - 1)));
}

/// The lines that fill the widest vector of f32.
inline constexpr std::int64_t kLinesOfAVector = 16;

/// Whether innermost lines had better be transposed, so that each SIMD lane takes one line. The
/// last levels of one line's tree leave most of a vector idle, which only a long line makes up for.
inline bool pays_to_transpose(std::int64_t lines, std::int64_t length) {
  constexpr std::int64_t kLongestOfFew = 64, kLongest = 512;
  static_assert(kLongest <= kReduceBlock, "a transposed line is one block");
  return length <= (lines < kLinesOfAVector ? kLongestOfFew : kLongest);
}

/// How many are transposed at once: whole vectors of them, within L1 if that can be.
inline std::int64_t lines_to_transpose(std::int64_t length) {
  constexpr std::uint64_t kInL1 = 4096;
  return std::max<std::int64_t>(std::bit_floor(kInL1 / length), kLinesOfAVector);
}

/// Reduces `rows` rows of `width` elements of `size` bytes, which lie side by side, into the first.
inline void reduce_rows(Loop combine, std::size_t size, std::byte* data, std::int64_t rows,
                        std::int64_t width) {
  for (; rows > 1; rows = half_of(rows)) {
    const std::int64_t half = half_of(rows);
    combine(data, {data, data + half * width * size}, (rows - half) * width);
  }
}

}  // namespace topos::detail::cpu
