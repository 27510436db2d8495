#include "io/onnx/dtypes.hpp"

#include <array>
#include <optional>

#include "core/tensor/fail.hpp"

namespace topos::io::onnx {

namespace {

struct ElementType {
  const char* name;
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

}  // namespace

DType dtype_of(std::int64_t code) {
  if (code < 0 || code >= std::ssize(kElementTypes)) {
    detail::fail("the dtype number {} is not supported", code);
  }
  const ElementType& type = kElementTypes[code];
  if (!type.dtype) detail::fail("the dtype {} is not supported", type.name);
  return *type.dtype;
}

}  // namespace topos::io::onnx
