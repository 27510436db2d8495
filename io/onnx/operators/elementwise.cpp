// Arithmetic, comparisons, logic and casts.

#include <numbers>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/scaling.hpp"
#include "io/onnx/dtypes.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

using BinaryOperation = Tensor (*)(const Operand&, const Operand&);

/// Above this, exp(-x) is lost beside exp(x) even in f64.
constexpr double kOneSidedExponent = 20;
/// Above this, 1 is lost beside the square even in f64.
constexpr double kLargeArgument = 0x1p28;

Lower binary(BinaryOperation operation) {
  return [operation](Call& call) { return operation(call.input(0), call.input(1)); };
}

Tensor combined(const std::vector<Tensor>& terms, BinaryOperation operation) {
  Tensor result = terms.front();
  for (const Tensor& term : std::span(terms).subspan(1)) result = operation(result, term);
  return result;
}

Lower variadic(BinaryOperation operation) {
  return [operation](Call& call) { return combined(call.inputs(), operation); };
}

/// The sum of the `widened` inputs, each divided by `divisor`.
Tensor total_of(Call& call, std::size_t divisor = 1) {
  std::vector<Tensor> terms = call.inputs();
  for (Tensor& term : terms) {
    if (term.dtype() != call.input(0).dtype())
      fail("expected inputs of one dtype, found {} and {}", call.input(0).dtype(), term.dtype());
    term = divisor == 1 ? widened(term) : widened(term) / divisor;
  }
  return combined(terms, operator+);
}

Tensor lower_sum(Call& call) { return cast(total_of(call), call.input(0).dtype()); }

Tensor lower_mean(Call& call) {
  const std::size_t count = call.inputs().size();
  Tensor plain = total_of(call) / count;
  if (!is_floating(plain.dtype())) return plain;
  return cast(where(detail::is_finite(plain), plain, total_of(call, count)), call.input(0).dtype());
}

Tensor other_leg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// exp(x) / 2, which is finite a little further than exp(x) is.
Tensor half_exp(const Tensor& x) {
  const Tensor root = exp(x / 2);
  return detail::differentiated_as(root / 2 * root, exp(x - 1) * (std::numbers::e / 2));
}

/// The odd function that has the slope 1 at 0, and is `of_size` at the magnitude of `x`.
Tensor odd(const Tensor& x, const Tensor& of_size) { return where(x == 0, x, sign(x) * of_size); }

Tensor sinh_of(Call& /*call*/, const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor grown = expm1(size);
  return odd(x, where(size > kOneSidedExponent, half_exp(size), (grown + grown / (grown + 1)) / 2));
}

Tensor cosh_of(Call& /*call*/, const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor grown = exp(size);
  return where(size > kOneSidedExponent, half_exp(size), (grown + 1 / grown) / 2);
}

Tensor asinh_of(Call& /*call*/, const Tensor& x) {
  const Tensor size = abs(x);
  const Tensor square = size * size;
  return odd(x, where(size > kLargeArgument, log(size) + std::numbers::ln2,
                      log1p(size + square / (1 + sqrt(1 + square)))));
}

Tensor acosh_of(Call& /*call*/, const Tensor& x) {
  const Tensor excess = x - 1;
  return where(x > kLargeArgument, log(x) + std::numbers::ln2,
               log1p(excess + sqrt(excess) * sqrt(x + 1)));
}

Tensor lower_is_inf(Call& call) {
  const Tensor x = call.input(0);
  Tensor found = zeros(x.shape(), DType::boolean);
  if (call.flag("detect_negative", true)) found = found | (x == lowest_of(x.dtype()));
  if (call.flag("detect_positive", true)) found = found | (x == highest_of(x.dtype()));
  return found;
}

Tensor lower_pow(Call& call) {
  const Tensor base = call.input(0);
  const Tensor exponent = call.input(1);
  if (is_known_number(exponent) && exponent.rank() <= base.rank() && read_real(exponent) == 2) {
    return base * base;
  }
  if (base.dtype() == exponent.dtype()) return pow(base, exponent);
  const bool whole = is_integer(base.dtype()) && is_integer(exponent.dtype());
  const DType common = whole ? DType::i64 : DType::f64;
  return cast(pow(cast(base, common), cast(exponent, common)), base.dtype());
}

Tensor lower_mod(Call& call) {
  const BinaryOperation operation = call.flag("fmod") ? fmod : remainder;
  return operation(call.input(0), call.input(1));
}

constexpr auto kShifts =
    std::to_array<Meaning<BinaryOperation>>({{"LEFT", left_shift}, {"RIGHT", right_shift}});

Tensor lower_bit_shift(Call& call) {
  const auto shift = call.choice("direction", kShifts);
  return shift(call.input(0), call.input(1));
}

Tensor lower_clip(Call& call) {
  Tensor x = call.input(0);
  if (call.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return minimum(maximum(x, call.real("min", -kLargest)), call.real("max", kLargest));
  }
  if (const auto low = call.optional_input(1)) x = maximum(x, as_scalar(*low));
  if (const auto high = call.optional_input(2)) x = minimum(x, as_scalar(*high));
  return x;
}

