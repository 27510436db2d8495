// Reduces an angle by quarter turns, keeping the digits of what is left however large the angle is
// and however close to a multiple of pi / 2.

#pragma once

#include "kernels/math/coefficients.hpp"
#include "kernels/math/extended.hpp"

namespace topos::math::detail {

/// The angle quadrant * pi / 2 + rest, with a rest of about pi / 4 at most. Only the quadrant's
/// two low bits count.
template <Floating T>
struct Angle {
  Bits<T> quadrant;
  Pair<T> rest;
};

/// Up to here three floats hold enough digits of pi / 2.
template <Floating T>
inline constexpr T kModerateAngle = kSame<T, f32> ? 0x1p15 : 0x1p30;

/// Cody and Waite's method: subtracts n pi / 2 a part at a time.
template <Floating T>
TOPOS_FN Angle<T> reduce_moderate_angle(T x) {
  const T shifted = fma(x, Constants<T>::kTwoOverPi, kShifter<T>);
  const T n = shifted - kShifter<T>;
  const T exact = fma(n, -Constants<T>::kHalfPi.high, x);
  const Pair<T> second = exact_product(n, -Constants<T>::kHalfPi.low);
  const Pair<T> head = exact_sum(exact, second.high);
  const T tail = fma(n, -Constants<T>::kHalfPiRest, head.low + second.low);
  return {bit_cast<Bits<T>>(shifted), ordered_sum(head.high, tail)};
}

/// The 64 bits of 2 / pi from a position, where position 64 is the first after the point.
TOPOS_FN u64 two_over_pi_bits(int position) {
  const int word = position / 64;
  const int offset = position % 64;
  // Two shifts, since one of 64 places is undefined.
  return (two_over_pi_word(word) << offset) | (two_over_pi_word(word + 1) >> 1 >> (63 - offset));
}

/// Payne and Hanek's method: multiplies the significand by 2 / pi in integers, leaving out the
/// leading bits, which add only whole turns. For a finite x of at least kModerateAngle.
template <Floating T>
TOPOS_FN Angle<T> reduce_huge_angle(T x) {
  using F = Format<f64>;
  const u64 bits = bit_cast<u64>(static_cast<f64>(x));
  const u64 significand = (bits & F::kFraction) | F::kSmallestNormal;
  const int exponent = static_cast<int>(bits >> F::kFractionBits) - F::kBias - F::kFractionBits;

  // upper:lower is x * 2 / pi modulo 4, with 2 bits before the point and 126 after.
  constexpr int kPoint = 62;
  const u64 first = two_over_pi_bits(exponent + kPoint);
  const u64 second = two_over_pi_bits(exponent + kPoint + 64);
  const u64 third = two_over_pi_bits(exponent + kPoint + 128);
  const u64 carried = native::multiply_high(significand, third);
  const u64 lower = significand * second + carried;
  const u64 upper =
      significand * first + native::multiply_high(significand, second) + (lower < carried ? 1 : 0);
  const u64 quadrant = (upper + (u64{1} << (kPoint - 1))) >> kPoint;
  const auto signed_upper = static_cast<i64>(upper - (quadrant << kPoint));

  // Each 32 bits convert exactly, and their sum as a pair survives any cancellation.
  constexpr u64 kHalfWord = 0xFFFFFFFF;
  const Pair<f64> head = exact_sum(static_cast<f64>(signed_upper >> 32) * 0x1p-30,
                                   static_cast<f64>(upper & kHalfWord) * 0x1p-62);
  const Pair<f64> tail = exact_sum(static_cast<f64>(lower >> 32) * 0x1p-94,
                                   static_cast<f64>(lower & kHalfWord) * 0x1p-126);
  constexpr Pair<f64> kHalfPi = Constants<f64>::kHalfPi;
  const Pair<f64> rest = product(ordered_sum(head, tail), kHalfPi);
  const auto high = static_cast<T>(rounded(rest));
  const auto low = static_cast<T>((rest.high - high) + rest.low);
  return {static_cast<Bits<T>>(quadrant), {high, low}};
}

/// For x that is not negative. Infinity leaves a NaN.
template <Floating T>
TOPOS_FN Angle<T> reduce_angle(T x) {
  if (x >= kModerateAngle<T> && x < kInfinity<T>) [[unlikely]] {
    return reduce_huge_angle(x);
  }
  return reduce_moderate_angle(x);
}

}  // namespace topos::math::detail
