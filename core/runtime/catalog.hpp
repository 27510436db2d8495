#pragma once

#include "core/program/primitive.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// Every primitive, once. No two have the same name.
TOPOS_API std::span<const Primitive* const> all_primitives();

}  // namespace topos::detail
