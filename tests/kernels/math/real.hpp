// MPFR as the oracle for floating results.

#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <mpfr.h>

#include "kernels/math/types.hpp"

namespace topos::math::test {

/// A number with far more digits and range than f64.
class Real {
 public:
  explicit Real(f64 x = 0) {
    mpfr_init2(value_, kDigits);
    mpfr_set_d(value_, x, MPFR_RNDN);
  }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;
  ~Real() { mpfr_clear(value_); }

  mpfr_ptr get() { return value_; }
  mpfr_srcptr get() const { return value_; }

  template <Floating T>
  T nearest() const {
    if constexpr (kSame<T, f32>) {
      return mpfr_get_flt(value_, MPFR_RNDN);
    } else {
      return mpfr_get_d(value_, MPFR_RNDN);
    }
  }

  /// How far `found` is from this number, in units of T's last place here. A wrong sign, and a
  /// missed or spurious NaN, infinity or exact zero, are infinitely far.
  template <Floating T>
  f64 ulps_from(T found) const {
    using Limits = std::numeric_limits<T>;
    constexpr f64 kWrong = std::numeric_limits<f64>::infinity();
    const T expected = nearest<T>();
    if (std::isnan(found) || std::isnan(expected)) {
      return std::isnan(found) && std::isnan(expected) ? 0 : kWrong;
    }
    if (std::signbit(found) != std::signbit(expected)) {
      return kWrong;
    }
    if (std::isinf(found) || std::isinf(expected) || mpfr_zero_p(value_) != 0) {
      return found == expected ? 0 : kWrong;
    }
    const long exponent = std::max<long>(mpfr_get_exp(value_), Limits::min_exponent);
    Real error;
    mpfr_sub_d(error.get(), value_, found, MPFR_RNDN);
    mpfr_mul_2si(error.get(), error.get(), Limits::digits - exponent, MPFR_RNDN);
    return std::abs(error.nearest<f64>());
  }

 private:
  static constexpr int kDigits = 128;
  mpfr_t value_;
};

}  // namespace topos::math::test
