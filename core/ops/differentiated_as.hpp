#pragma once

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// `value`, with the derivatives of `formula`, which equals it but for rounding and is never
/// computed. So a function may be evaluated in one way and differentiated in a cheaper one. The two
/// have one dtype and shape.
TOPOS_API Tensor differentiated_as(const Tensor& value, const Tensor& formula);

}  // namespace topos::detail
