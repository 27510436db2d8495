#pragma once

// StableHLO's operations as functions of values.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/program/primitive.hpp"
#include "io/stablehlo/module.hpp"
#include "topos/operand.hpp"

namespace topos::io::stablehlo {

using Numbers = std::vector<std::int64_t>;

/// An attribute such as "array<i64: 1, 2>".
std::string array_of(const Numbers& numbers);
/// The `padding` attribute of a convolution or a window.
std::string padding_of(const std::vector<Padding>& padding);
/// Keeps a product of f32 in f32 on every device.
inline constexpr std::string_view kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

Value emit(std::string name, const Values& operands, const Type& result,
           std::string attributes = {}, std::vector<Block> regions = {});
/// For an operation whose result has the type of its last operand.
Value emit(std::string name, const Values& operands);

Value filled(Module& module, const Type& type, const Operand& number);
inline Value filled(const Value& like, const Operand& number) {
  return filled(*like.module, like, number);
}

inline Value operator+(const Value& a, const Value& b) { return emit("add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return emit("subtract", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return emit("multiply", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return emit("divide", {a, b}); }

/// `direction` is EQ, NE, LT or LE.
Value compared(const Value& a, std::string_view direction, const Value& b);
Value converted(const Value& x, DType dtype);
Value reshaped(const Value& x, const Shape& shape);
Value transposed(const Value& x, const Axes& order);
/// Axis i of `x` becomes axis `axes[i]`.
Value broadcasted(const Value& x, const Shape& shape, const Axes& axes);
Value reversed(const Value& x, const Axes& axes);
/// The step is positive.
Value sliced(const Value& x, const detail::Range& range);
/// Negative padding crops.
Value padded(const Value& x, const Value& fill, const std::vector<Padding>& padding);
/// The i64 coordinate on one axis.
Value coordinates(Module& module, const Shape& shape, int axis);

// `combine` is add, multiply, maximum or minimum.

Tensor identity_of(const detail::Primitive& combine, DType dtype);
Value reduced(const Value& x, const Axes& axes, const detail::Primitive& combine);

/// Windows along one axis.
struct WindowAxis {
  std::int64_t positions = 1, taps = 1;
  Slide slide;
  Padding padding;
};

Value reduced_windows(const Value& x, const std::vector<WindowAxis>& axes,
                      const detail::Primitive& combine);

/// `axis` gives way to the axes of `indices`.
Value taken(const Value& x, const Value& indices, int axis);
/// Combines `updates` into where `taken` would read. An index out of range does nothing.
Value scattered(const Value& x, const Value& indices, const Value& updates, int axis,
                const detail::Primitive& combine);

/// One elementwise primitive, with the library's meaning for every operand.
Value elementwise(const detail::Primitive& primitive, const Values& x, const Type& result);

}  // namespace topos::io::stablehlo
