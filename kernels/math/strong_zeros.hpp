// Products in which a zero factor wins over an infinity or a NaN. They differ from IEEE's only
// where that gives a NaN.

#pragma once

#include "kernels/math/arithmetic.hpp"

namespace topos::math {

template <Floating T>
TOPOS_FN T strong_multiply(T a, T b) {
  const T product = multiply(a, b);
  const T if_undefined = a == 0 || b == 0 ? T{0} : product;
  return abs(product) <= kInfinity<T> ? product : if_undefined;
}

/// The factors are a and 1 / b, so an infinite b is a zero.
template <Floating T>
TOPOS_FN T strong_divide(T a, T b) {
  const T quotient = divide(a, b);
  const T if_undefined = a == 0 || abs(b) == kInfinity<T> ? T{0} : quotient;
  return abs(quotient) <= kInfinity<T> ? quotient : if_undefined;
}

}  // namespace topos::math
