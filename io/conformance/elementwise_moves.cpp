#include <array>

#include "core/ops/elementwise.hpp"
#include "io/conformance/generator.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

using Primitives = std::vector<const Primitive*>;

/// The rows of an arity and a set of dtypes. The four of arithmetic have a move of their own, and
/// the products with strong zeros come only from derivatives.
Primitives rows_of(std::size_t arity, const Accepts& dtypes, bool compares = false) {
  const std::array apart{&kAdd, &kSubtract, &kMultiply, &kDivide, &kStrongMultiply, &kStrongDivide};
  Primitives found;
  for (const auto& [primitive, kind, stablehlo] : elementwise_rows()) {
    const Takes& takes = primitive->takes;
    if (takes.arity == arity && takes.dtypes.description == dtypes.description &&
        (kind == ElementwiseKind::comparison) == compares &&
        !std::ranges::count(apart, primitive)) {
      found.push_back(primitive);
    }
  }
  return found;
}

Tensor play_unary(Generator& g, const Accepts& dtypes) {
  const Tensor x = g.operand(dtypes);
  return map(*g.among(rows_of(1, dtypes)), {x});
}

/// The primitives all take the same dtypes.
Tensor play_binary(Generator& g, const Primitives& primitives) {
  const Tensor a = g.operand(primitives[0]->takes.dtypes);
  const Tensor b = g.beside(a);
  const Primitive& primitive = *g.among(primitives);
  return g.one_in(2) ? map(primitive, {a, b}) : map(primitive, {b, a});
}

Tensor play_arithmetic(Generator& g) {
  return play_binary(g, {&kAdd, &kSubtract, &kMultiply, &kAdd, &kMultiply, &kDivide});
}

Tensor play_other_binary(Generator& g) {
  return play_binary(g, rows_of(2, g.one_in(2) ? kAnyDType : g.one_in(4) ? kFloats : kNumbers));
}

Tensor play_function(Generator& g) {
  if (!g.one_in(3)) return play_unary(g, kFloats);
  const Tensor x = g.operand(kNumbers);
  const Primitives rows = rows_of(1, kNumbers);
  const std::int64_t drawn = g.integer(0, std::ssize(rows) + 2);
  if (drawn < std::ssize(rows)) return map(*rows[drawn], {x});
  return drawn < std::ssize(rows) + 2 ? relu(x) : detach(x);
}

Tensor play_bits(Generator& g) {
  if (g.one_in(4)) return play_unary(g, kBitFields);
  return play_binary(g, rows_of(2, g.one_in(2) ? kIntegers : kBitFields));
}

Tensor play_choice(Generator& g) {
  Tensor truths = play_binary(g, rows_of(2, kAnyDType, /*compares=*/true));
  if (g.one_in(4)) return truths;
  const Tensor a = g.operand(truths.shape(), g.dtype(kAnyDType));
  return where(truths, a, g.beside(a));
}

Tensor play_ternary(Generator& g) {
  const Tensor a = g.operand(kNumbers);
  const Tensor b = g.beside(a);
  const Tensor c = g.beside(a);
  const Primitives rows = rows_of(3, kNumbers);
  const std::int64_t drawn = g.integer(0, std::ssize(rows));
  return drawn < std::ssize(rows) ? map(*rows[drawn], {a, b, c}) : clamp(a, b, c);
}

Tensor play_cast(Generator& g) {
  const Tensor x = g.operand();
  const DType to = g.dtype(kAnyDType);
  const bool can_reread =
      size_of(to) == size_of(x.dtype()) && to != DType::boolean && x.dtype() != DType::boolean;
  return can_reread && g.one_in(2) ? bitcast(x, to) : cast(x, to);
}

}  // namespace

constexpr Moves kElementwiseMoves{
    {play_arithmetic, 12}, {play_other_binary, 4}, {play_function, 9}, {play_bits, 2},
    {play_choice, 3},      {play_ternary, 2},      {play_cast, 3},
};

}  // namespace topos::io::conformance
