// sin, cos, tan and atan2, in radians.

#pragma once

#include "kernels/math/angle.hpp"
#include "kernels/math/coefficients.hpp"
#include "kernels/math/extended.hpp"

namespace topos::math {

namespace detail {

template <Floating T>
TOPOS_FN T sine(Angle<T> angle) {
  const auto [high, low] = angle.rest;
  const T square = high * high;
  const T of_rest = high + fma(high * square, sin_series(square), low);
  const T of_complement = 1 + fma(square, cos_series(square), -high * low);
  const T half_turn = (angle.quadrant & 1) != 0 ? of_complement : of_rest;
  return (angle.quadrant & 2) != 0 ? -half_turn : half_turn;
}

}  // namespace detail

template <Floating T>
TOPOS_FN T sin(T x) {
  return native::copysign(T{1}, x) * detail::sine(detail::reduce_angle(abs(x)));
}

template <Floating T>
TOPOS_FN T cos(T x) {
  const detail::Angle<T> angle = detail::reduce_angle(abs(x));
  return detail::sine<T>({angle.quadrant + 1, angle.rest});
}

template <Floating T>
TOPOS_FN T tan(T x) {
  using namespace detail;
  const Angle<T> angle = reduce_angle(abs(x));
  const auto [high, low] = angle.rest;
  const T square = high * high;
  const T tail = fma(high * square, tan_series(square), fma(low, square, low));
  const Pair<T> tangent = ordered_sum(high, tail);
  const T result = (angle.quadrant & 1) != 0 ? -rounded(reciprocal(tangent)) : tangent.high;
  return native::copysign(T{1}, x) * result;
}

/// The angle of the point (x, y), from -pi to pi, with the special cases of C's atan2. It is
/// measured from the nearest axis, so that the polynomial sees a slope of at most 1.
template <Floating T>
TOPOS_FN T atan2(T y, T x) {
  using namespace detail;
  const bool steep = abs(y) > abs(x);
  const T rise = steep ? abs(x) : abs(y);
  const T run = steep ? abs(y) : abs(x);
  const T diagonal = run == 0 ? 0 : 1;  // for 0 / 0 and infinity / infinity
  const T slope = rise == run ? diagonal : rise / run;

  // The axis lies 0, 1 or 2 quarter turns round; the slope leads away from it or back.
  const T side = native::copysign(T{1}, x);
  const T quarters = steep ? 1 : 1 - side;
  const T t = slope * (steep ? -side : side);
  const T square = t * t;
  const Pair<T> head = ordered_sum(quarters * Constants<T>::kHalfPi.high, t);
  const T tail =
      fma(t * square, atan_series(square), fma(quarters, Constants<T>::kHalfPi.low, head.low));
  return native::copysign(head.high + tail, y);
}

}  // namespace topos::math
