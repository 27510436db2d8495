#pragma once

// Powers of two that keep a formula's intermediate values in range. Such a factor changes no
// rounding, so the formula keeps its bits wherever it neither overflowed nor underflowed. Floats
// here are f32 or f64, and no exponent or factor has a derivative.

#include <utility>

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// The e for which 2^e is the least power of two that `dtype` cannot hold.
TOPOS_API int overflow_exponent(DType dtype);
double largest_finite(DType dtype);
double smallest_normal(DType dtype);

/// False for an infinity or a NaN.
TOPOS_API Tensor is_finite(const Tensor& x);

/// The floor of log2 |x|, in integers of the same size. It is 0 for a zero, an infinity or a NaN.
Tensor exponent_of(const Tensor& x);

/// x / 2^exponent and that exponent, which is cheaper than `exponent_of` since it is always that of
/// a normal float. The quotient's magnitude is below 2, and at least 1 unless `x` is subnormal. A
/// zero, an infinity or a NaN is its own quotient.
std::pair<Tensor, Tensor> split_at_normal_exponent(const Tensor& x);

/// x * 2^exponent, for an i32 or i64 exponent. One that spans more than the normal floats is
/// clamped.
Tensor ldexp(const Tensor& x, const Tensor& exponent);

/// The factor that takes `magnitude` to between 1 and 2. It stops 16 bits short of either end of
/// the dtype's range, which is near enough to square and sum, and leaves room for derivatives.
TOPOS_API Tensor rescaling(const Tensor& magnitude);

/// The same for the sum of the magnitudes over `axes`, or for `least` if that is larger. Each axis
/// is kept, with a length of 1.
TOPOS_API Tensor rescaling(const Tensor& x, const Axes& axes, double least = 0);

}  // namespace topos::detail
