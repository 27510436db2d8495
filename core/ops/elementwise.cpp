// The elementwise primitives. Each runs as the function of its name in kernels/math/.

#include <cmath>
#include <numbers>

#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "core/program/catalog.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> like_last(const Primitive&, const Attributes&, std::span<const Form> operands) {
  return {{operands.back().dtype, operands.back().shape}};
}

std::vector<Form> truths(const Primitive&, const Attributes&, std::span<const Form> operands) {
  return {{DType::boolean, operands.back().shape}};
}

constexpr Primitive function(std::string_view name, JvpRule* jvp,
                             TransposeRule* transpose = nullptr) {
  return {name, Family::elementwise, like_last,        nullptr,
          jvp,  transpose,           elementwise_vmap, elementwise_sharding};
}

constexpr Primitive costly(std::string_view name, JvpRule* jvp) {
  Primitive primitive = function(name, jvp);
  primitive.is_costly = true;
  return primitive;
}

constexpr Primitive comparison(std::string_view name) {
  Primitive primitive = function(name, zero_jvp);
  primitive.forms = truths;
  return primitive;
}

DType dtype_of_first_tensor(std::string_view operation, std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&Handles::value(operand))) return tensor->dtype();
  }
  fail("{}: every value is a C++ number; make one a tensor, to give the dtype", operation);
}

void broadcast_together(std::string_view operation, std::vector<Tensor>& tensors) {
  // What is broadcast here would be for any number of entries, whatever shapes that reads.
  TracedPattern* const watched = Trace::current()->watched();
  const bool was_counted = watched != nullptr && watched->is_counted;
  Shape shape;
  for (const Tensor& tensor : tensors) {
    const std::optional<Shape> joined = broadcast_shapes(shape, tensor.shape());
    if (!joined)
      fail("{}: the shapes {} and {} do not broadcast", operation, shape, tensor.shape());
    shape = *joined;
  }
  for (Tensor& tensor : tensors) tensor = broadcast_to(tensor, shape);
  if (watched != nullptr) watched->is_counted = was_counted;
}

/// Gives the operands one dtype and one shape, and rounds f16 and bf16 results.
Tensor map(const Primitive& primitive, const Accepts& accepts,
           std::initializer_list<Operand> operands, const Attributes& attributes = {}) {
  const DType dtype = dtype_of_first_tensor(primitive.name, {operands.begin(), operands.size()});
  accepts.check(primitive.name, dtype);
  return as_one_operation([&] {
    std::vector<Tensor> tensors;
    for (const Operand& operand : operands) {
      tensors.push_back(cast(to_tensor(primitive.name, operand, dtype), compute_dtype(dtype)));
    }
    broadcast_together(primitive.name, tensors);
    const Tensor result = bind_all(primitive, attributes, tensors).front();
    return result.dtype() == DType::boolean ? result : cast(result, dtype);
  });
}

using At = const Evaluated&;

/// The tangent of a maximum or minimum, which is that of the operand that it equals.
Tangent extreme_jvp(At at, Tangents dx) {
  const Tensor a_wins = at.y != at.x[1];
  // This reads the result alone, so that the operand of a relu need not be kept.
  if (std::holds_alternative<Ties>(at.attributes)) return where(a_wins, dx[0], dx[1]);
  return where(a_wins, dx[0], where(at.y != at.x[0], dx[1], (dx[0] + dx[1]) * 0.5));
}

Tangent multiply_jvp(At at, Tangents dx) { return dx[0] * at.x[1] + dx[1] * at.x[0]; }

Tensor product_transpose(const Transposing& at, std::size_t operand, const Tensor& dy) {
  return operand == 2 ? dy : strong_multiply(dy, at.known(1 - operand));
}

Tangent divide_jvp(At at, Tangents dx) { return (dx[0] - dx[1] * at.y) / at.x[1]; }

Tensor divide_transpose(const Transposing& at, std::size_t /*operand*/, const Tensor& dy) {
  return strong_divide(dy, at.known(1));
}

