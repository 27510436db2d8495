#pragma once

// ONNX's element types that the library has no dtype for. Each is carried in a wider dtype that
// holds all its values exactly.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "topos/tensor.hpp"

namespace topos::io::onnx {

/// What a floating type has besides finite numbers.
enum class Specials : std::uint8_t {
  none,
  /// The largest magnitude's code is NaN.
  nan,
  /// The code of -0 is NaN.
  nan_for_negative_zero,
  /// The largest exponent is kept for infinities and NaN.
  ieee,
};

struct NarrowType {
  std::string_view name;
  DType carrier = DType::f32;
  int bits = 0;
  // For a floating type.
  int fraction_bits = 0;
  int exponent_bias = 0;
  Specials specials = Specials::none;
};

/// Elements share a byte from its low bits up.
std::int64_t packed_bytes(const NarrowType& type, std::int64_t elements);
Tensor unpack(const NarrowType& type, std::span<const std::byte> bytes, const Shape& shape);

/// What becomes of a number that is too large for a floating type with infinities or NaN.
enum class Overflow : std::uint8_t { saturate, saturate_if_finite, special };

/// `x` converted to `type`, in its carrier. Floats round to nearest even, and integers wrap. A
/// float that an integer type cannot hold, for which ONNX defines nothing, gives 0.
Tensor narrowed(const Tensor& x, const NarrowType& type, Overflow overflow = Overflow::special);

/// Where the elements of `x`, which has the carrier's dtype, are values of `type`.
Tensor is_value_of(const Tensor& x, const NarrowType& type);

}  // namespace topos::io::onnx
