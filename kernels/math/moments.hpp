// The mean and variance of a set of numbers, from those of its parts (Chan, Golub and LeVeque).

#pragma once

#include "kernels/math/arithmetic.hpp"

namespace topos::math {

template <Floating T>
struct Moments {
  T count;
  T mean;
  /// The sum of the squared distances from the mean.
  T squares;

  TOPOS_FN static Moments of(T x) { return {1, x, 0}; }

  TOPOS_FN T variance() const {
    return abs(mean) < kInfinity<T> ? divide(squares, count) : kNan<T>;
  }
};

/// `b` is not empty, and has no more elements than `a`. Equal means give exactly that mean.
template <Floating T>
TOPOS_FN Moments<T> merge(const Moments<T>& a, const Moments<T>& b) {
  const T count = a.count + b.count;
  const T share = b.count / count;
  const T distance = subtract(b.mean, a.mean);
  // The second form keeps an infinity, and survives a distance that overflows.
  const T moved = fma(distance, share, a.mean);
  const T weighted = fma(b.mean, share, multiply(a.mean, 1 - share));
  return {count, abs(distance) < kInfinity<T> ? moved : weighted,
          fma(multiply(distance, a.count * share), distance, add(a.squares, b.squares))};
}

}  // namespace topos::math
