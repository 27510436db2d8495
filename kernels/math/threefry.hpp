// The counter-based generator of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
// as 1, 2, 3" (2011).

#pragma once

#include "kernels/math/types.hpp"

namespace topos::math {
namespace detail {

struct ThreefryState {
  u32 first, second;

  /// Four rounds with these rotations, and then the key's injection number `count`.
  template <int... kRotations>
  TOPOS_FN void rounds(u32 first_key, u32 second_key, u32 count) {
    ((first += second, second = (second << kRotations | second >> (32 - kRotations)) ^ first), ...);
    first += first_key;
    second += second_key + count;
  }
};

}  // namespace detail

/// Threefry-2x32 with 20 rounds. The first word of each pair is the high half.
template <class T>
  requires kSame<T, u64>
TOPOS_FN T threefry(T key, T counter) {
  constexpr u32 kParity = 0x1BD11BDA;
  const auto high = static_cast<u32>(key >> 32);
  const auto low = static_cast<u32>(key);
  const u32 parity = high ^ low ^ kParity;
  detail::ThreefryState state{static_cast<u32>(counter >> 32) + high,
                              static_cast<u32>(counter) + low};
  state.rounds<13, 15, 26, 6>(low, parity, 1);
  state.rounds<17, 29, 16, 24>(parity, high, 2);
  state.rounds<13, 15, 26, 6>(high, low, 3);
  state.rounds<17, 29, 16, 24>(low, parity, 4);
  state.rounds<13, 15, 26, 6>(parity, high, 5);
  return u64{state.first} << 32 | state.second;
}

}  // namespace topos::math
