#pragma once

// Norms of f32 or f64 tensors, whose squares neither overflow nor underflow.

#include "topos/api.hpp"
#include "topos/ops.hpp"

namespace topos::detail {

/// The p-th root of the sum of the magnitudes' p-th powers, for p of 1 or more. Its slope at a zero
/// vector is 0.
TOPOS_API Tensor p_norm(const Tensor& x, std::int64_t p, const Axes& axes, ReduceOptions options);

struct Standardized {
  /// (x - mean) * inverse_deviation
  Tensor values;
  /// These keep each of the axes with a length of 1. The second is 1 / sqrt(variance + epsilon).
  Tensor mean, inverse_deviation;
};

TOPOS_API Standardized standardize(const Tensor& x, const Axes& axes, double epsilon);

}  // namespace topos::detail