/// The result is `a` less a whole number of `b`, which may be too much for the dtype.
Tangent remainder_jvp(At at, Tangents dx) {
  const Tensor& b = at.x[1];
  const Tensor taken = at.x[0] - at.y;
  return dx[0] - dx[1] * round(where(is_finite(taken), taken / b, at.x[0] / b - at.y / b));
}

/// At a base of 0 or infinity, both terms take their limits.
Tangent power_jvp(At at, Tangents dx) {
  const Tensor& base = at.x[0];
  const Tensor& exponent = at.x[1];
  // This divides the power by the base where the next lower power could overflow before a small
  // exponent scales it, or where the exponent is too large for the 1 to be taken from it.
  const double tiny = std::ldexp(1.0, -overflow_exponent(base.dtype()) / 2);
  const Tensor divides = where(abs(exponent) < 1, (abs(base) < tiny) & (base != 0),
                               (exponent - 1 == exponent) & (base < 0));
  const Tensor lower = where(divides | ((base == 0) & (exponent == 0)), exponent, exponent - 1);
  const Tensor slope = strong_multiply(exponent, pow(base, lower)) / where(divides, base, 1);
  return dx[0] * slope + dx[1] * strong_multiply(at.y, log(where(base == 0, 1, base)));
}

/// The angle is that of any multiple of the point, so this takes one whose squares are in range.
Tangent atan2_jvp(At at, Tangents dx) {
  const Tensor factor = rescaling(maximum(abs(at.x[0]), abs(at.x[1])));
  const Tensor rise = at.x[0] * factor;
  const Tensor run = at.x[1] * factor;
  return (dx[0] * factor * run - dx[1] * factor * rise) / (rise * rise + run * run);
}

// clang-format off
constexpr Primitive kNegate = function("negate", linear_jvp,
    [](const Transposing&, std::size_t, const Tensor& dy) { return -dy; });
constexpr Primitive kFma = function("fma",
    [](At at, Tangents dx) { return multiply_jvp(at, dx) + dx[2]; },
    product_transpose);
constexpr Primitive kAbs = function("abs",
    [](At at, Tangents dx) { return dx[0] * sign(at.x[0]); });
constexpr Primitive kSqrt = function("sqrt",
    [](At at, Tangents dx) { return dx[0] / (at.y + at.y); });
constexpr Primitive kExp = costly("exp",
    [](At at, Tangents dx) { return dx[0] * at.y; });
constexpr Primitive kExpm1 = costly("expm1",
    [](At at, Tangents dx) { return dx[0] * exp(at.x[0]); });
constexpr Primitive kLog = costly("log",
    [](At at, Tangents dx) { return dx[0] / at.x[0]; });
constexpr Primitive kLog1p = costly("log1p",
    [](At at, Tangents dx) { return dx[0] / (at.x[0] + 1); });
constexpr Primitive kTanh = costly("tanh",
    [](At at, Tangents dx) { return dx[0] * (1 - at.y * at.y); });
constexpr Primitive kSigmoid = costly("sigmoid",
    [](At at, Tangents dx) { return dx[0] * (at.y * (1 - at.y)); });
constexpr Primitive kErf = costly("erf",
    [](At at, Tangents dx) {
      return dx[0] * (2 * std::numbers::inv_sqrtpi * exp(-at.x[0] * at.x[0]));
    });
constexpr Primitive kSin = costly("sin",
    [](At at, Tangents dx) { return dx[0] * cos(at.x[0]); });
constexpr Primitive kCos = costly("cos",
    [](At at, Tangents dx) { return dx[0] * -sin(at.x[0]); });
constexpr Primitive kTan = costly("tan",
    [](At at, Tangents dx) { return dx[0] * (1 + at.y * at.y); });
