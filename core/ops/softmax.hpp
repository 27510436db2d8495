#pragma once

#include "topos/tensor.hpp"

namespace topos::detail {

/// `x - largest`, where `largest` is the maximum of a row of `x`: the exponents of a softmax. An
/// element of +infinity gives 0, so the row takes its limit. No derivative passes through
/// `largest`.
Tensor below_largest(const Tensor& x, const Tensor& largest);

}  // namespace topos::detail
