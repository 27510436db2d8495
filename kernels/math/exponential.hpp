// exp and expm1. Both write x as n ln(2) + r, take a polynomial in r and scale it by 2^n.

#pragma once

#include "kernels/math/coefficients.hpp"
#include "kernels/math/extended.hpp"

namespace topos::math {

namespace detail {

/// exp rounds to 0 below the first and to infinity above the second. The first is as low as
/// `Binade` goes: its factors are then 0, so exp(-infinity) meets no slow underflow on a CPU.
template <Floating T>
inline constexpr T kExpLowest = kSame<T, f32> ? -176 : -1418;
template <Floating T>
inline constexpr T kExpHighest = kSame<T, f32> ? 89 : 710;

/// From here on exp(-x) is lost when added to 1.
template <Floating T>
inline constexpr T kExpNegligible = kSame<T, f32> ? 18 : 38;

/// The power of two nearest to exp(x), for x from kExpLowest to kExpHighest.
template <Floating T>
class Binade {
 public:
  TOPOS_FN explicit Binade(T x) : shifted_(fma(x, Constants<T>::kLog2E, kOffset)) {}

  /// The n of 2^n.
  TOPOS_FN T exponent() const { return shifted_ - kOffset; }

  /// 2^n, which must be a normal number.
  TOPOS_FN T value() const { return from_field(field() - Format<T>::kBias); }

  /// 2^-n, which must be a normal number.
  TOPOS_FN T reciprocal() const { return from_field(3 * Format<T>::kBias - field()); }

  /// x 2^n for x near 1, rounded once. Two factors reach the subnormals and infinity.
  TOPOS_FN T scale(T x) const {
    const Bits<T> half = field() >> 1;
    return x * from_field(half) * from_field(field() - half);
  }

 private:
  static constexpr T kOffset = kShifter<T> + 2 * Format<T>::kBias;

  /// n plus twice the bias, under bits that `from_field` shifts out.
  TOPOS_FN Bits<T> field() const { return bit_cast<Bits<T>>(shifted_); }

  static TOPOS_FN T from_field(Bits<T> biased) {
    return bit_cast<T>(biased << Format<T>::kFractionBits);
  }

  T shifted_;
};

/// exp(x) / 2^n, to about 1 ulp.
template <Floating T>
TOPOS_FN T exp_significand(T x, T n) {
  const T r = fma(n, -Constants<T>::kLn2.low, fma(n, -Constants<T>::kLn2.high, x));
  return fma(fma(exp_series(r), r, T{1}), r, T{1});
}

/// exp(x) / 2^n - 1 + base, to a fraction of an ulp. The base is 0 or at least 1/2 in size. The
/// low part of the result is not yet small: it holds every term from r^2 on.
template <Floating T>
TOPOS_FN Pair<T> exp_significand_from(T base, Pair<T> x, T n) {
  const T exact = fma(n, -Constants<T>::kLn2.high, x.high);
  const Pair<T> r = ordered_sum(exact, fma(n, -Constants<T>::kLn2.low, x.low));
  const T tail = fma(fma(exp_series(r.high), r.high, r.low), r.high, r.low);
  const Pair<T> head = ordered_sum(base, r.high);
  return {head.high, head.low + tail};
}

}  // namespace detail

template <Floating T>
TOPOS_FN T exp(T x) {
  using namespace detail;
  const T bounded = at_most(at_least(x, kExpLowest<T>), kExpHighest<T>);
  const Binade<T> binade(bounded);
  return binade.scale(exp_significand(bounded, binade.exponent()));
}

/// exp(x) - 1, accurate near 0.
template <Floating T>
TOPOS_FN T expm1(T x) {
  using namespace detail;
  const T bounded = at_most(at_least(x, -kExpNegligible<T>), kExpHighest<T>);
  const Binade<T> binade(bounded);
  // The 1 is subtracted before scaling, as 2^-n, so that nothing is rounded before it cancels.
  const T base = bounded < kExpNegligible<T> ? 1 - binade.reciprocal() : 1;
  const T significand = rounded(exp_significand_from(base, {bounded, 0}, binade.exponent()));
  return native::copysign(binade.scale(significand), x);
}

}  // namespace topos::math
