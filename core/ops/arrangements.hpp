#pragma once

// The layouts of tensors, as the operations that say the same in an open trace.

#include "core/program/primitive.hpp"
#include "core/tensor/view.hpp"

namespace topos::detail {

/// The value of this shape that lies in the vector `base`.
Tensor read_arranged(const Tensor& base, const Shape& shape, const Arrangement& arrangement);

/// The vector that holds `x` tile by tile.
Tensor in_tiles(const Tensor& x, const std::vector<std::int64_t>& tile);

}  // namespace topos::detail
