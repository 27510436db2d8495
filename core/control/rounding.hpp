#pragma once

// What the solvers use to measure rounding and to stay within range. Tensors are f32 or f64.

#include <cstdint>
#include <limits>

#include "core/ops/scaling.hpp"
#include "topos/ops.hpp"
#include "topos/random.hpp"

namespace topos::detail {

/// The distance from 1 to the next number.
constexpr double epsilon_of(DType dtype) {
  return dtype == DType::f64 ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
}

inline Tensor all_finite(const Tensor& x) { return all(is_finite(x)); }

/// The power of two that brings each magnitude to between 1 and 2, as far as a finite one can, or 1
/// for a magnitude of 0. Multiplying by it rounds nothing.
inline Tensor normalizer_of(const Tensor& magnitude) {
  const DType dtype = magnitude.dtype();
  const Tensor exponent = dtype == DType::f64
                              ? bitcast(magnitude, DType::i64) & 0x7ff0'0000'0000'0000
                              : bitcast(magnitude, DType::i32) & 0x7f80'0000;
  const double least = smallest_normal(dtype);
  return where(magnitude == 0, 1, 1 / clamp(bitcast(exponent, dtype), least, 1 / least));
}

/// Values from -1 to 1 that are the same in every run, and that no matrix has a reason to cancel.
inline Tensor patternless(const Shape& shape, DType dtype, std::uint64_t seed = 0) {
  return 2 * random::uniform(random::key(seed), shape, dtype) - 1;
}

}  // namespace topos::detail
