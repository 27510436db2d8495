#pragma once

// What the three implementations of kernels/simt.hpp have in common.

#include "kernels/math/types.hpp"

namespace topos::simt {

struct Index {
  unsigned x;
  unsigned y;
  unsigned z;
};

/// Keeps an argument out of template deduction.
template <class T>
struct Same {
  using Type = T;
};

/// The type that the compiler moves in one access. Each implementation adds the one of 16 bytes.
template <int Bytes>
struct Word : math::detail::Word<Bytes> {};
/// CUDA's atomics take this type, and not `unsigned long`.
template <>
struct Word<8> : Same<unsigned long long> {};

}  // namespace topos::simt

#define TOPOS_PRAGMA(text) _Pragma(#text)
