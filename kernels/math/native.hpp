// The IEEE operations that each compiler spells in its own way. Every one has a single correct
// result, so the spelling cannot change the bits.

#pragma once

#include "kernels/math/types.hpp"

// NVRTC declares the C names itself and lacks the builtins; the others declare none of them.
#if defined(__CUDACC__)
#define TOPOS_C_FUNCTION(name) ::name
#else
#define TOPOS_C_FUNCTION(name) __builtin_##name
#endif

namespace topos::math::native {

TOPOS_FN bool is_nan(f32 x) { return x != x; }
TOPOS_FN bool is_nan(f64 x) { return x != x; }
TOPOS_FN f32 fma(f32 a, f32 b, f32 c) { return TOPOS_C_FUNCTION(fmaf)(a, b, c); }
TOPOS_FN f64 fma(f64 a, f64 b, f64 c) { return TOPOS_C_FUNCTION(fma)(a, b, c); }
TOPOS_FN f32 abs(f32 x) { return TOPOS_C_FUNCTION(fabsf)(x); }
TOPOS_FN f64 abs(f64 x) { return TOPOS_C_FUNCTION(fabs)(x); }
TOPOS_FN f32 copysign(f32 x, f32 sign) { return TOPOS_C_FUNCTION(copysignf)(x, sign); }
TOPOS_FN f64 copysign(f64 x, f64 sign) { return TOPOS_C_FUNCTION(copysign)(x, sign); }
TOPOS_FN f32 floor(f32 x) { return TOPOS_C_FUNCTION(floorf)(x); }
TOPOS_FN f64 floor(f64 x) { return TOPOS_C_FUNCTION(floor)(x); }
TOPOS_FN f32 ceil(f32 x) { return TOPOS_C_FUNCTION(ceilf)(x); }
TOPOS_FN f64 ceil(f64 x) { return TOPOS_C_FUNCTION(ceil)(x); }
TOPOS_FN f32 trunc(f32 x) { return TOPOS_C_FUNCTION(truncf)(x); }
TOPOS_FN f64 trunc(f64 x) { return TOPOS_C_FUNCTION(trunc)(x); }
TOPOS_FN f32 rint(f32 x) { return TOPOS_C_FUNCTION(rintf)(x); }
TOPOS_FN f64 rint(f64 x) { return TOPOS_C_FUNCTION(rint)(x); }

#if defined(__HIP__)

// hipRTC 5.2 turns every other spelling into an instruction that is only within 1 ulp. Rounding
// twice is harmless here: f64 has more than twice the digits of f32, and two to spare.
TOPOS_FN f64 sqrt(f64 x) { return ::sqrt(x); }
TOPOS_FN f32 sqrt(f32 x) { return static_cast<f32>(::sqrt(static_cast<f64>(x))); }

#else

TOPOS_FN f32 sqrt(f32 x) { return TOPOS_C_FUNCTION(sqrtf)(x); }
TOPOS_FN f64 sqrt(f64 x) { return TOPOS_C_FUNCTION(sqrt)(x); }

#endif

#undef TOPOS_C_FUNCTION

/// The result of an arithmetic instruction. The emulator gives its NaNs other bits than a CPU's,
/// as a card does, so that tests notice code that lets those bits show.
template <Numeric T>
TOPOS_FN T computed(T x) {
#if defined(TOPOS_EMULATOR)
  if constexpr (Floating<T>) {
    return bit_cast<T>(is_nan(x) ? Bits<T>{Format<T>::kMagnitude} : bit_cast<Bits<T>>(x));
  }
#endif
  return x;
}

/// The upper half of the 128-bit product.
TOPOS_FN u64 multiply_high(u64 a, u64 b) {
#if defined(__CUDACC__)
  return __umul64hi(a, b);
#else
  return static_cast<u64>((static_cast<__uint128_t>(a) * b) >> kWidth<u64>);
#endif
}

/// IEEE 754-2019 minimum. The two choices agree unless the operands are zeros of both signs or
/// one is a NaN; the union of their bits is then -0 or a NaN.
template <Floating T>
TOPOS_FN T minimum(T a, T b) {
  return bit_cast<T>(bit_cast<Bits<T>>(a < b ? a : b) | bit_cast<Bits<T>>(b < a ? b : a));
}

template <Floating T>
TOPOS_FN T maximum(T a, T b) {
  return -minimum<T>(-a, -b);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

TOPOS_FN f32 minimum(f32 a, f32 b) {
  f32 result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

TOPOS_FN f32 maximum(f32 a, f32 b) {
  f32 result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

#endif

#if defined(__CUDACC__)

TOPOS_FN f32 widen(f16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

TOPOS_FN f16 narrow(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return {bits};
}

#elif defined(__HIP__)

TOPOS_FN f32 widen(f16 x) { return static_cast<f32>(bit_cast<_Float16>(x.bits)); }

TOPOS_FN f16 narrow(f32 x) {
  // Keeps the compiler from merging the conversion into the operation that made x, which would
  // skip that operation's rounding to f32.
  asm("" : "+v"(x));
  return {bit_cast<u16>(static_cast<_Float16>(x))};
}

#else

inline constexpr int kDroppedBits = Format<f32>::kFractionBits - Format<f16>::kFractionBits;
inline constexpr int kSignShift = kWidth<f32> - kWidth<f16>;
/// What a normal number's bits gain from f32's larger exponent bias.
inline constexpr u32 kRebias = (Format<f32>::kBias - Format<f16>::kBias)
                               << Format<f32>::kFractionBits;
/// Numbers just above 0.5 are 2^-24 apart in f32, as the subnormals of f16 are: the fraction of
/// 0.5 + x counts x in those steps.
inline constexpr f32 kSubnormalBase = 0.5F;

TOPOS_FN f32 widen(f16 x) {
  const u32 bits = x.bits;
  const u32 magnitude = bits & Format<f16>::kMagnitude;
  const u32 normal = (magnitude << kDroppedBits) + kRebias;
  const u32 subnormal =
      bit_cast<u32>(bit_cast<f32>(bit_cast<u32>(kSubnormalBase) | magnitude) - kSubnormalBase);
  const u32 finite = magnitude < Format<f16>::kSmallestNormal ? subnormal : normal;
  const u32 wide = magnitude < Format<f16>::kInfinity ? finite : normal | Format<f32>::kInfinity;
  return bit_cast<f32>(wide | ((bits ^ magnitude) << kSignShift));
}

TOPOS_FN f16 narrow(f32 x) {
  constexpr f32 kSmallestNormal = 0x1p-14F;
  constexpr f32 kOverflow = 0x1p16F;  // has the bits of infinity once narrowed
  constexpr u32 kBelowHalf = (1U << (kDroppedBits - 1)) - 1;
  const f32 magnitude = abs(x) < kOverflow ? abs(x) : kOverflow;
  const u32 bits = bit_cast<u32>(magnitude);
  const u32 odd = (bits >> kDroppedBits) & 1;
  const u32 normal = (bits - kRebias + kBelowHalf + odd) >> kDroppedBits;
  const u32 subnormal = bit_cast<u32>(magnitude + kSubnormalBase) & Format<f32>::kFraction;
  const u32 sign = (bit_cast<u32>(x) & Format<f32>::kSign) >> kSignShift;
  const u32 number = sign | (magnitude < kSmallestNormal ? subnormal : normal);
  return {static_cast<u16>(is_nan(x) ? u32{Format<f16>::kNan} : number)};
}

#endif

}  // namespace topos::math::native
