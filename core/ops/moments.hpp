#pragma once

// Moments of f32 or f64 tensors of any finite magnitude, from one reading. A variance whose sum of
// squares overflows is left shrunk: it is the negative of the variance of `x * shrink_of(dtype)`.

#include "core/ops/primitives.hpp"
#include "topos/statistics.hpp"

namespace topos::detail {

/// The means and then the variances, along a first axis, with no derivative. Neither `x` nor the
/// ascending `axes` is empty.
Tensor shrunk_moments(const Tensor& x, const Axes& axes);

struct Dispersion {
  Tensor mean, variance;
  /// 1, or a power of two that takes the distances from the mean near 1 if the sum of their squares
  /// overflows. It has no derivative.
  Tensor unit;
  /// The root of the variance plus epsilon, times `unit`. It is in range even if the variance is
  /// not.
  Tensor deviation;
};

/// From the same reading of `x`, and with derivatives.
Dispersion dispersion(const Tensor& x, const Axes& axes, double epsilon);

/// The variance of `x * factor`, given that of `x`, which may be shrunk.
Tensor scaled_variance(const Tensor& variance, const Tensor& factor);

/// The `known` moments of `x`, which keep its `axes`, with their derivatives.
Moments as_moments_of(const Tensor& x, const Axes& axes, const Moments& known);

}  // namespace topos::detail