// clang-format on
constexpr Primitive kAtan2 = costly("atan2", atan2_jvp);
constexpr Primitive kPower = costly("power", power_jvp);
constexpr Primitive kRemainder = costly("remainder", remainder_jvp);
constexpr Primitive kFmod = costly("fmod", remainder_jvp);
constexpr Primitive kSign = function("sign", zero_jvp);
constexpr Primitive kFloor = function("floor", zero_jvp);
constexpr Primitive kCeil = function("ceil", zero_jvp);
constexpr Primitive kTrunc = function("trunc", zero_jvp);
constexpr Primitive kRound = function("round", zero_jvp);
constexpr Primitive kEqual = comparison("equal");
constexpr Primitive kNotEqual = comparison("not_equal");
constexpr Primitive kLess = comparison("less");
constexpr Primitive kLessEqual = comparison("less_equal");
constexpr Primitive kBitAnd = function("bit_and", zero_jvp);
constexpr Primitive kBitOr = function("bit_or", zero_jvp);
constexpr Primitive kBitXor = function("bit_xor", zero_jvp);
constexpr Primitive kBitNot = function("bit_not", zero_jvp);
constexpr Primitive kShiftLeft = function("shift_left", zero_jvp);
constexpr Primitive kShiftRight = function("shift_right", zero_jvp);

}  // namespace

// clang-format off
constexpr Primitive kAdd = function("add",
    [](At, Tangents dx) { return dx[0] + dx[1]; },
    identity_transpose);
constexpr Primitive kSubtract = function("subtract",
    [](At, Tangents dx) { return dx[0] - dx[1]; },
    [](const Transposing&, std::size_t operand, const Tensor& dy) {
      return operand == 0 ? dy : -dy;
    });
constexpr Primitive kSelect = function("select", linear_jvp,
    [](const Transposing& at, std::size_t operand, const Tensor& dy) {
      return operand == 1 ? where(at.known(0), dy, 0) : where(at.known(0), 0, dy);
    });
// clang-format on
constexpr Primitive kMultiply = function("multiply", multiply_jvp, product_transpose);
constexpr Primitive kStrongMultiply = function("strong_multiply", multiply_jvp, product_transpose);
constexpr Primitive kDivide = function("divide", divide_jvp, divide_transpose);
constexpr Primitive kStrongDivide = function("strong_divide", divide_jvp, divide_transpose);
constexpr Primitive kMaximum = function("maximum", extreme_jvp);
constexpr Primitive kMinimum = function("minimum", extreme_jvp);

Tensor strong_multiply(const Operand& a, const Operand& b) {
  const bool has_nans = is_floating(dtype_of_first_tensor("multiply", std::array{a, b}));
  return has_nans ? map(kStrongMultiply, kFloats, {a, b}) : a * b;
}

Tensor strong_divide(const Operand& a, const Operand& b) {
  return map(kStrongDivide, kFloats, {a, b});
}

}  // namespace detail

using namespace detail;

