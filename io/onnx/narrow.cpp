#include "io/onnx/narrow.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <limits>
#include <vector>

#include "io/tracing/on_host.hpp"
#include "topos/ops.hpp"

namespace topos::io::onnx {

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

int all_ones(int bits) { return (1 << bits) - 1; }

/// The sign bit of a code.
int top_bit(const NarrowType& type) { return 1 << (type.bits - 1); }

int lowest_integer(const NarrowType& type) {
  return type.carrier == DType::i8 || type.carrier == DType::i32 ? -top_bit(type) : 0;
}

double magnitude_of(const NarrowType& type, int code) {
  const int highest = top_bit(type) - 1;
  const int exponent = code >> type.fraction_bits;
  const int fraction = code & all_ones(type.fraction_bits);
  if (type.specials == Specials::nan && code == highest) return kNan;
  if (type.specials == Specials::ieee && exponent == highest >> type.fraction_bits) {
    return fraction == 0 ? kInfinity : kNan;
  }
  const int significand = exponent == 0 ? fraction : fraction + (1 << type.fraction_bits);
  return std::ldexp(significand, std::max(exponent, 1) - type.exponent_bias - type.fraction_bits);
}

double value_of(const NarrowType& type, int code) {
  const bool top = code >= top_bit(type);
  if (!is_floating(type.carrier)) return top ? code + 2 * lowest_integer(type) : code;
  if (type.specials == Specials::nan_for_negative_zero && code == top_bit(type)) return kNan;
  return top ? -magnitude_of(type, code - top_bit(type)) : magnitude_of(type, code);
}

double largest_finite(const NarrowType& type) {
  int code = top_bit(type) - 1;
  while (!std::isfinite(magnitude_of(type, code))) --code;
  return magnitude_of(type, code);
}

Tensor to_narrow_integer(const Tensor& x, const NarrowType& type) {
  const int lowest = lowest_integer(type);
  if (is_floating(x.dtype())) {
    const Tensor whole = cast(x, DType::i32);
    const Tensor fits = (whole >= lowest) & (whole <= lowest + all_ones(type.bits));
    return cast(where(fits, whole, 0), type.carrier);
  }
  return ((cast(x, type.carrier) - lowest) & all_ones(type.bits)) + lowest;
}

/// Rounds finite `x` as if the type's exponent had no upper limit. Every step is exact but `round`.
Tensor round_to_precision(const Tensor& x, const NarrowType& type) {
  const DType bits = x.dtype() == DType::f32 ? DType::u32 : DType::u64;
  const Tensor exponent_mask = bitcast(full({}, kInfinity, x.dtype()), bits);
  const Tensor power = bitcast(bitcast(x, bits) & exponent_mask, x.dtype());
  const double least_normal = std::ldexp(1, 1 - type.exponent_bias);
  const Tensor step = maximum(power, least_normal) * std::ldexp(1, -type.fraction_bits);
  return round(x / step) * step;
}

Tensor to_narrow_float(const Tensor& given, const NarrowType& type, Overflow overflow) {
  const Tensor x = given.dtype() == DType::f64 ? given : cast(given, DType::f32);
  const double largest = largest_finite(type);
  const Tensor rounded = round_to_precision(clamp(x, -2 * largest, 2 * largest), type);
  Tensor result = clamp(rounded, -largest, largest);
  if (type.specials == Specials::none) {
    result = where(abs(x) <= kInfinity, result, largest);
  } else if (overflow != Overflow::saturate) {
    const Tensor lost =
        overflow == Overflow::special ? abs(rounded) > largest : abs(x) == kInfinity;
    result = where(lost, result * (type.specials == Specials::ieee ? kInfinity : kNan), result);
  }
  if (type.specials == Specials::nan_for_negative_zero) result = where(result == 0, 0, result);
  return cast(result, type.carrier);
}

}  // namespace

std::int64_t packed_bytes(const NarrowType& type, std::int64_t elements) {
  if (type.bits >= CHAR_BIT) return elements * (type.bits / CHAR_BIT);
  const int in_a_byte = CHAR_BIT / type.bits;
  return (elements + in_a_byte - 1) / in_a_byte;
}

Tensor unpack(const NarrowType& type, std::span<const std::byte> bytes, const Shape& shape) {
  std::vector<float> values(shape.elements());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::size_t bit = index * type.bits;
    int code = std::to_integer<int>(bytes[bit / CHAR_BIT]) >> (bit % CHAR_BIT);
    if (type.bits > CHAR_BIT) code |= std::to_integer<int>(bytes[bit / CHAR_BIT + 1]) << CHAR_BIT;
    values[index] = static_cast<float>(value_of(type, code & all_ones(type.bits)));
  }
  return cast_on_host(tensor(values, shape), type.carrier);
}

Tensor narrowed(const Tensor& x, const NarrowType& type, Overflow overflow) {
  return is_floating(type.carrier) ? to_narrow_float(x, type, overflow)
                                   : to_narrow_integer(x, type);
}

Tensor is_value_of(const Tensor& x, const NarrowType& type) {
  const Tensor unchanged = narrowed(x, type) == x;
  return type.specials == Specials::none ? unchanged : unchanged | ~(abs(x) <= kInfinity);
}

}  // namespace topos::io::onnx
