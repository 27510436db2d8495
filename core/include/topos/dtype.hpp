#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace topos {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { boolean, i8, u8, i32, u32, i64, u64, f16, bf16, f32, f64 };

namespace detail {

/// All that the library knows of a dtype, but for the C++ type that stores it.
struct DTypeTraits {
  enum class Kind : std::uint8_t { boolean, signed_integer, unsigned_integer, floating };

  DType dtype;
  std::string_view name;
  Kind kind;
  std::size_t bytes;
  /// What its elementwise arithmetic is done in.
  DType compute;
  /// What its products are summed in. Integers wrap, so a wider sum narrows to the same value.
  DType accumulator;
};

/// In the order of `DType`.
inline constexpr auto kDTypes = [] {
  using enum DType;
  using Kind = DTypeTraits::Kind;
  return std::to_array<DTypeTraits>({
      {boolean, "bool", Kind::boolean, 1, boolean, boolean},
      {i8, "i8", Kind::signed_integer, 1, i8, i32},
      {u8, "u8", Kind::unsigned_integer, 1, u8, i32},
      {i32, "i32", Kind::signed_integer, 4, i32, i32},
      {u32, "u32", Kind::unsigned_integer, 4, u32, u32},
      {i64, "i64", Kind::signed_integer, 8, i64, i64},
      {u64, "u64", Kind::unsigned_integer, 8, u64, u64},
      {f16, "f16", Kind::floating, 2, f32, f32},
      {bf16, "bf16", Kind::floating, 2, f32, f32},
      {f32, "f32", Kind::floating, 4, f32, f32},
      {f64, "f64", Kind::floating, 8, f64, f64},
  });
}();

constexpr const DTypeTraits& traits_of(DType dtype) {
  return kDTypes.at(static_cast<std::size_t>(dtype));
}

constexpr DType compute_dtype(DType dtype) { return traits_of(dtype).compute; }
constexpr DType accumulator_dtype(DType dtype) { return traits_of(dtype).accumulator; }
/// Whether its arithmetic is done in a wider dtype, and then rounded.
constexpr bool is_narrow_float(DType dtype) { return compute_dtype(dtype) != dtype; }
constexpr bool is_signed_integer(DType dtype) {
  return traits_of(dtype).kind == DTypeTraits::Kind::signed_integer;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return traits_of(dtype).kind == DTypeTraits::Kind::unsigned_integer;
}

}  // namespace detail

/// For example "f32" or "bool".
inline std::string to_string(DType dtype) { return std::string(detail::traits_of(dtype).name); }

/// The bytes that one element takes.
constexpr std::size_t size_of(DType dtype) { return detail::traits_of(dtype).bytes; }

constexpr bool is_floating(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeTraits::Kind::floating;
}
constexpr bool is_integer(DType dtype) {
  return detail::is_signed_integer(dtype) || detail::is_unsigned_integer(dtype);
}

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
