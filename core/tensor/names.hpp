#pragma once

#include <cstdint>
#include <string>

#include "topos/device.hpp"
#include "topos/dtype.hpp"
#include "topos/shape.hpp"

namespace topos::detail {

/// What "auto" names. Defined in runtime/.
DeviceId best_device();

/// The coordinates of a row-major position, such as "[1, 0]".
std::string position_text(const Shape& shape, std::int64_t position);

/// The shortest text that reads back as element `position` of `elements`.
std::string element_text(DType dtype, const void* elements, std::int64_t position);

}  // namespace topos::detail
