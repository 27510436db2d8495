// The elementwise primitives. Each runs as the function of its name in kernels/math/.

#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> like_last(const Primitive&, const Attributes&, std::span<const Form> operands) {
  return {{operands.back().dtype, operands.back().shape}};
}

std::vector<Form> truths(const Primitive&, const Attributes&, std::span<const Form> operands) {
  return {{DType::boolean, operands.back().shape}};
}

constexpr Primitive function(std::string_view name) {
  return {name, Family::elementwise, like_last};
}

constexpr Primitive comparison(std::string_view name) {
  return {name, Family::elementwise, truths};
}

DType dtype_of_first_tensor(std::string_view operation, std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&Handles::value(operand))) return tensor->dtype();
  }
  fail("{}: every value is a C++ number; make one a tensor, to give the dtype", operation);
}

void broadcast_together(std::string_view operation, std::vector<Tensor>& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    const std::optional<Shape> joined = broadcast_shapes(shape, tensor.shape());
    if (!joined)
      fail("{}: the shapes {} and {} do not broadcast", operation, shape, tensor.shape());
    shape = *joined;
  }
  for (Tensor& tensor : tensors) tensor = broadcast_to(tensor, shape);
}

/// Gives the operands one dtype and one shape, and rounds f16 and bf16 results.
Tensor map(const Primitive& primitive, const Accepts& accepts,
           std::initializer_list<Operand> operands) {
  const DType dtype = dtype_of_first_tensor(primitive.name, {operands.begin(), operands.size()});
  accepts.check(primitive.name, dtype);
  return as_one_operation([&] {
    std::vector<Tensor> tensors;
    for (const Operand& operand : operands) {
      tensors.push_back(cast(to_tensor(primitive.name, operand, dtype), compute_dtype(dtype)));
    }
    broadcast_together(primitive.name, tensors);
    const Tensor result = bind_all(primitive, {}, tensors).front();
    return result.dtype() == DType::boolean ? result : cast(result, dtype);
  });
}

constexpr Primitive kDivide = function("divide");
constexpr Primitive kNegate = function("negate");
constexpr Primitive kRemainder = function("remainder");
constexpr Primitive kFmod = function("fmod");
constexpr Primitive kFma = function("fma");
constexpr Primitive kAbs = function("abs");
constexpr Primitive kSign = function("sign");
constexpr Primitive kSqrt = function("sqrt");
constexpr Primitive kFloor = function("floor");
constexpr Primitive kCeil = function("ceil");
constexpr Primitive kTrunc = function("trunc");
constexpr Primitive kRound = function("round");
constexpr Primitive kExp = function("exp");
constexpr Primitive kExpm1 = function("expm1");
constexpr Primitive kLog = function("log");
constexpr Primitive kLog1p = function("log1p");
constexpr Primitive kTanh = function("tanh");
constexpr Primitive kSigmoid = function("sigmoid");
constexpr Primitive kErf = function("erf");
constexpr Primitive kSin = function("sin");
constexpr Primitive kCos = function("cos");
constexpr Primitive kTan = function("tan");
constexpr Primitive kAtan2 = function("atan2");
constexpr Primitive kPower = function("power");
constexpr Primitive kEqual = comparison("equal");
constexpr Primitive kNotEqual = comparison("not_equal");
constexpr Primitive kLess = comparison("less");
constexpr Primitive kLessEqual = comparison("less_equal");
constexpr Primitive kBitAnd = function("bit_and");
constexpr Primitive kBitOr = function("bit_or");
constexpr Primitive kBitXor = function("bit_xor");
constexpr Primitive kBitNot = function("bit_not");
constexpr Primitive kShiftLeft = function("shift_left");
constexpr Primitive kShiftRight = function("shift_right");

}  // namespace

constexpr Primitive kAdd = function("add");
constexpr Primitive kSubtract = function("subtract");
constexpr Primitive kMultiply = function("multiply");
constexpr Primitive kMaximum = function("maximum");
constexpr Primitive kMinimum = function("minimum");
constexpr Primitive kSelect = function("select");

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
Tensor relu(const Tensor& x) { return maximum(x, 0); }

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

}  // namespace topos
