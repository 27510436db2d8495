#include "io/onnx/dtypes.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/tensor/fail.hpp"

namespace topos::io::onnx {

namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

/// In the order of TensorProto.DataType, which older protobuf classes know only in part.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16"},
    {"int16"},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

constexpr auto kNarrowTypes = std::to_array<NarrowType>({
    {"uint16", DType::u32, 16},
    {"int16", DType::i32, 16},
    {"uint4", DType::u8, 4},
    {"int4", DType::i8, 4},
    {"uint2", DType::u8, 2},
    {"int2", DType::i8, 2},
    {"float8e4m3fn", DType::f32, 8, 3, 7, Specials::nan},
    {"float8e4m3fnuz", DType::f32, 8, 3, 8, Specials::nan_for_negative_zero},
    {"float8e5m2", DType::f32, 8, 2, 15, Specials::ieee},
    {"float8e5m2fnuz", DType::f32, 8, 2, 16, Specials::nan_for_negative_zero},
    {"float4e2m1", DType::f32, 4, 1, 1, Specials::none},
});

const ElementType& element_type_of(std::int64_t code) {
  if (code < 0 || code >= std::ssize(kElementTypes)) {
    detail::fail("the dtype number {} is not supported", code);
  }
  return kElementTypes[code];
}

}  // namespace

const NarrowType* narrow_type_named(std::string_view name) {
  const auto* const found = std::ranges::find(kNarrowTypes, name, &NarrowType::name);
  return found != kNarrowTypes.end() ? found : nullptr;
}

const NarrowType* narrow_type_of(std::int64_t code) {
  return narrow_type_named(element_type_of(code).name);
}

DType dtype_of(std::int64_t code) {
  const ElementType& type = element_type_of(code);
  if (!type.dtype) detail::fail("the dtype {} is not supported", type.name);
  return *type.dtype;
}

DType carrier_of(std::int64_t code) {
  const NarrowType* const narrow = narrow_type_of(code);
  return narrow != nullptr ? narrow->carrier : dtype_of(code);
}

}  // namespace topos::io::onnx
