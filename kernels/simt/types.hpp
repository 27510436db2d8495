#pragma once

// What the three implementations of kernels/simt.hpp have in common.

#include "kernels/math/types.hpp"

namespace topos::simt {

struct Index {
  unsigned x;
  unsigned y;
  unsigned z;
};

enum class Shuffle { index, down, up, butterfly };

/// The lane that `lane` reads in a shuffle within groups of `Width`.
template <Shuffle Kind, int Width>
TOPOS_FN int source_lane(int lane, int operand) {
  const int in_group = lane & (Width - 1);
  if constexpr (Kind == Shuffle::index) {
    return lane - in_group + (operand & (Width - 1));
  } else if constexpr (Kind == Shuffle::down) {
    return in_group + operand < Width ? lane + operand : lane;
  } else if constexpr (Kind == Shuffle::up) {
    return in_group >= operand ? lane - operand : lane;
  } else {
    return lane ^ operand;
  }
}

/// Keeps an argument out of template deduction.
template <class T>
struct Same {
  using Type = T;
};

/// The type that the compiler moves in one access. Each implementation adds the one of 16 bytes.
template <int Bytes>
struct Word;
template <>
struct Word<1> : Same<unsigned char> {};
template <>
struct Word<2> : Same<unsigned short> {};
template <>
struct Word<4> : Same<unsigned> {};
template <>
struct Word<8> : Same<unsigned long long> {};

}  // namespace topos::simt

#define TOPOS_PRAGMA(text) _Pragma(#text)