Overflow overflow_of(Call& call) {
  if (!call.flag("saturate", true)) return Overflow::special;
  const NarrowType* const type = call.narrow_result();
  const bool loses_infinity =
      call.opset() < 24 && type != nullptr && type->specials == Specials::nan_for_negative_zero;
  return loses_infinity ? Overflow::saturate_if_finite : Overflow::saturate;
}

Tensor cast_to(Call& call, DType dtype) {
  call.attribute<std::string>("round_mode");  // It concerns only float8e8m0, which is refused.
  const Overflow overflow = overflow_of(call);
  const NarrowType* const narrow = call.narrow_result();
  return narrow != nullptr ? narrowed(call.input(0), *narrow, overflow)
                           : cast(call.input(0), dtype);
}

DType target_of(Call& call) { return carrier_of(call.required<std::int64_t>("to")); }

Tensor lower_bit_cast(Call& call) {
  const Tensor x = call.input(0);
  return bitcast(x.dtype() == DType::boolean ? cast(x, DType::u8) : x, target_of(call));
}

}  // namespace

Operators elementwise_operators() {
  const AttributeRule saturate = takes::flag("saturate").since(19);
  const AttributeRule round_mode = takes::text("round_mode").since(24);
  return {
      {"Abs", 1, unary(abs)},
      {"Acos", 7, formula([](Call&, const Tensor& x) { return atan2(other_leg(x), x); })},
      {"Acosh", 9, formula(acosh_of)},
      {"Add", 1, binary(operator+)},
      {"And", 1, binary(operator&)},
      {"Asin", 7, formula([](Call&, const Tensor& x) { return atan2(x, other_leg(x)); })},
      {"Asinh", 9, formula(asinh_of)},
      {"Atan", 7, unary([](const Tensor& x) { return atan2(x, 1); })},
      {"Atanh", 9, formula([](Call&, const Tensor& x) { return (log1p(x) - log1p(-x)) / 2; })},
      {"BitCast", 26, lower_bit_cast, {takes::dtype("to").required()}},
      {"BitShift", 11, lower_bit_shift, {takes::word("direction", kShifts).required()}},
      {"BitwiseAnd", 18, binary(operator&)},
      {"BitwiseNot", 18, unary(operator~)},
      {"BitwiseOr", 18, binary(operator|)},
      {"BitwiseXor", 18, binary(operator^)},
      {"Cast",
       6,
       [](Call& call) { return cast_to(call, target_of(call)); },
       {takes::integer("to").required(), saturate, round_mode}},
      {"CastLike",
       15,
       [](Call& call) { return cast_to(call, call.input(1).dtype()); },
       {saturate, round_mode},
       {Use::data, Use::form}},
      {"Ceil", 1, unary(ceil)},
      {"Clip", 6, lower_clip, {takes::real("min").before(11), takes::real("max").before(11)}},
      {"Cos", 7, unary(cos)},
      {"Cosh", 9, formula(cosh_of)},
      {"Div", 1, binary(operator/)},
      {"Equal", 1, binary(operator==)},
      {"Erf", 9, unary(erf)},
      {"Exp", 1, unary(exp)},
      {"Floor", 1, unary(floor)},
      {"Greater", 1, binary(operator>)},
      {"GreaterOrEqual", 12, binary(operator>=)},
      {"Identity", 1, [](Call& call) { return Results::of({call.value(0)}); }},
      {"IsInf", 10, lower_is_inf, {takes::flag("detect_negative"), takes::flag("detect_positive")}},
      {"IsNaN", 9, [](Call& call) { return call.input(0) != call.input(0); }},
      {"Less", 1, binary(operator<)},
      {"LessOrEqual", 12, binary(operator<=)},
      {"Log", 1, unary(log)},
      {"Max", 1, variadic(maximum)},
      {"Mean", 1, lower_mean},
      {"Min", 1, variadic(minimum)},
      {"Mod", 10, lower_mod, {takes::flag("fmod")}},
      {"Mul", 1, binary(operator*)},
      {"Neg", 1, unary(operator-)},
      {"Not", 1, unary(operator~)},
      {"Or", 1, binary(operator|)},
      {"Pow", 1, lower_pow},
      {"Reciprocal", 1, unary([](const Tensor& x) { return 1 / x; })},
      {"Round", 11, unary(round)},
      {"Sign", 9, unary(sign)},
      {"Sin", 7, unary(sin)},
      {"Sinh", 9, formula(sinh_of)},
      {"Sqrt", 1, unary(sqrt)},
      {"Sub", 1, binary(operator-)},
      {"Sum", 1, lower_sum},
      {"Tan", 7, unary(tan)},
      {"Where", 9, [](Call& call) { return where(call.input(0), call.input(1), call.input(2)); }},
      {"Xor", 1, binary(operator^)},
  };
}

}  // namespace topos::io::onnx
