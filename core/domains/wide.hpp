#pragma once

// Integers of up to about 110 bits, without a wider dtype. Wrapping i64 arithmetic gives a value's
// low 64 bits, and the same arithmetic in f64 gives its leading ones. While the two overlap they
// fix it, so a sum of products takes two ordinary matrix products.

#include <cstdint>
#include <optional>

#include "topos/padic.hpp"

namespace topos::detail::modular {

/// The parts of `size` that cover `total`.
constexpr std::int64_t parts_of(std::int64_t total, std::int64_t size) {
  return (total + size - 1) / size;
}

struct Wide {
  /// A magnitude that is safely within i64, though bounds are themselves rounded.
  static constexpr double kNarrow = 0x1.fp62;

  /// The value modulo 2^64, in i64.
  Tensor low;
  /// No magnitude is larger.
  double bound;
  /// An f64 within `error` of the value. Without one, `low` is the value.
  std::optional<Tensor> estimate;
  double error = 0;
};

Wide operator+(const Wide& a, const Wide& b);
/// `x` times 2^`bits`.
Wide shifted(const Wide& x, int bits);

struct Division {
  Tensor quotient, remainder;
};

/// Whether `divided` takes values of this bound and error.
bool can_divide(double bound, double error, std::int64_t divisor);
/// The quotient rounds down, so the remainder is never negative.
Division divided(const Wide& x, std::int64_t divisor);

/// The planar limbs of the numbers whose limbs, before any carry, are `sums`.
Tensor carried(const PadicRing& ring, const Wide& sums);
/// Planar limbs, with the last one truncated to its own base.
Tensor with_last_limb_truncated(const PadicRing& ring, const Tensor& limbs);

}  // namespace topos::detail::modular