Tensor operator+(const Operand& a, const Operand& b) { return map(kAdd, kNumbers, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return map(kSubtract, kNumbers, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return map(kMultiply, kNumbers, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return map(kDivide, kNumbers, {a, b}); }
Tensor operator-(const Tensor& x) { return map(kNegate, kNumbers, {x}); }
Tensor remainder(const Operand& a, const Operand& b) { return map(kRemainder, kNumbers, {a, b}); }
Tensor fmod(const Operand& a, const Operand& b) { return map(kFmod, kNumbers, {a, b}); }
Tensor abs(const Tensor& x) { return map(kAbs, kNumbers, {x}); }
Tensor sign(const Tensor& x) { return map(kSign, kNumbers, {x}); }

Tensor fma(const Operand& a, const Operand& b, const Operand& c) {
  return map(kFma, kNumbers, {a, b, c});
}

Tensor maximum(const Operand& a, const Operand& b) { return map(kMaximum, kAnyDType, {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return map(kMinimum, kAnyDType, {a, b}); }
Tensor relu(const Tensor& x) { return map(kMaximum, kAnyDType, {x, 0}, Ties::last); }

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  return as_one_operation([&] { return minimum(maximum(x, low), high); });
}

Tensor sqrt(const Tensor& x) { return map(kSqrt, kFloats, {x}); }
Tensor floor(const Tensor& x) { return map(kFloor, kFloats, {x}); }
Tensor ceil(const Tensor& x) { return map(kCeil, kFloats, {x}); }
Tensor trunc(const Tensor& x) { return map(kTrunc, kFloats, {x}); }
Tensor round(const Tensor& x) { return map(kRound, kFloats, {x}); }
Tensor exp(const Tensor& x) { return map(kExp, kFloats, {x}); }
Tensor expm1(const Tensor& x) { return map(kExpm1, kFloats, {x}); }
Tensor log(const Tensor& x) { return map(kLog, kFloats, {x}); }
Tensor log1p(const Tensor& x) { return map(kLog1p, kFloats, {x}); }
Tensor tanh(const Tensor& x) { return map(kTanh, kFloats, {x}); }
Tensor sigmoid(const Tensor& x) { return map(kSigmoid, kFloats, {x}); }
Tensor erf(const Tensor& x) { return map(kErf, kFloats, {x}); }
Tensor sin(const Tensor& x) { return map(kSin, kFloats, {x}); }
Tensor cos(const Tensor& x) { return map(kCos, kFloats, {x}); }
Tensor tan(const Tensor& x) { return map(kTan, kFloats, {x}); }
Tensor atan2(const Operand& y, const Operand& x) { return map(kAtan2, kFloats, {y, x}); }

Tensor pow(const Operand& base, const Operand& exponent) {
  return map(kPower, kNumbers, {base, exponent});
}

Tensor operator==(const Operand& a, const Operand& b) { return map(kEqual, kAnyDType, {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return map(kNotEqual, kAnyDType, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return map(kLess, kAnyDType, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return map(kLessEqual, kAnyDType, {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }

Tensor operator&(const Operand& a, const Operand& b) { return map(kBitAnd, kBitFields, {a, b}); }
Tensor operator|(const Operand& a, const Operand& b) { return map(kBitOr, kBitFields, {a, b}); }
Tensor operator^(const Operand& a, const Operand& b) { return map(kBitXor, kBitFields, {a, b}); }
Tensor operator~(const Tensor& x) { return map(kBitNot, kBitFields, {x}); }

Tensor left_shift(const Operand& x, const Operand& count) {
  return map(kShiftLeft, kIntegers, {x, count});
}

Tensor right_shift(const Operand& x, const Operand& count) {
  return map(kShiftRight, kIntegers, {x, count});
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  kBooleans.check("where", condition.dtype());
  const DType dtype = dtype_of_first_tensor("where", std::array{a, b});
  return as_one_operation([&] {
    std::vector tensors{condition, to_tensor("where", a, dtype), to_tensor("where", b, dtype)};
    broadcast_together("where", tensors);
    return bind_all(kSelect, {}, tensors).front();
  });
}

const PrimitiveList detail::kFunctionPrimitives{&kNegate,
                                                &kFma,
                                                &kAbs,
                                                &kSqrt,
                                                &kExp,
                                                &kExpm1,
                                                &kLog,
                                                &kLog1p,
                                                &kTanh,
                                                &kSigmoid,
                                                &kErf,
                                                &kSin,
                                                &kCos,
                                                &kTan,
                                                &kAtan2,
                                                &kPower,
                                                &kRemainder,
                                                &kFmod,
                                                &kSign,
                                                &kFloor,
                                                &kCeil,
                                                &kTrunc,
                                                &kRound,
                                                &kEqual,
                                                &kNotEqual,
                                                &kLess,
                                                &kLessEqual,
                                                &kBitAnd,
                                                &kBitOr,
                                                &kBitXor,
                                                &kBitNot,
                                                &kShiftLeft,
                                                &kShiftRight,
                                                &kAdd,
                                                &kSubtract,
                                                &kDivide,
                                                &kSelect,
                                                &kMultiply,
                                                &kMaximum,
                                                &kMinimum,
                                                &kStrongMultiply,
                                                &kStrongDivide};

}  // namespace topos
