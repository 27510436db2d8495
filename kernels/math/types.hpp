// The scalar types that every backend computes with, and the layout of the floating ones.
//
// The headers of this folder are compiled as C++20 by the host compiler, NVRTC and hipRTC, so they
// include no standard header. They give the same bits under all three provided that the compiler
// neither contracts nor reassociates, and that subnormals are kept; docs/math.md has the flags.

#pragma once

#if defined(__CUDACC__)
#define TOPOS_FN __device__ __forceinline__
#elif defined(__HIP__)
#define TOPOS_FN __device__ inline __attribute__((always_inline))
#else
#define TOPOS_FN inline __attribute__((always_inline))
#endif

namespace topos::math {

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long;
using u64 = unsigned long;
using f32 = float;
using f64 = double;

static_assert(sizeof(i32) == 4 && sizeof(i64) == 8, "kernels/math needs an LP64 target");

/// IEEE binary16, for storage: cast it to f32 to compute.
struct f16 {
  u16 bits;
};

/// The upper half of an f32, for storage: cast it to f32 to compute.
struct bf16 {
  u16 bits;
};

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <class T>
concept Boolean = kSame<T, bool>;
template <class T>
concept Signed = kSame<T, i8> || kSame<T, i32> || kSame<T, i64>;
template <class T>
concept Unsigned = kSame<T, u8> || kSame<T, u32> || kSame<T, u64>;
template <class T>
concept Integer = Signed<T> || Unsigned<T>;
template <class T>
concept Floating = kSame<T, f32> || kSame<T, f64>;
template <class T>
concept Half = kSame<T, f16> || kSame<T, bf16>;
template <class T>
concept Numeric = Integer<T> || Floating<T>;
/// A type that can be compared: all but the storage types.
template <class T>
concept Ordered = Numeric<T> || Boolean<T>;
/// Any of the eleven element types.
template <class T>
concept Scalar = Ordered<T> || Half<T>;

namespace detail {

template <int kBytes>
struct Word;
template <>
struct Word<1> {
  using Type = u8;
};
template <>
struct Word<2> {
  using Type = u16;
};
template <>
struct Word<4> {
  using Type = u32;
};
template <>
struct Word<8> {
  using Type = u64;
};

}  // namespace detail

/// The unsigned integer as wide as T.
template <class T>
using Bits = typename detail::Word<sizeof(T)>::Type;

template <class T>
inline constexpr int kWidth = 8 * sizeof(T);

template <Integer T>
inline constexpr T kLowest = static_cast<T>(Signed<T> ? u64{1} << (kWidth<T> - 1) : 0);
template <Integer T>
inline constexpr T kHighest = static_cast<T>(~kLowest<T>);

/// The fields of a floating or storage type, and the bit patterns of its special values.
template <class T>
  requires Floating<T> || Half<T>
struct Format {
  static constexpr int kFractionBits = kSame<T, f64>   ? 52
                                       : kSame<T, f32> ? 23
                                       : kSame<T, f16> ? 10
                                                       : 7;
  static constexpr int kBias = (1 << (kWidth<T> - kFractionBits - 2)) - 1;
  static constexpr Bits<T> kSign = Bits<T>{1} << (kWidth<T> - 1);
  static constexpr Bits<T> kMagnitude = kSign - 1;
  static constexpr Bits<T> kSmallestNormal = Bits<T>{1} << kFractionBits;
  static constexpr Bits<T> kFraction = kSmallestNormal - 1;
  static constexpr Bits<T> kInfinity = kSign - kSmallestNormal;
  /// The canonical NaN: positive, quiet and without a payload.
  static constexpr Bits<T> kNan = kInfinity | (kSmallestNormal >> 1);
};

/// The same bytes as another type. Unlike `bitcast`, it leaves a NaN's bits as they are.
template <class To, class From>
  requires(sizeof(To) == sizeof(From))
TOPOS_FN constexpr To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

template <Floating T>
inline constexpr T kInfinity = __builtin_bit_cast(T, Format<T>::kInfinity);
template <Floating T>
inline constexpr T kNan = __builtin_bit_cast(T, Format<T>::kNan);

}  // namespace topos::math
