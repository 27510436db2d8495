// The mean and variance of a set of numbers, from those of its parts (Chan, Golub and LeVeque).

#pragma once

#include "kernels/math/arithmetic.hpp"

namespace topos::math {

/// A shrunk variance, or sum of squares, is the negative of that of the numbers times this factor.
/// It replaces one whose sum overflows, and is in range for any finite numbers.
template <Floating T>
inline constexpr T kShrink = static_cast<T>(sizeof(T) == 4 ? 0x1p-96 : 0x1p-768);

template <Floating T>
struct Moments {
  T count;
  T mean;
  /// The sum of the squared distances from the mean. It is shrunk if that overflows.
  T squares;

  TOPOS_FN static Moments of(T x) { return {1, x, 0}; }

  TOPOS_FN T shrunk_squares() const {
    return squares < 0 ? squares : multiply(multiply(squares, kShrink<T>), -kShrink<T>);
  }

  TOPOS_FN T variance(bool stays_shrunk) const {
    constexpr T kGrow = 1 / kShrink<T>;
    const T quotient = abs(mean) < kInfinity<T> ? divide(squares, count) : kNan<T>;
    return quotient < 0 && !stays_shrunk ? multiply(multiply(quotient, kGrow), -kGrow) : quotient;
  }
};

/// `merge`, if neither part is shrunk and the result is in range. Squares that are not finite stay
/// so, and a tree of these merges need therefore check only its root.
template <Floating T>
TOPOS_FN Moments<T> merge_in_range(const Moments<T>& a, const Moments<T>& b) {
  const T count = a.count + b.count;
  const T share = b.count / count;
  const T distance = subtract(b.mean, a.mean);
  return {count, fma(distance, share, a.mean),
          fma(multiply(distance, a.count * share), distance, add(a.squares, b.squares))};
}

/// Whether `plain`, which `merge_in_range` gave, is the merge of `a` and `b`.
template <Floating T>
TOPOS_FN bool is_in_range(const Moments<T>& a, const Moments<T>& b, const Moments<T>& plain) {
  return a.squares >= 0 && b.squares >= 0 && plain.squares < kInfinity<T>;
}

/// `b` is not empty, and has no more elements than `a`. Equal means give exactly that mean.
template <Floating T>
TOPOS_FN Moments<T> merge(const Moments<T>& a, const Moments<T>& b) {
  const Moments<T> plain = merge_in_range(a, b);
  const T share = b.count / plain.count;
  // This mean keeps an infinity, and survives a distance that overflows.
  const T weighted = fma(b.mean, share, multiply(a.mean, 1 - share));
  const T distance = fma(b.mean, kShrink<T>, multiply(a.mean, -kShrink<T>));
  const T shrunk = fma(multiply(distance, -a.count * share), distance,
                       add(a.shrunk_squares(), b.shrunk_squares()));
  return {plain.count, abs(subtract(b.mean, a.mean)) < kInfinity<T> ? plain.mean : weighted,
          is_in_range(a, b, plain) ? plain.squares : shrunk};
}

}  // namespace topos::math
