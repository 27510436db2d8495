#pragma once

// One row for each elementwise primitive whose operands all have one type, which is all but select,
// cast and bitcast. The rows give the primitives, their public functions, the backends' loops, the
// file format, the export to StableHLO and the random programs.
//
//   name       That of its function in kernels/math/. Files hold it, so it never changes.
//   arity      1, 2 or 3.
//   constant   The `Primitive` that the row defines.
//   function   The operation that the row defines. Its declaration is in topos/ops.hpp.
//   dtypes     An `Accepts`. f16 and bf16 are computed in f32.
//   kind       An `ElementwiseKind`.
//   stablehlo  The operation of the same meaning, or a comparison's direction. With "", an export
//              is refused, unless io/stablehlo/elementwise.cpp composes the function.
//   tangent    The jvp rule, in the operands `at.x`, their tangents `dx` and the result `at.y`. It
//              is {} for a derivative of zero.
//   transpose  Only for a primitive that is linear in some operand.
//   commutes   `kCommutes` if swapping the operands changes no bit of the result. All NaNs count as
//              one, and -0 is ordered below +0.
//
// The random programs draw rows by position, so a change of order changes the program of a seed.

// clang-format off
#define TOPOS_ELEMENTWISE_ROWS(ROW) \
  ROW(add, 2, kAdd, operator+, kNumbers, cheap, "add", \
      dx[0] + dx[1], identity_transpose, kCommutes) \
  ROW(subtract, 2, kSubtract, operator-, kNumbers, cheap, "subtract", \
      dx[0] - dx[1], subtract_transpose) \
  ROW(multiply, 2, kMultiply, operator*, kNumbers, cheap, "multiply", \
      multiply_jvp(at, dx), product_transpose, kCommutes) \
  ROW(divide, 2, kDivide, operator/, kNumbers, cheap, "divide", \
      divide_jvp(at, dx), divide_transpose) \
  ROW(strong_multiply, 2, kStrongMultiply, detail::strong_multiply_floats, kFloats, cheap, "", \
      multiply_jvp(at, dx), product_transpose) \
  ROW(strong_divide, 2, kStrongDivide, detail::strong_divide, kFloats, cheap, "", \
      divide_jvp(at, dx), divide_transpose) \
  ROW(remainder, 2, kRemainder, remainder, kNumbers, costly, "", remainder_jvp(at, dx)) \
  ROW(fmod, 2, kFmod, fmod, kNumbers, costly, "remainder", remainder_jvp(at, dx)) \
  ROW(maximum, 2, kMaximum, maximum, kAnyDType, tied, "maximum", \
      extreme_jvp(at, dx), {}, kCommutes) \
  ROW(minimum, 2, kMinimum, minimum, kAnyDType, cheap, "minimum", \
      extreme_jvp(at, dx), {}, kCommutes) \
  ROW(negate, 1, kNegate, operator-, kNumbers, cheap, "negate", -dx[0], negate_transpose) \
  ROW(abs, 1, kAbs, abs, kNumbers, cheap, "abs", dx[0] * sign(at.x[0])) \
  ROW(sign, 1, kSign, sign, kNumbers, cheap, "sign", {}) \
  ROW(fma, 3, kFma, fma, kNumbers, cheap, "", multiply_jvp(at, dx) + dx[2], product_transpose) \
  ROW(sqrt, 1, kSqrt, sqrt, kFloats, cheap, "sqrt", dx[0] / (at.y + at.y)) \
  ROW(floor, 1, kFloor, floor, kFloats, cheap, "floor", {}) \
  ROW(ceil, 1, kCeil, ceil, kFloats, cheap, "ceil", {}) \
  ROW(trunc, 1, kTrunc, trunc, kFloats, cheap, "", {}) \
  ROW(round, 1, kRound, round, kFloats, cheap, "round_nearest_even", {}) \
  ROW(equal, 2, kEqual, operator==, kAnyDType, comparison, "EQ", {}, {}, kCommutes) \
  ROW(not_equal, 2, kNotEqual, operator!=, kAnyDType, comparison, "NE", {}, {}, kCommutes) \
  ROW(less, 2, kLess, operator<, kAnyDType, comparison, "LT", {}) \
  ROW(less_equal, 2, kLessEqual, operator<=, kAnyDType, comparison, "LE", {}) \
  ROW(bit_and, 2, kBitAnd, operator&, kBitFields, cheap, "and", {}, {}, kCommutes) \
  ROW(bit_or, 2, kBitOr, operator|, kBitFields, cheap, "or", {}, {}, kCommutes) \
  ROW(bit_xor, 2, kBitXor, operator^, kBitFields, cheap, "xor", {}, {}, kCommutes) \
  ROW(bit_not, 1, kBitNot, operator~, kBitFields, cheap, "not", {}) \
  ROW(shift_left, 2, kShiftLeft, left_shift, kIntegers, cheap, "shift_left", {}) \
  ROW(shift_right, 2, kShiftRight, right_shift, kIntegers, cheap, "shift_right_arithmetic", {}) \
  ROW(exp, 1, kExp, exp, kFloats, costly, "exponential", dx[0] * at.y) \
  ROW(expm1, 1, kExpm1, expm1, kFloats, costly, "exponential_minus_one", dx[0] * exp(at.x[0])) \
  ROW(log, 1, kLog, log, kFloats, costly, "log", dx[0] / at.x[0]) \
  ROW(log1p, 1, kLog1p, log1p, kFloats, costly, "log_plus_one", dx[0] / (at.x[0] + 1)) \
  ROW(tanh, 1, kTanh, tanh, kFloats, costly, "tanh", dx[0] * (1 - at.y * at.y)) \
  ROW(sigmoid, 1, kSigmoid, sigmoid, kFloats, costly, "logistic", dx[0] * (at.y * (1 - at.y))) \
  ROW(erf, 1, kErf, erf, kFloats, costly, "", \
      dx[0] * (2 * std::numbers::inv_sqrtpi * exp(-at.x[0] * at.x[0]))) \
  ROW(sin, 1, kSin, sin, kFloats, costly, "sine", dx[0] * cos(at.x[0])) \
  ROW(cos, 1, kCos, cos, kFloats, costly, "cosine", dx[0] * -sin(at.x[0])) \
  ROW(tan, 1, kTan, tan, kFloats, costly, "tan", dx[0] * (1 + at.y * at.y)) \
  ROW(atan2, 2, kAtan2, atan2, kFloats, costly, "atan2", atan2_jvp(at, dx)) \
  ROW(power, 2, kPower, pow, kNumbers, costly, "power", power_jvp(at, dx)) \
  ROW(threefry, 2, kThreefry, detail::threefry_bits, kWords64, cheap, "", {})
// clang-format on

/// Calls X(name, arity) for each row. A `requires` expression tells which types `math::name` takes.
#define TOPOS_MATH_FUNCTIONS(X) TOPOS_RESCAN(TOPOS_ELEMENTWISE_ROWS(X TOPOS_NAME_AND_ARITY))
#define TOPOS_NAME_AND_ARITY(name, arity, ...) (name, arity)
#define TOPOS_RESCAN(...) __VA_ARGS__
