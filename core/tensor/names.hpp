#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "topos/api.hpp"
#include "topos/dtype.hpp"
#include "topos/shape.hpp"

namespace topos::detail {

/// The coordinates of a row-major position.
TOPOS_API std::vector<std::int64_t> coordinates_of(const Shape& shape, std::int64_t position);
/// The same as text, such as "[1, 0]".
std::string position_text(const Shape& shape, std::int64_t position);

/// The shortest text that reads back as element `position` of `elements`.
TOPOS_API std::string element_text(DType dtype, const void* elements, std::int64_t position);

}  // namespace topos::detail
