#pragma once

#include <cstdint>

#include "io/onnx/narrow.hpp"
#include "topos/dtype.hpp"

namespace topos::io::onnx {

/// By a name such as "float8e5m2"; null unless it is a narrow type's.
const NarrowType* narrow_type_named(std::string_view name);

// These take the number that ONNX gives an element type.

/// Null unless the type is a narrow one.
const NarrowType* narrow_type_of(std::int64_t code);

/// Throws an InputError that names the type, unless the library has it.
DType dtype_of(std::int64_t code);

/// The same, but a narrow type gives its carrier.
DType carrier_of(std::int64_t code);

}  // namespace topos::io::onnx
