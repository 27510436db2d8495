// log and log1p. Both write their argument as 2^k m, with m near 1, and add k ln(2) to a
// polynomial in m - 1.

#pragma once

#include "kernels/math/coefficients.hpp"
#include "kernels/math/extended.hpp"

namespace topos::math {

namespace detail {

/// The number 2^exponent * significand, with a significand from sqrt(1/2) to sqrt(2).
template <Floating T>
struct Decomposed {
  T exponent;
  T significand;
};

/// For a positive finite x.
template <Floating T>
TOPOS_FN Decomposed<T> decompose(T x) {
  using F = Format<T>;
  constexpr T kLift = F::kSmallestNormal;  // 2^kFractionBits makes any subnormal normal
  constexpr Bits<T> kLower = bit_cast<Bits<T>>(Constants<T>::kSqrtHalf);
  const bool subnormal = x < bit_cast<T>(F::kSmallestNormal);
  const T normal = x * (subnormal ? kLift : 1);
  const T bias = subnormal ? kShifter<T> + (F::kBias + F::kFractionBits) : kShifter<T> + F::kBias;
  // Moving sqrt(1/2) onto 1 makes the exponent field step where the significand should wrap.
  const Bits<T> moved = bit_cast<Bits<T>>(normal) + (bit_cast<Bits<T>>(T{1}) - kLower);
  const T shifted = bit_cast<T>(bit_cast<Bits<T>>(kShifter<T>) | (moved >> F::kFractionBits));
  return {shifted - bias, bit_cast<T>((moved & F::kFraction) + kLower)};
}

/// `logarithm` if x is positive and finite, and otherwise what log(x) is defined to be.
template <Floating T>
TOPOS_FN T with_log_limits(T x, T logarithm) {
  const T unless_positive = x == 0 ? -kInfinity<T> : kNan<T>;
  const T if_positive = x < kInfinity<T> ? logarithm : x;
  return x > 0 ? if_positive : unless_positive;
}

/// log(x) + correction, where the correction is no more than a rounding error of x.
template <Floating T>
TOPOS_FN T corrected_log(T x, T correction) {
  const Decomposed<T> parts = decompose(x);
  const T f = parts.significand - 1;
  const T tail = fma(f * f, log_series(f), fma(parts.exponent, Constants<T>::kLn2.low, correction));
  return with_log_limits(x, fma(parts.exponent, Constants<T>::kLn2.high, f + tail));
}

}  // namespace detail

template <Floating T>
TOPOS_FN T log(T x) {
  return detail::corrected_log(x, T{0});
}

/// log(1 + x), accurate near 0.
template <Floating T>
TOPOS_FN T log1p(T x) {
  const T sum = 1 + x;
  const T lost = x - (sum - 1);
  return native::copysign(detail::corrected_log(sum, lost / sum), x);
}

}  // namespace topos::math
