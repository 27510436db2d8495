#include "io/onnx/dtypes.hpp"

#include <array>
#include <variant>

#include "core/tensor/fail.hpp"

namespace topos::io::onnx {

namespace {

/// One that is not supported has only its name.
using ElementType = std::variant<DType, NarrowType, std::string_view>;

/// In the order of TensorProto.DataType, which older protobuf classes know only in part.
constexpr auto kElementTypes = std::to_array<ElementType>({
    "undefined",
    DType::f32,
    DType::u8,
    DType::i8,
    NarrowType{"uint16", DType::u32, 16},
    NarrowType{"int16", DType::i32, 16},
    DType::i32,
    DType::i64,
    "string",
    DType::boolean,
    DType::f16,
    DType::f64,
    DType::u32,
    DType::u64,
    "complex64",
    "complex128",
    DType::bf16,
    NarrowType{"float8e4m3fn", DType::f32, 8, 3, 7, Specials::nan},
    NarrowType{"float8e4m3fnuz", DType::f32, 8, 3, 8, Specials::nan_for_negative_zero},
    NarrowType{"float8e5m2", DType::f32, 8, 2, 15, Specials::ieee},
    NarrowType{"float8e5m2fnuz", DType::f32, 8, 2, 16, Specials::nan_for_negative_zero},
    NarrowType{"uint4", DType::u8, 4},
    NarrowType{"int4", DType::i8, 4},
    NarrowType{"float4e2m1", DType::f32, 4, 1, 1, Specials::none},
    "float8e8m0",
    NarrowType{"uint2", DType::u8, 2},
    NarrowType{"int2", DType::i8, 2},
});

const ElementType& element_type_of(std::int64_t code) {
  if (code < 0 || code >= std::ssize(kElementTypes)) {
    detail::fail("the dtype number {} is not supported", code);
  }
  return kElementTypes[code];
}

}  // namespace

const NarrowType* narrow_type_named(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    const auto* const narrow = std::get_if<NarrowType>(&type);
    if (narrow != nullptr && narrow->name == name) return narrow;
  }
  return nullptr;
}

const NarrowType* narrow_type_of(std::int64_t code) {
  return std::get_if<NarrowType>(&element_type_of(code));
}

DType dtype_of(std::int64_t code) {
  const ElementType& type = element_type_of(code);
  if (const auto* const own = std::get_if<DType>(&type)) return *own;
  const NarrowType* const narrow = narrow_type_of(code);
  detail::fail("the dtype {} is not supported",
               narrow != nullptr ? narrow->name : std::get<std::string_view>(type));
}

DType carrier_of(std::int64_t code) {
  const NarrowType* const narrow = narrow_type_of(code);
  return narrow != nullptr ? narrow->carrier : dtype_of(code);
}

}  // namespace topos::io::onnx
