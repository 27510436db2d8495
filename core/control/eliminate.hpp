#pragma once

#include "topos/tensor.hpp"

namespace topos::detail {

/// The solution for an [n, n] matrix and an [n] vector, in f32 or f64. A matrix that is singular to
/// working precision fails a check, and one that is not finite gives NaN. It is not to be
/// differentiated.
Tensor eliminate(const Tensor& a, const Tensor& b);

}  // namespace topos::detail
