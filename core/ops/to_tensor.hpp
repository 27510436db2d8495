#pragma once

#include <string_view>

#include "topos/api.hpp"
#include "topos/operand.hpp"

namespace topos::detail {

/// The operand's tensor, or its number as a scalar of `dtype`.
TOPOS_API Tensor to_tensor(std::string_view operation, const Operand& operand, DType dtype);

}  // namespace topos::detail
