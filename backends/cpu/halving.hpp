#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/loop.hpp"

namespace topos::detail::cpu {

/// The distance between the rows that the next level of a reduction's tree joins. `rows` is at
/// least 2.
inline std::int64_t half_of(std::int64_t rows) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows - 1)));
}

/// Folds `rows` rows of `width` elements of `size` bytes, which lie side by side, into the first.
inline void fold_rows(Loop combine, std::size_t size, std::byte* data, std::int64_t rows,
                      std::int64_t width) {
  for (; rows > 1; rows = half_of(rows)) {
    const std::int64_t half = half_of(rows);
    combine(data, {data, data + half * width * size}, (rows - half) * width);
  }
}

}  // namespace topos::detail::cpu
