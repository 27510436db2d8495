// Makes the elementwise primitives and operations of the rows in elementwise_rows.hpp.

#include "core/ops/elementwise.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "core/ops/elementwise_rows.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> like_last(const Application& at) {
  return {{at.x.back().dtype, at.x.back().shape}};
}

std::vector<Form> truths(const Application& at) { return {{DType::boolean, at.x.back().shape}}; }

void check_function(const Application& at) {
  check_alike(at);
  expect_compute_dtype(at.x[0]);
}

void check_select(const Application& at) {
  expect(same_type(at.x[1], at.x[2]), "operands of one dtype and shape");
  expect(at.x[0].shape == at.x[1].shape, "a bool for each element");
}

constexpr bool kCommutes = true;

constexpr Primitive row_primitive(std::string_view name, Takes takes, ElementwiseKind kind,
                                  JvpRule* jvp, TransposeRule* transpose = nullptr,
                                  bool commutes = false) {
  if (kind == ElementwiseKind::tied) takes.attributes |= kKind<Ties>;
  return {.name = name,
          .family = Family::elementwise,
          .takes = takes,
          .check = check_function,
          .forms = kind == ElementwiseKind::comparison ? truths : like_last,
          .jvp = jvp,
          .transpose = transpose,
          .vmap = elementwise_vmap,
          .sharding = elementwise_sharding,
          .is_costly = kind == ElementwiseKind::costly,
          .commutes = commutes};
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

Tensor negate_transpose(const Transposing&, std::size_t, const Tensor& dy) { return -dy; }

Tensor subtract_transpose(const Transposing&, std::size_t operand, const Tensor& dy) {
  return operand == 0 ? dy : -dy;
}

constexpr Accepts kWords64{[](DType t) { return t == DType::u64; }, "u64"};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPOS_PRIMITIVE(name, arity, constant, function, dtypes, kind, stablehlo, tangent, ...) \
  constexpr Primitive constant =                                                                \
      row_primitive(#name, {arity, dtypes}, ElementwiseKind::kind,                              \
                    []([[maybe_unused]] At at, [[maybe_unused]] Tangents dx) -> Tangent {       \
                      return tangent;                                                           \
                    } __VA_OPT__(, ) __VA_ARGS__);
TOPOS_ELEMENTWISE_ROWS(TOPOS_PRIMITIVE)

std::span<const ElementwiseRow> elementwise_rows() {
#define TOPOS_ROW(name, arity, constant, function, dtypes, kind, stablehlo, ...) \
  ElementwiseRow{&constant, ElementwiseKind::kind, stablehlo},
  static constexpr std::array kRows{TOPOS_ELEMENTWISE_ROWS(TOPOS_ROW)};
  return kRows;
}

constexpr Primitive kSelect{
    .name = "select",
    .family = Family::elementwise,
    .takes = {3, kBooleans},
    .check = check_select,
    .forms = like_last,
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          return operand == 1 ? where(at.known(0), dy, 0) : where(at.known(0), 0, dy);
        },
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

Tensor map(const Primitive& primitive, std::initializer_list<Operand> operands,
           const Attributes& attributes) {
  const DType dtype = dtype_of_first_tensor(primitive.name, {operands.begin(), operands.size()});
  primitive.takes.dtypes.check(primitive.name, dtype);
  // A number is an operand like any other, so that one plan serves every value.
  const std::vector<Tensor> given = map_to_vector(
      operands, [&](const Operand& operand) { return to_tensor(primitive.name, operand, dtype); });
  const auto* ties = std::get_if<Ties>(&attributes);
  return as_one_operation({primitive.name, given, ties != nullptr ? *ties : Ties::split}, [&] {
    std::vector<Tensor> tensors = map_to_vector(given, widened);
    broadcast_together(primitive.name, tensors);
    const Tensor result = bind_all(primitive, attributes, tensors).front();
    return result.dtype() == DType::boolean ? result : cast(result, dtype);
  });
}

Tensor strong_multiply(const Operand& a, const Operand& b) {
  const bool has_nans = is_floating(dtype_of_first_tensor("multiply", std::array{a, b}));
  return has_nans ? strong_multiply_floats(a, b) : a * b;
}

}  // namespace detail

using namespace detail;

#define TOPOS_OF_1(constant) \
  (const Tensor& x) { return map(constant, {x}); }
#define TOPOS_OF_2(constant) \
  (const Operand& a, const Operand& b) { return map(constant, {a, b}); }
#define TOPOS_OF_3(constant) \
  (const Operand& a, const Operand& b, const Operand& c) { return map(constant, {a, b, c}); }
#define TOPOS_OPERATION(name, arity, constant, function, ...) \
  Tensor function TOPOS_OF_##arity(constant)
TOPOS_ELEMENTWISE_ROWS(TOPOS_OPERATION)
// NOLINTEND(bugprone-macro-parentheses)

Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor relu(const Tensor& x) { return map(kMaximum, {x, 0}, Ties::last); }

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const Tensor least = to_tensor("maximum", low, x.dtype());
  const Tensor most = to_tensor("minimum", high, x.dtype());
  return as_one_operation({"clamp", x, least, most},
                          [&] { return minimum(maximum(x, least), most); });
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  kSelect.takes.dtypes.check("where", condition.dtype());
  const DType dtype = dtype_of_first_tensor("where", std::array{a, b});
  const std::array given{condition, to_tensor("where", a, dtype), to_tensor("where", b, dtype)};
  return as_one_operation({"where", given}, [&] {
    std::vector tensors(given.begin(), given.end());
    broadcast_together("where", tensors);
    return bind_all(kSelect, {}, tensors).front();
  });
}

}  // namespace topos
