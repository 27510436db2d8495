// What the transcendental functions are built from: polynomials, numbers held as the sum of two
// floats, and exponents moved in and out of floats without a conversion instruction.

#pragma once

#include "kernels/math/arithmetic.hpp"
#include "kernels/math/types.hpp"

namespace topos::math::detail {

/// The polynomial in x with these coefficients, the constant first.
template <class T, class... Rest>
TOPOS_FN T horner(T x, T first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return fma(horner(x, rest...), x, first);
  }
}

/// The number high + low, where low is much the smaller: about twice the digits of T.
template <Floating T>
struct Pair {
  T high;
  T low;
};

/// a + b exactly, given that a is 0 or at least as large as b.
template <Floating T>
TOPOS_FN Pair<T> ordered_sum(T a, T b) {
  const T sum = a + b;
  return {sum, b - (sum - a)};
}

/// a + b exactly.
template <Floating T>
TOPOS_FN Pair<T> exact_sum(T a, T b) {
  const T sum = a + b;
  const T from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// a * b, exactly unless it underflows.
template <Floating T>
TOPOS_FN Pair<T> exact_product(T a, T b) {
  const T product = a * b;
  return {product, fma(a, b, -product)};
}

/// a + b, given that a is 0 or at least as large as b.
template <Floating T>
TOPOS_FN Pair<T> ordered_sum(Pair<T> a, Pair<T> b) {
  const Pair<T> sum = ordered_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <Floating T>
TOPOS_FN Pair<T> product(Pair<T> a, T b) {
  const Pair<T> leading = exact_product(a.high, b);
  return {leading.high, fma(a.low, b, leading.low)};
}

template <Floating T>
TOPOS_FN Pair<T> product(Pair<T> a, Pair<T> b) {
  const Pair<T> leading = product(a, b.high);
  return {leading.high, fma(a.high, b.low, leading.low)};
}

template <Floating T>
TOPOS_FN Pair<T> reciprocal(Pair<T> x) {
  const T estimate = 1 / x.high;
  const T residue = fma(-estimate, x.low, fma(-estimate, x.high, T{1}));
  return {estimate, residue * estimate};
}

template <Floating T>
TOPOS_FN T rounded(Pair<T> x) {
  return x.high + x.low;
}

/// Floats near this one are 1 apart, so adding it rounds a small number to an integer and leaves
/// that integer, in two's complement, in the low bits of the sum.
template <Floating T>
inline constexpr T kShifter = 1.5 * Format<T>::kSmallestNormal;

/// x, or the bound that it exceeds. A NaN passes through.
template <Floating T>
TOPOS_FN T at_most(T x, T bound) {
  return bound < x ? bound : x;
}

template <Floating T>
TOPOS_FN T at_least(T x, T bound) {
  return bound > x ? bound : x;
}

}  // namespace topos::math::detail
