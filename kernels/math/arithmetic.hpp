// Arithmetic with one exact answer: floats round once, integers wrap.

#pragma once

#include "kernels/math/native.hpp"
#include "kernels/math/types.hpp"

namespace topos::math {

namespace detail {

/// An integer as its unsigned type, where overflow wraps; a float as it is.
template <Numeric T>
TOPOS_FN auto wrapping(T x) {
  if constexpr (Integer<T>) {
    return static_cast<Bits<T>>(x);
  } else {
    return x;
  }
}

/// Whether the hardware's quotient of a by b is undefined.
template <Integer T>
TOPOS_FN bool division_traps(T a, T b) {
  return b == 0 || (Signed<T> && a == kLowest<T> && b == static_cast<T>(-1));
}

}  // namespace detail

template <Numeric T>
TOPOS_FN T add(T a, T b) {
  return native::computed(static_cast<T>(detail::wrapping(a) + detail::wrapping(b)));
}

template <Numeric T>
TOPOS_FN T subtract(T a, T b) {
  return native::computed(static_cast<T>(detail::wrapping(a) - detail::wrapping(b)));
}

template <Numeric T>
TOPOS_FN T multiply(T a, T b) {
  return native::computed(static_cast<T>(detail::wrapping(a) * detail::wrapping(b)));
}

template <Numeric T>
TOPOS_FN T negate(T x) {
  return static_cast<T>(-detail::wrapping(x));
}

/// a * b + c, rounded once.
template <Numeric T>
TOPOS_FN T fma(T a, T b, T c) {
  if constexpr (Floating<T>) {
    return native::computed(native::fma(a, b, c));
  } else {
    return add(multiply(a, b), c);
  }
}

/// Integers truncate; x / 0 has every bit set, and the lowest value over -1 wraps to itself.
template <Numeric T>
TOPOS_FN T divide(T a, T b) {
  if constexpr (Floating<T>) {
    return native::computed(a / b);
  } else {
    const T divisor = detail::division_traps(a, b) ? T{1} : b;
    return b == 0 ? static_cast<T>(~T{0}) : static_cast<T>(a / divisor);
  }
}

/// The lowest signed integer wraps to itself.
template <Numeric T>
TOPOS_FN T abs(T x) {
  if constexpr (Floating<T>) {
    return native::abs(x);
  } else if constexpr (Signed<T>) {
    return x < 0 ? negate(x) : x;
  } else {
    return x;
  }
}

/// -1 or 1; a zero or a NaN is returned as it is.
template <Numeric T>
TOPOS_FN T sign(T x) {
  if constexpr (Unsigned<T>) {
    return static_cast<T>(x != 0);
  } else {
    const T unless_negative = x > 0 ? T{1} : x;
    return x < 0 ? T{-1} : unless_negative;
  }
}

/// A NaN propagates, and -0 is less than +0.
template <Ordered T>
TOPOS_FN T maximum(T a, T b) {
  if constexpr (Floating<T>) {
    return native::maximum(a, b);
  } else {
    return a > b ? a : b;
  }
}

/// A NaN propagates, and -0 is less than +0.
template <Ordered T>
TOPOS_FN T minimum(T a, T b) {
  if constexpr (Floating<T>) {
    return native::minimum(a, b);
  } else {
    return a < b ? a : b;
  }
}

template <Floating T>
TOPOS_FN T sqrt(T x) {
  return native::computed(native::sqrt(x));
}

template <Floating T>
TOPOS_FN T floor(T x) {
  return native::floor(x);
}

template <Floating T>
TOPOS_FN T ceil(T x) {
  return native::ceil(x);
}

template <Floating T>
TOPOS_FN T trunc(T x) {
  return native::trunc(x);
}

/// To the nearest integer, halves to the even one.
template <Floating T>
TOPOS_FN T round(T x) {
  return native::rint(x);
}

/// What `divide` leaves over, with the sign of a. Modulo 0 it is a.
template <Integer T>
TOPOS_FN T fmod(T a, T b) {
  return subtract(a, multiply(divide(a, b), b));
}

/// The exact remainder with the sign of a, by long division in digits that fill a significand.
template <Floating T>
TOPOS_FN T fmod(T a, T b) {
  constexpr T kRadix = Format<T>::kSmallestNormal;  // 2 to the number of fraction bits
  T rest = abs(a);
  T divisor = abs(b);
  if (rest < divisor) {
    return a;
  }
  if (!(rest < kInfinity<T> && divisor > 0)) {
    return kNan<T>;
  }
  int digits = 1;
  for (; divisor * kRadix <= rest; divisor *= kRadix) {
    ++digits;
  }
  for (; digits > 0; --digits, divisor *= 1 / kRadix) {
    // The rounded quotient gives the digit or one more; either way the difference is exact.
    rest = fma(-trunc(rest / divisor), divisor, rest);
    rest = rest < 0 ? rest + divisor : rest;
  }
  return native::copysign(rest, a);
}

/// The remainder with the sign of b, as in NumPy and Python. An integer modulo 0 is a.
template <Numeric T>
TOPOS_FN T remainder(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (Unsigned<T>) {
    return rest;
  } else {
    const T floored = rest != 0 && (rest < 0) != (b < 0) ? add(rest, b) : rest;
    if constexpr (Floating<T>) {
      return native::copysign(floored, b);
    } else {
      return floored;
    }
  }
}

}  // namespace topos::math
