#pragma once

// The product of many floats, and its slopes. Significands and exponents are kept apart, so that no
// partial product overflows or underflows. `x` is f32 or f64 and not empty, and `axes` ascend.

#include "topos/tensor.hpp"

namespace topos::detail {

/// The product over `axes` in the order of `prod`, with no derivative.
Tensor product_in_range(const Tensor& x, const Axes& axes);

/// The tangent of that product. Nothing is divided by an element, so it is exact at zeros.
Tensor product_tangent(const Tensor& x, const Tensor& dx, const Axes& axes);

}  // namespace topos::detail
