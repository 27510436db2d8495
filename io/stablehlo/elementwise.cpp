// The functions of kernels/math/. Most have an operation of the same meaning, which their row
// names; the rest are composed.

#include "core/ops/elementwise.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "core/tensor/fail.hpp"
#include "io/stablehlo/ops.hpp"

namespace topos::io::stablehlo {
namespace {

Value is_negative(const Value& x) { return compared(x, "LT", filled(x, 0)); }
Value shifted_left(const Value& x, int by) { return emit("shift_left", {x, filled(x, by)}); }
Value shifted_right(const Value& x, int by) {
  return emit("shift_right_logical", {x, filled(x, by)});
}

/// The remainder with the sign of `b`.
Value floored_remainder(const Value& a, const Value& b) {
  const Value rest = emit("remainder", {a, b});
  const Value differs = compared(is_negative(rest), "NE", is_negative(b));
  return emit("select", {emit("and", {converted(rest, DType::boolean), differs}), rest + b, rest});
}

/// `result`, but 0 where it is NaN and one of its two factors is zero.
Value with_strong_zeros(const Value& result, const Value& first, const Value& second_is_zero) {
  const Value zero = filled(result, 0);
  const Value has_zero = emit("or", {compared(first, "EQ", zero), second_is_zero});
  return emit("select", {emit("and", {compared(result, "NE", result), has_zero}), zero, result});
}

/// By squaring, since XLA reads only the lowest bits of an integer exponent.
Value integer_power(const Value& base, const Value& exponent) {
  const Value one = filled(base, 1);
  Value result = one;
  Value square = base;
  for (int bit = 0; bit < 8 * static_cast<int>(size_of(base.dtype)); ++bit) {
    const Value is_set =
        converted(emit("and", {shifted_right(exponent, bit), one}), DType::boolean);
    result = emit("select", {is_set, result * square, result});
    square = square * square;
  }
  if (detail::is_unsigned_integer(base.dtype)) return result;
  const Value vanishes =
      emit("and", {is_negative(exponent), compared(emit("abs", {base}), "NE", one)});
  return emit("select", {vanishes, filled(base, 0), result});
}

/// 2 / sqrt(pi) exp(-x^2) times the sum of x (2 x^2)^n / (1 3 5 ... (2n + 1)), where nothing
/// cancels. Past the limit, the value rounds to 1.
Value error_function(const Value& given) {
  const bool is_wide = given.dtype == DType::f64;
  const int limit = is_wide ? 6 : 4;
  const int terms = is_wide ? 100 : 44;
  const Value x = emit("clamp", {filled(given, -limit), given, filled(given, limit)});
  const Value square = x * x;
  const Value one = filled(x, 1);
  Value series = one;
  for (int n = terms; n > 0; --n) series = one + series * (square * filled(x, 2.0 / (2 * n + 1)));
  return filled(x, 2 * std::numbers::inv_sqrtpi) * x * series *
         emit("exponential", {emit("negate", {square})});
}

/// As kernels/math/threefry.hpp has it.
Value threefry(const Value& key, const Value& counter) {
  constexpr std::uint32_t kParity = 0x1BD11BDA;
  constexpr std::array<std::array<int, 4>, 2> kRotations{{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  constexpr int kInjections = 5;
  constexpr int kHalf = 32;
  const auto high = [](const Value& x) { return converted(shifted_right(x, kHalf), DType::u32); };
  Values keys{high(key), converted(key, DType::u32)};
  keys.push_back(emit("xor", {emit("xor", keys), filled(keys[0], kParity)}));

  Value first = high(counter) + keys[0];
  Value second = converted(counter, DType::u32) + keys[1];
  for (int count = 1; count <= kInjections; ++count) {
    for (const int by : kRotations.at((count - 1) % 2)) {
      first = first + second;
      second =
          emit("xor",
               {emit("or", {shifted_left(second, by), shifted_right(second, kHalf - by)}), first});
    }
    first = first + keys[count % 3];
    second = second + keys[(count + 1) % 3] + filled(second, count);
  }
  return emit("or",
              {shifted_left(converted(first, DType::u64), kHalf), converted(second, DType::u64)});
}

}  // namespace

Value elementwise(const detail::Primitive& primitive, const Values& x, const Type& result) {
  const std::string_view name = primitive.name;
  if (name == "cast") return converted(x[0], result.dtype);
  if (name == "bitcast") return emit("bitcast_convert", x, result);
  if (name == "select") return emit("select", x);
  if (name == "fma") return x[0] * x[1] + x[2];
  if (name == "strong_multiply")
    return with_strong_zeros(x[0] * x[1], x[0], compared(x[1], "EQ", filled(x[1], 0)));
  if (name == "strong_divide") {
    const Value infinity = filled(x[1], std::numeric_limits<double>::infinity());
    return with_strong_zeros(x[0] / x[1], x[0], compared(emit("abs", {x[1]}), "EQ", infinity));
  }
  if (name == "remainder") return floored_remainder(x[0], x[1]);
  if (name == "power" && is_integer(result.dtype)) return integer_power(x[0], x[1]);
  if (name == "erf") return error_function(x[0]);
  if (name == "threefry") return threefry(x[0], x[1]);
  if (name == "trunc")
    return emit("select", {is_negative(x[0]), emit("ceil", x), emit("floor", x)});
  if (detail::is_unsigned_integer(result.dtype)) {
    if (name == "abs") return x[0];
    if (name == "sign") return emit("minimum", {x[0], filled(x[0], 1)});
    if (name == "shift_right") return emit("shift_right_logical", x);
  }
  const std::span rows = detail::elementwise_rows();
  const auto row = std::ranges::find(rows, &primitive, &detail::ElementwiseRow::primitive);
  if (row == rows.end() || row->stablehlo.empty())
    detail::fail("stablehlo: it cannot express the operation {}", name);
  if (row->kind == detail::ElementwiseKind::comparison) return compared(x[0], row->stablehlo, x[1]);
  return emit(std::string(row->stablehlo), x);
}

}  // namespace topos::io::stablehlo
