#pragma once

#include <cstdint>

#include "topos/dtype.hpp"

namespace topos::io::onnx {

/// The dtype that ONNX gives this number. Throws an InputError that names an unsupported one.
DType dtype_of(std::int64_t code);

}  // namespace topos::io::onnx
