// Conversions between the element types, by value and by bits.

#pragma once

#include "kernels/math/native.hpp"
#include "kernels/math/types.hpp"

namespace topos::math {

namespace detail {

inline constexpr int kBf16DroppedBits = kWidth<f32> - kWidth<bf16>;

TOPOS_FN f32 widen(f16 x) { return native::widen(x); }
TOPOS_FN f32 widen(bf16 x) { return bit_cast<f32>(u32{x.bits} << kBf16DroppedBits); }

template <Half To>
TOPOS_FN To narrow(f32 x) {
  if constexpr (kSame<To, f16>) {
    return native::narrow(x);
  } else {
    constexpr u32 kBelowHalf = (1U << (kBf16DroppedBits - 1)) - 1;
    const u32 bits = bit_cast<u32>(x);
    const u32 odd = (bits >> kBf16DroppedBits) & 1;
    const u32 rounded = (bits + kBelowHalf + odd) >> kBf16DroppedBits;
    return {static_cast<u16>(native::is_nan(x) ? u32{Format<bf16>::kNan} : rounded)};
  }
}

/// x as an f32, truncated, with the last bit set if anything was lost. Rounding that to a
/// narrower type gives what rounding x itself would.
template <Ordered From>
TOPOS_FN f32 round_to_odd(From x) {
  if constexpr (kSame<From, f32> || sizeof(From) == 1) {
    return static_cast<f32>(x);
  } else if constexpr (kSame<From, f64>) {
    const auto nearest = static_cast<f32>(x);
    const auto back = static_cast<f64>(nearest);
    const u32 truncated = bit_cast<u32>(nearest) - (native::abs(back) > native::abs(x) ? 1 : 0);
    return bit_cast<f32>(truncated | (back != x ? 1 : 0));
  } else if constexpr (sizeof(From) == 4) {
    return round_to_odd(static_cast<f64>(x));
  } else {
    // Merge the 11 bits that f64 may lack room for into the one above them.
    constexpr From kLowBits = 0x7FF;
    constexpr f64 kExactBelow = 0x1p53;
    const From merged = (x | ((x & kLowBits) + kLowBits)) & ~kLowBits;
    const auto nearest = static_cast<f64>(x);
    return round_to_odd(native::abs(nearest) < kExactBelow ? nearest : static_cast<f64>(merged));
  }
}

template <Integer To, Floating From>
TOPOS_FN To saturate(From x) {
  // Both bounds are zero or powers of two, so they are exact. The upper is just out of range.
  constexpr auto kLower = static_cast<From>(kLowest<To>);
  constexpr From kUpper = 2 * static_cast<From>((kHighest<To> >> 1) + 1);
  const From number = native::is_nan(x) ? 0 : x;
  const From raised = number > kLower ? number : kLower;
  const auto truncated = static_cast<To>(raised < kUpper ? raised : 0);
  return raised < kUpper ? truncated : kHighest<To>;
}

}  // namespace detail

/// The value as another type. To a float it rounds once, to nearest even. From a float to an
/// integer it truncates and saturates, and a NaN gives 0. Between integers it wraps. To bool it
/// is `x != 0`.
template <Scalar To, Scalar From>
TOPOS_FN To cast(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (Half<From>) {
    return cast<To>(detail::widen(x));
  } else if constexpr (Half<To>) {
    return detail::narrow<To>(detail::round_to_odd(x));
  } else if constexpr (Boolean<To>) {
    return x != 0;
  } else if constexpr (Integer<To> && Floating<From>) {
    return detail::saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

/// x, unless it is a NaN: then the positive quiet NaN without a payload.
template <Scalar T>
TOPOS_FN T canonical(T x) {
  if constexpr (Floating<T> || Half<T>) {
    // In integers, since a compiler may take one NaN for another in a choice between floats.
    const auto bits = bit_cast<Bits<T>>(x);
    const bool is_nan = (bits & Format<T>::kMagnitude) > Format<T>::kInfinity;
    return bit_cast<T>(is_nan ? Bits<T>{Format<T>::kNan} : bits);
  } else {
    return x;
  }
}

/// The bits of `canonical(x)` as a type of the same size. Any byte but 0 is a true bool.
template <Scalar To, Scalar From>
  requires(sizeof(To) == sizeof(From))
TOPOS_FN To bitcast(From x) {
  if constexpr (Boolean<To> || Boolean<From>) {
    return cast<To>(x);
  } else {
    return bit_cast<To>(canonical(x));
  }
}

}  // namespace topos::math
