// power. For floats it is exp(y log(x)) with the logarithm and the product held as pairs, since
// exp magnifies their relative error by the size of the product.

#pragma once

#include "kernels/math/coefficients.hpp"
#include "kernels/math/exponential.hpp"
#include "kernels/math/extended.hpp"
#include "kernels/math/logarithm.hpp"

namespace topos::math {

namespace detail {

/// log(x) with about 11 more bits than T has, from log(m) = 2 atanh((m - 1) / (m + 1)).
template <Floating T>
TOPOS_FN Pair<T> extended_log(T x) {
  constexpr Pair<T> kThird = Constants<T>::kThird;
  constexpr Pair<T> kLn2 = Constants<T>::kLn2;
  const Decomposed<T> parts = decompose(x);
  const T m = parts.significand;
  const Pair<T> s = product(reciprocal(ordered_sum(T{1}, m)), m - 1);
  const Pair<T> square = product(s, s);
  const T z = rounded(square);
  const Pair<T> series = ordered_sum(kThird.high, fma(z, atanh_series(z), kThird.low));
  const Pair<T> atanh = ordered_sum(s, product(product(square, s), series));
  const Pair<T> sum =
      ordered_sum(product(kLn2, parts.exponent), Pair<T>{2 * atanh.high, 2 * atanh.low});
  return {with_log_limits(x, sum.high), sum.low};
}

/// x^y for x that is not negative, unless the product y log(x) is 0 times infinity.
template <Floating T>
TOPOS_FN T power_of_magnitude(T x, T y) {
  const Pair<T> exponent = product(extended_log(x), y);
  const T high = at_most(at_least(exponent.high, kExpLowest<T>), kExpHighest<T>);
  const T low = high == exponent.high ? exponent.low : 0;
  const Binade<T> binade(high);
  return binade.scale(rounded(exp_significand_from(T{1}, {high, low}, binade.exponent())));
}

}  // namespace detail

/// x^y, with the special cases of C's pow.
template <Floating T>
TOPOS_FN T power(T x, T y) {
  const T size = abs(x);
  // 1 to an infinite power is 1, which the product of infinity and log(1) would not give.
  const T magnitude = detail::power_of_magnitude(size, size == 1 ? T{0} : y);
  const bool whole = trunc(y) == y;
  const T odd_sign = trunc(y / 2) == y / 2 ? 1 : x;
  const T if_whole = native::copysign(magnitude, odd_sign);
  const T if_negative = size < kInfinity<T> ? kNan<T> : magnitude;
  const T if_fractional = x < 0 ? if_negative : magnitude;
  const T result = whole ? if_whole : if_fractional;
  return y == 0 ? 1 : result;
}

/// x^y, wrapping. A negative y gives the truncated value: 0 unless x is 1 or -1.
template <Integer T>
TOPOS_FN T power(T x, T y) {
  if constexpr (Signed<T>) {
    if (y < 0 && x != 1 && x != -1) {
      return 0;
    }
  }
  T result = 1;
  for (auto bits = static_cast<Bits<T>>(y); bits != 0; bits >>= 1) {
    result = (bits & 1) != 0 ? multiply(result, x) : result;
    x = multiply(x, x);
  }
  return result;
}

}  // namespace topos::math
