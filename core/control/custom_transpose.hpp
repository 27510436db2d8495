#pragma once

#include "core/control/support.hpp"

namespace topos::detail {

// For a construct such as `custom_transpose`, whose first body is linear in all that it does not
// capture.

/// The `split` rule: it stays whole, unless what it captures is unknown.
Marked split_linear_map(const Applied& at, const Flags& unknown);

/// The transpose rule, given the bodies of its transpose.
std::vector<Tangent> apply_transposed(const Transposing& at, Bodies transposed, Tangents dy);

}  // namespace topos::detail
