#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "topos/dtype.hpp"

namespace topos::detail {

/// The operands of an elementwise primitive. None has more than three.
using LoopOperands = std::array<const void*, 3>;

/// Applies one elementwise primitive to `count` elements. `out` may be one of the operands if both
/// have the same dtype, but may not overlap one otherwise.
using Loop = void (*)(void* out, const LoopOperands& operands, std::int64_t count);

namespace reference {

/// The loop of the primitive of that name, given its last operand's dtype, one element at a time.
Loop scalar_loop(std::string_view primitive, DType operand, DType result);

}  // namespace reference
}  // namespace topos::detail
