#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace topos {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { boolean, i8, u8, i32, u32, i64, u64, f16, bf16, f32, f64 };

/// For example "f32" or "bool".
std::string to_string(DType dtype);

/// The bytes that one element takes.
std::size_t size_of(DType dtype);

constexpr bool is_floating(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_floating(dtype); }

/// A C++ type that is also a dtype. f16 and bf16 have none: reach them with `cast`.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> ||
                  (std::integral<T> && (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
inline constexpr DType kDTypeOf = [] {
  if (std::same_as<T, bool>) return DType::boolean;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::i8 : DType::u8;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::i32 : DType::u32;
  return std::is_signed_v<T> ? DType::i64 : DType::u64;
}();

}  // namespace topos
