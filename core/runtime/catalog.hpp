#pragma once

#include "core/program/primitive.hpp"

namespace topos::detail {

/// Every primitive, once. No two have the same name.
std::span<const Primitive* const> all_primitives();

}  // namespace topos::detail
