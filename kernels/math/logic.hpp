// Comparisons, bitwise operations and selection.

#pragma once

#include "kernels/math/types.hpp"

namespace topos::math {

/// A type whose bits can be combined.
template <class T>
concept Bitwise = Integer<T> || Boolean<T>;

template <Ordered T>
TOPOS_FN bool equal(T a, T b) {
  return a == b;
}

template <Ordered T>
TOPOS_FN bool not_equal(T a, T b) {
  return a != b;
}

template <Ordered T>
TOPOS_FN bool less(T a, T b) {
  return a < b;
}

template <Ordered T>
TOPOS_FN bool less_equal(T a, T b) {
  return a <= b;
}

template <Bitwise T>
TOPOS_FN T bit_and(T a, T b) {
  return static_cast<T>(a & b);
}

template <Bitwise T>
TOPOS_FN T bit_or(T a, T b) {
  return static_cast<T>(a | b);
}

template <Bitwise T>
TOPOS_FN T bit_xor(T a, T b) {
  return static_cast<T>(a ^ b);
}

template <Bitwise T>
TOPOS_FN T bit_not(T x) {
  if constexpr (Boolean<T>) {
    return !x;
  } else {
    return static_cast<T>(~x);
  }
}

/// A count that is negative, or the width or more, shifts every bit out.
template <Integer T>
TOPOS_FN T shift_left(T x, T count) {
  const auto places = static_cast<Bits<T>>(count);
  return static_cast<T>(places < kWidth<T> ? static_cast<Bits<T>>(x) << places : 0);
}

/// Signed types shift in copies of the sign. A count that is negative, or the width or more,
/// shifts every bit out, which leaves 0 or -1.
template <Integer T>
TOPOS_FN T shift_right(T x, T count) {
  const auto places = static_cast<Bits<T>>(count);
  if constexpr (Signed<T>) {
    return static_cast<T>(x >> (places < kWidth<T> ? places : kWidth<T> - 1));
  } else {
    return static_cast<T>(places < kWidth<T> ? x >> places : 0);
  }
}

template <Scalar T, Boolean Condition>
TOPOS_FN T select(Condition condition, T if_true, T if_false) {
  if constexpr (Half<T>) {
    return {condition ? if_true.bits : if_false.bits};
  } else {
    return condition ? if_true : if_false;
  }
}

}  // namespace topos::math
