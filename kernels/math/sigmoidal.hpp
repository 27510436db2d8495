// tanh, sigmoid and erf: the S-shaped functions, whose tails come from exp.

#pragma once

#include "kernels/math/coefficients.hpp"
#include "kernels/math/exponential.hpp"
#include "kernels/math/extended.hpp"

namespace topos::math {

/// A polynomial near 0, and 1 - 2 / (exp(2x) + 1) where that no longer cancels.
template <Floating T>
TOPOS_FN T tanh(T x) {
  using namespace detail;
  const T size = at_most(abs(x), kExpNegligible<T>);
  const T square = size * size;
  const T inner = fma(square * tanh_series(square), size, size);
  const Binade<T> binade(2 * size);
  const T denominator = fma(exp_significand(2 * size, binade.exponent()), binade.value(), T{1});
  const T outer = fma(T{-2}, 1 / denominator, T{1});
  return native::copysign(size < Constants<T>::kTanhSplit ? inner : outer, x);
}

/// 1 / (1 + exp(-x)), as 2^n / (2^n + exp(-x) 2^n) with 2^n near exp(x). Plain arithmetic would
/// lose over 2 ulp in the three roundings, so the denominator is a pair.
template <Floating T>
TOPOS_FN T sigmoid(T x) {
  using namespace detail;
  const T bounded = at_most(at_least(x, kExpLowest<T>), kExpNegligible<T>);
  const Binade<T> binade(bounded);
  const Pair<T> decay = exp_significand_from(T{1}, {-bounded, 0}, -binade.exponent());
  const T one = bounded > -kExpNegligible<T> ? binade.value() : 0;
  const Pair<T> head = exact_sum(one, decay.high);
  const Pair<T> denominator = ordered_sum(head.high, head.low + decay.low);
  return binade.scale(rounded(reciprocal(denominator)));
}

/// A polynomial near 0, and 1 - exp(polynomial) beyond.
template <Floating T>
TOPOS_FN T erf(T x) {
  using namespace detail;
  const T size = at_most(abs(x), Constants<T>::kErfLimit);
  const T inner = fma(erf_series(size * size), size, size);
  const T log_erfc = log_erfc_series(size - Constants<T>::kErfSplit);
  const Binade<T> binade(log_erfc);
  const T outer = fma(-exp_significand(log_erfc, binade.exponent()), binade.value(), T{1});
  return native::copysign(size < Constants<T>::kErfSplit ? inner : outer, x);
}

}  // namespace topos::math
