// What every kernel family uses. A family is a function template over a `Config`, which the
// generator prints: the step's types and sizes, its tiling, and its expressions.

#pragma once

#include "kernels/math/arithmetic.hpp"
#include "kernels/operands.hpp"
#include "kernels/simt.hpp"

namespace topos::kernels {

using simt::Pack;

/// Turns a kernel's references into addresses.
struct Memory {
  i64* table;
  const Reference* loads;

  template <class T>
  TOPOS_FN T* at(Reference reference) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(table) + number(reference));
  }

  TOPOS_FN i64 number(Reference reference) const {
    return table[reference.slot] + reference.offset;
  }

  /// What the expressions' load number `load` reads.
  TOPOS_FN const void* source(int load) const { return at<const char>(loads[load]); }
};

template <class T>
TOPOS_FN constexpr T lesser(T a, typename simt::Same<T>::Type b) {
  return a < b ? a : b;
}

/// a / b, rounded up.
template <class T>
TOPOS_FN constexpr T parts(T a, typename simt::Same<T>::Type b) {
  return (a + b - 1) / b;
}

/// How many of the `count` ascending `keys` are below `key` or, with `or_equal`, not above it.
template <class Key, class Index>
TOPOS_FN Index count_below(const Key* keys, Index count, Key key, bool or_equal) {
  Index low = 0;
  while (low < count) {
    const Index middle = low + (count - low) / 2;
    const Key other = keys[middle];
    if (other < key || (or_equal && other == key)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// The value that leaves the bits of any other unchanged when added to it: -0, or an integer 0.
template <class T>
inline constexpr T kNeutral = static_cast<T>(-0.0);

/// How many values of `T` fill the widest access.
template <class T>
inline constexpr int kPackOf = kPackBytes / sizeof(T);

// Grids and blocks have one axis. A grid may be smaller than its work, so kernels stride over it.

TOPOS_FN int thread_in_block() { return static_cast<int>(simt::thread_index().x); }
TOPOS_FN u32 block_in_grid() { return simt::block_index().x; }
TOPOS_FN u32 grid_blocks() { return simt::grid_size().x; }
TOPOS_FN u32 thread_in_grid() { return block_in_grid() * simt::block_size().x + thread_in_block(); }
TOPOS_FN u32 grid_threads() { return grid_blocks() * simt::block_size().x; }

/// Reads `N` neighbours in as few accesses as can be. `address` is aligned to each access.
template <int N, class T>
TOPOS_FN Pack<T, N> read_pack(const T* address) {
  if constexpr (N == 1) {
    return {{*address}};
  } else {
    constexpr int kPiece = lesser(N, kPackOf<T>);
    Pack<T, N> pack;
    TOPOS_UNROLL
    for (int first = 0; first < N; first += kPiece) {
      const Pack<T, kPiece> piece = simt::load<kPiece>(address + first);
      TOPOS_UNROLL
      for (int element = 0; element < kPiece; ++element) {
        pack[first + element] = piece[element];
      }
    }
    return pack;
  }
}

template <int N, class T>
TOPOS_FN void write_pack(T* address, const Pack<T, N>& pack) {
  if constexpr (N == 1) {
    *address = pack[0];
  } else {
    constexpr int kPiece = lesser(N, kPackOf<T>);
    TOPOS_UNROLL
    for (int first = 0; first < N; first += kPiece) {
      Pack<T, kPiece> piece;
      TOPOS_UNROLL
      for (int element = 0; element < kPiece; ++element) {
        piece[element] = pack[first + element];
      }
      simt::store(address + first, piece);
    }
  }
}

template <int N, class T>
TOPOS_FN Pack<T, N> repeated(T value) {
  Pack<T, N> pack;
  TOPOS_UNROLL
  for (int element = 0; element < N; ++element) {
    pack[element] = value;
  }
  return pack;
}

template <class T, int N>
TOPOS_FN Pack<T, N> add_packs(Pack<T, N> a, const Pack<T, N>& b) {
  TOPOS_UNROLL
  for (int element = 0; element < N; ++element) {
    a[element] = math::add(a[element], b[element]);
  }
  return a;
}

/// One more term of `N` dot products that share a factor.
template <class T, int N>
TOPOS_FN void accumulate(Pack<T, N>& sums, T factor, const Pack<T, N>& others) {
  TOPOS_UNROLL
  for (int element = 0; element < N; ++element) {
    sums[element] = math::fma(factor, others[element], sums[element]);
  }
}

}  // namespace topos::kernels
