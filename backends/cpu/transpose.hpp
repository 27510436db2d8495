#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace topos::detail::cpu {

/// Sets `to(c)[r] = from(r)[c]`, where both give the address of a row. Both sides are touched a
/// cache line at a time, so rows may lie any distance apart.
template <class T, class From, class To>
void transpose(std::int64_t rows, std::int64_t columns, From from, To to) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  constexpr std::int64_t kSide = 4;
  const auto one_by_one = [&](std::int64_t r0, std::int64_t r1, std::int64_t c0, std::int64_t c1) {
    for (std::int64_t r = r0; r < r1; ++r) {
      for (std::int64_t c = c0; c < c1; ++c) to(c)[r] = from(r)[c];
    }
  };
  if constexpr (sizeof(T) == 4) {
    using Four = std::uint32_t __attribute__((vector_size(16)));
    const std::int64_t whole_rows = rows / kSide * kSide;
    const std::int64_t whole_columns = columns / kSide * kSide;
    for (std::int64_t c0 = 0; c0 < whole_columns; c0 += kLine) {
      for (std::int64_t r = 0; r < whole_rows; r += kSide) {
        for (std::int64_t c = c0; c < std::min(c0 + kLine, whole_columns); c += kSide) {
          Four in[kSide];
          for (int i = 0; i < kSide; ++i) std::memcpy(&in[i], from(r + i) + c, sizeof(Four));
          const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
          const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
          const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
          const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
          const Four out[kSide]{__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                                __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                                __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                                __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
          for (int i = 0; i < kSide; ++i) std::memcpy(to(c + i) + r, &out[i], sizeof(Four));
        }
      }
    }
    one_by_one(0, whole_rows, whole_columns, columns);
    one_by_one(whole_rows, rows, 0, columns);
  } else {
    for (std::int64_t c = 0; c < columns; c += kLine)
      one_by_one(0, rows, c, std::min(c + kLine, columns));
  }
}

/// The rows of a matrix, for `transpose`.
template <class T>
auto rows_of(T* matrix, std::int64_t stride) {
  return [=](std::int64_t row) { return matrix + row * stride; };
}

}  // namespace topos::detail::cpu
