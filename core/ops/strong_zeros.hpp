#pragma once

// Products in which a zero factor wins over an infinity or a NaN. The chain rule uses them, so that
// neither a value that nothing depends on nor a flat function can put a NaN into a derivative.

#include "topos/api.hpp"
#include "topos/operand.hpp"

namespace topos::detail {

/// `a * b`, but 0 where that is NaN and either is zero.
TOPOS_API Tensor strong_multiply(const Operand& a, const Operand& b);
/// The same for floats alone.
Tensor strong_multiply_floats(const Operand& a, const Operand& b);

/// `a / b` for floats, but 0 where that is NaN and `a` is zero or `b` is infinite.
Tensor strong_divide(const Operand& a, const Operand& b);

}  // namespace topos::detail
