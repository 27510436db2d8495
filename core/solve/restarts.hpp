#pragma once

#include <optional>

#include "core/solve/krylov.hpp"

namespace topos::detail {

/// An x whose true residual is within the tolerance, or as small as rounding lets it be in a system
/// that determines x. Anything else fails a check. Nothing here is differentiated.
Tensor checked_solution(const Krylov& krylov, const Tensor& b,
                        const std::optional<Tensor>& guess = std::nullopt);

/// The largest magnitude, or 1 if that is 0. Sums of squares of `x` over it stay within range.
Tensor scale_of(const Tensor& x);

}  // namespace topos::detail
