#include "core/ops/scaling.hpp"

#include <cmath>
#include <limits>

#include "topos/ops.hpp"

namespace topos::detail {
namespace {

struct FloatLayout {
  /// The integer dtype of the same size.
  DType bits;
  int fraction_bits;
  int bias;

  static FloatLayout of(DType dtype) {
    return dtype == DType::f32 ? of<float>(DType::i32) : of<double>(DType::i64);
  }

  template <class T>
  static FloatLayout of(DType bits) {
    return {bits, std::numeric_limits<T>::digits - 1, std::numeric_limits<T>::max_exponent - 1};
  }
};

/// For the exponent of a normal float.
Tensor two_to_the(const Tensor& exponent, DType dtype) {
  const auto [bits, fraction_bits, bias] = FloatLayout::of(dtype);
  return bitcast(left_shift(cast(exponent, bits) + bias, fraction_bits), dtype);
}

/// The bits of the greatest power of two that is at most `magnitude`, a normal float.
Tensor power_bits(const Tensor& magnitude) {
  const FloatLayout layout = FloatLayout::of(magnitude.dtype());
  return bitcast(magnitude, layout.bits) & -(std::int64_t{1} << layout.fraction_bits);
}

}  // namespace

int overflow_exponent(DType dtype) { return FloatLayout::of(dtype).bias + 1; }

double largest_finite(DType dtype) {
  return dtype == DType::f32 ? std::numeric_limits<float>::max()
                             : std::numeric_limits<double>::max();
}

double smallest_normal(DType dtype) { return std::ldexp(1.0, 1 - FloatLayout::of(dtype).bias); }

Tensor is_finite(const Tensor& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

Tensor exponent_of(const Tensor& x) {
  const auto [bits, fraction_bits, bias] = FloatLayout::of(x.dtype());
  const Tensor size = abs(detach(x));
  const Tensor is_subnormal = size < smallest_normal(x.dtype());
  const Tensor normal = where(is_subnormal, size * std::ldexp(1.0, fraction_bits), size);
  const Tensor field = right_shift(bitcast(normal, bits), fraction_bits) - bias;
  const Tensor exponent = where(is_subnormal, field - fraction_bits, field);
  return where((size > 0) & is_finite(size), exponent, 0);
}

std::pair<Tensor, Tensor> split_at_normal_exponent(const Tensor& x) {
  const DType dtype = x.dtype();
  const FloatLayout layout = FloatLayout::of(dtype);
  const Tensor bits =
      power_bits(clamp(abs(detach(x)), smallest_normal(dtype), largest_finite(dtype)));
  return {x / bitcast(bits, dtype), right_shift(bits, layout.fraction_bits) - layout.bias};
}

Tensor ldexp(const Tensor& x, const Tensor& exponent) {
  const int widest = 2 * (FloatLayout::of(x.dtype()).bias - 1);
  const Tensor whole = clamp(exponent, -widest, widest);
  const Tensor half = right_shift(whole, 1);
  return x * two_to_the(half, x.dtype()) * two_to_the(whole - half, x.dtype());
}

Tensor rescaling(const Tensor& magnitude) {
  constexpr int kSpareBits = 16;
  const DType dtype = magnitude.dtype();
  const double bound = std::ldexp(1.0, overflow_exponent(dtype) - kSpareBits);
  return 1 / bitcast(power_bits(clamp(detach(magnitude), 1 / bound, bound)), dtype);
}

Tensor rescaling(const Tensor& x, const Axes& axes, double least) {
  return rescaling(maximum(sum(abs(detach(x)), axes, {.keepdims = true}), least));
}

}  // namespace topos::detail
