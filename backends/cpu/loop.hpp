#pragma once

#include <array>
#include <cstdint>

#include "core/program/primitive.hpp"

namespace topos::detail {

/// The operands of an elementwise primitive. None has more than three.
using LoopOperands = std::array<const void*, 3>;

/// Applies one elementwise primitive to `count` elements. `out` may be one of the operands if both
/// have the same dtype, but may not overlap one otherwise.
using Loop = void (*)(void* out, const LoopOperands& operands, std::int64_t count);

}  // namespace topos::detail
