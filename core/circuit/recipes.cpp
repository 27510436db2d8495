// Ordinary logic and arithmetic, from the four operations.

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "core/circuit/builder.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos {
namespace {

using detail::circuit::Bounds;
using detail::circuit::Builder;
using detail::circuit::Canonical;
using detail::circuit::kBit;
using detail::circuit::Slope;
using Call = Builder::Call;

/// 1.5 x 2^23. Adding it leaves no fraction in a magnitude below kLargestRounded.
constexpr double kRoundingShift = 12582912;
constexpr float kLargestRounded = 1 << 22;
constexpr int kMostBits = 24;

Bounds finite(Builder& builder, std::string_view operand, const LinearForm& x) {
  const Bounds bounds = builder.bounds(x);
  if (!bounds.is_finite())
    builder.refuse(operand, bounds, "a finite one", "declare a min and a max on its sources");
  return bounds;
}

std::array<Bounds, 2> finite_operands(Builder& builder, const LinearForm& a, const LinearForm& b) {
  return {finite(builder, "the first operand", a), finite(builder, "the second operand", b)};
}

Bounds integer(Builder& builder, std::string_view operand, const LinearForm& x) {
  const Bounds bounds = builder.bounds(x);
  if (!bounds.is_integer()) {
    builder.refuse(operand, bounds, "integers",
                   "declare a grid of 1 on its sources, with a min and a max that keep it within "
                   "2^24, or round it");
  }
  return bounds;
}

void check_bit(Builder& builder, Wire bit) {
  if (builder.bounds(bit).is_bit()) return;
  builder.refuse(fmt::format("wire {}", bit.index()), builder.bounds(bit), "a bit",
                 "declare {.min = 0, .max = 1, .grid = 1} on a source, or compare it");
}

void check_bit_count(Builder& builder, int count, int most) {
  if (count < 1 || count > most)
    builder.refuse(fmt::format("the number of bits is {}; expected 1 to {}", count, most));
}

/// relu(x), for an `x` that is 1 or not positive. As a step, it has no derivative.
Wire indicator(Builder& builder, const LinearForm& x) {
  return builder.narrowed(builder.reglu(1, x, Rounding::free, Slope::none), kBit);
}

/// The sum of products of which at most one is not zero, so that it does not round.
Wire one_of(Builder& builder, const LinearForm& products, const Bounds& bounds) {
  const bool is_exact = builder.bounds(products).is_exact();
  return builder.narrowed(builder.affine(products, is_exact ? Rounding::free : Rounding::kept),
                          bounds);
}

/// Whole steps of `a - b`, if those and 1 more or less are computed exactly.
std::optional<LinearForm> steps_between(Builder& builder, const LinearForm& a,
                                        const LinearForm& b) {
  // The weights must stay finite when they are divided by it.
  constexpr float kFinestStep = 0x1p-64F;
  LinearForm difference = a - b;
  const Canonical form = builder.canonical(difference);
  const float common = std::min(builder.bounds(a).grid, builder.bounds(b).grid);
  if (form.bounds.grid < kFinestStep || !form.is_exact_on(common) || !builder.has_room(form))
    return std::nullopt;
  return std::move(difference) * (1.0 / form.bounds.grid);
}

/// A form that is 0 where a <= b, and else 1 or more.
LinearForm excess(Builder& builder, const LinearForm& a, const LinearForm& b) {
  finite_operands(builder, a, b);
  if (const auto steps = steps_between(builder, a, b)) return builder.reglu(1, *steps);
  // The difference of two floats is 0 only if they are equal, and these two factors take the
  // smallest subnormal to 1. An overflow to infinity is as good as any other large value.
  constexpr double kFirstScale = 0x1p100;
  constexpr double kSecondScale = 0x1p49;
  const auto rounded = [&](const LinearForm& x) {
    const Canonical form = builder.canonical(x);
    return form.is_constant() ? LinearForm(form.bias) : LinearForm(builder.affine(x));
  };
  LinearForm difference = rounded(a);
  difference -= rounded(b);
  if (difference.terms.empty()) return difference.bias > 0 ? 1 : 0;
  return builder.reglu(kFirstScale, difference, Rounding::kept) * kSecondScale;
}

/// An exact product of a bit, which differentiates as a product.
Wire masked(Builder& builder, const LinearForm& bit, const LinearForm& value) {
  return builder.reglu(value, bit, Rounding::free, Slope::through);
}

/// The same with both factors left as wires, so that the compiler can find a gather read.
Wire masked_candidate(Builder& builder, Wire bit, Wire candidate) {
  return builder.reglu(candidate, bit, Rounding::kept, Slope::through);
}

Circuit::Division divide_by_constant(Circuit& circuit, Builder& builder, const LinearForm& x,
                                     const Bounds& range, double divisor) {
  const Wire whole = builder.affine(x);
  // This is the quotient, or one more.
  const Wire guess = circuit.round(builder.affine(whole * (1 / divisor), Rounding::kept));
  const LinearForm rest = whole - guess * divisor;
  integer(builder, "the dividend less a multiple of the divisor", rest);
  const Wire over = circuit.greater(0, rest);
  const auto quotient_of = [&](float y) { return static_cast<float>(std::floor(y / divisor)); };
  const LinearForm remainder = rest + over * divisor;
  integer(builder, "the remainder's sum", remainder);
  return {builder.narrowed(builder.affine(guess - over),
                           {quotient_of(range.min), quotient_of(range.max), 1}),
          builder.narrowed(builder.affine(remainder), {0, static_cast<float>(divisor - 1), 1})};
}

Circuit::Division divide_long(Circuit& circuit, Builder& builder, const LinearForm& x,
                              const Bounds& range, Wire divisor) {
  const Bounds by = builder.bounds(divisor);
  const float largest = std::floor(static_cast<double>(range.max) / by.min);
  Wire rest = builder.affine(x);
  LinearForm quotient;
  for (auto place = std::bit_floor(static_cast<std::uint32_t>(largest)); place > 0; place /= 2) {
    const Wire fits = circuit.greater_equal(rest, divisor * place);
    // Nothing is taken unless it fits, and then the difference is exact.
    const Wire taken = masked(builder, fits, divisor * place);
    rest = builder.narrowed(builder.affine(rest - taken, Rounding::kept), {0, range.max, 1});
    quotient += fits * place;
  }
  return {builder.narrowed(builder.affine(quotient), {0, largest, 1}),
          builder.narrowed(rest, {0, by.max - 1, 1})};
}

}  // namespace

Wire Circuit::relu(const LinearForm& x) { return Call(builder(), "relu")->reglu(1, x); }

Wire Circuit::abs(const LinearForm& x) {
  const Call call(builder(), "abs");
  const Bounds bounds = call->bounds(x);
  const Wire above = relu(x);
  const LinearForm halves = above + relu(-x);
  if (!bounds.is_finite()) return affine(halves, Rounding::kept);
  return one_of(*call, halves,
                {std::max({0.0F, bounds.min, -bounds.max}), bounds.magnitude(), bounds.grid});
}

Wire Circuit::multiply(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "multiply");
  const Canonical left = call->canonical(a);
  const Canonical right = call->canonical(b);
  const auto is_member = [&](const LinearForm& x) {
    return detail::circuit::is_a_wire(x) && call->is_member(x.terms[0].wire);
  };
  if (is_member(a)) return masked_candidate(*call, a.terms[0].wire, affine(b));
  if (is_member(b)) return masked_candidate(*call, b.terms[0].wire, affine(a));
  if (left.is_constant() || right.is_constant()) {
    // A product that rounds must not be distributed over the terms of its factor.
    const LinearForm scaled = left.is_constant() ? affine(b) * left.bias : affine(a) * right.bias;
    const bool is_free = left.terms.size() + right.terms.size() == 0 ||
                         call->canonical(scaled, Rounding::kept).bounds.is_exact();
    return affine(scaled, is_free ? Rounding::free : Rounding::kept);
  }
  if (right.bounds.min >= 0) return masked(*call, b, a);
  if (left.bounds.min >= 0) return masked(*call, a, b);
  if (right.bounds.max <= 0) return masked(*call, -b, -a);
  if (left.bounds.max <= 0) return masked(*call, -a, -b);
  // At 0 the derivative passes through the first relu alone.
  const Wire positive = masked(*call, b, a);
  return one_of(*call, positive - reglu(a, -b), product_bounds(left.bounds, right.bounds));
}

Wire Circuit::maximum(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "maximum");
  const auto [x, y] = finite_operands(*call, a, b);
  const Bounds bounds =
      Bounds::between(std::max(x.min, y.min), std::max(x.max, y.max), std::min(x.grid, y.grid));
  if (bounds.is_exact() && call->canonical(a - b).is_exact_on(std::min(x.grid, y.grid))) {
    const LinearForm sum = b + relu(a - b);
    if (call->canonical(sum).is_exact_on(bounds.grid)) return call->narrowed(affine(sum), bounds);
  }
  return call->narrowed(select(greater(a, b), b, a), bounds);
}

Wire Circuit::minimum(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "minimum");
  finite_operands(*call, a, b);
  return affine(-maximum(-a, -b));
}

Wire Circuit::clamp(const LinearForm& x, const LinearForm& low, const LinearForm& high) {
  const Call call(builder(), "clamp");
  return minimum(maximum(x, low), high);
}

Wire Circuit::round(const LinearForm& x, StepSlope slope) {
  const Call call(builder(), "round");
  const Wire value = affine(x);
  const Bounds bounds = call->bounds(value);
  if (!(bounds.magnitude() < kLargestRounded)) {
    call->refuse("the value to round", bounds, "a magnitude below 2^22",
                 "declare a smaller min and max on its sources");
  }
  if (call->is_constant(value)) return affine(std::rint(bounds.min));
  const Wire shifted = affine(value + kRoundingShift, Rounding::kept);
  const Wire rounded = call->affine(shifted - kRoundingShift, Rounding::kept,
                                    slope == StepSlope::zero ? Slope::none : Slope::plain);
  return call->narrowed(rounded, {std::rint(bounds.min), std::rint(bounds.max), 1});
}

Wire Circuit::floor(const LinearForm& x, StepSlope slope) {
  const Call call(builder(), "floor");
  const Wire value = affine(x);
  const Wire nearest = round(value, slope);
  const Bounds bounds = call->bounds(value);
  return call->narrowed(affine(nearest - greater(nearest, value)),
                        {std::floor(bounds.min), std::floor(bounds.max), 1});
}

Wire Circuit::less_equal(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "less_equal");
  return indicator(*call, 1 - excess(*call, a, b));
}

Wire Circuit::greater_equal(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "greater_equal");
  finite_operands(*call, a, b);
  return less_equal(b, a);
}

Wire Circuit::greater(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "greater");
  finite_operands(*call, a, b);
  if (const auto steps = steps_between(*call, a, b)) return indicator(*call, 1 - relu(1 - *steps));
  return logical_not(less_equal(a, b));
}

Wire Circuit::less(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "less");
  finite_operands(*call, a, b);
  return greater(b, a);
}

Wire Circuit::equal(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "equal");
  const LinearForm above = excess(*call, a, b);
  return indicator(*call, 1 - above - excess(*call, b, a));
}

Wire Circuit::not_equal(const LinearForm& a, const LinearForm& b) {
  const Call call(builder(), "not_equal");
  return logical_not(equal(a, b));
}

Wire Circuit::logical_not(Wire bit) {
  const Call call(builder(), "logical_not");
  check_bit(*call, bit);
  return affine(1 - bit);
}

Wire Circuit::logical_and(const std::vector<Wire>& bits) {
  const Call call(builder(), "logical_and");
  for (const Wire bit : bits) check_bit(*call, bit);
  LinearForm sum = 1;
  std::vector<Wire> unknown;
  for (const Wire bit : bits) {
    if (call->bounds(bit).max == 0) return affine(0);
    if (call->bounds(bit).min == 1) continue;
    sum += bit - 1;
    unknown.push_back(bit);
  }
  if (unknown.size() != 2)
    return call->narrowed(unknown.size() > 2 ? relu(sum) : affine(sum), kBit);
  // A product has the same values, and gives `xor` the slope of its other bit.
  std::ranges::sort(unknown, {}, &Wire::index);
  return call->narrowed(masked(*call, unknown[0], unknown[1]), kBit);
}

Wire Circuit::logical_or(const std::vector<Wire>& bits) {
  const Call call(builder(), "logical_or");
  return logical_not(
      logical_and(detail::map_to_vector(bits, [&](Wire bit) { return logical_not(bit); })));
}

Wire Circuit::logical_xor(Wire a, Wire b) {
  const Call call(builder(), "logical_xor");
  return call->narrowed(affine(a + b - 2 * logical_and({a, b})), kBit);
}

Wire Circuit::select(Wire bit, const LinearForm& off, const LinearForm& on) {
  const Call call(builder(), "select");
  check_bit(*call, bit);
  const Bounds if_off = finite(*call, "the value for 0", off);
  const Bounds if_on = finite(*call, "the value for 1", on);
  if (call->is_constant(bit)) return affine(call->bounds(bit).min == 0 ? off : on);
  const Bounds bounds = either(if_off, if_on);
  if (off.terms.empty() && on.terms.empty()) {
    const LinearForm line = if_off.min + bit * (static_cast<double>(if_on.min) - if_off.min);
    if (call->canonical(line).is_exact_on(bounds.grid)) return affine(line);
  }
  const Wire chosen = masked(*call, bit, on);
  return one_of(*call, chosen + masked(*call, 1 - bit, off), bounds);
}

std::vector<Wire> Circuit::bits(const LinearForm& x, int count) {
  const Call call(builder(), "bits");
  check_bit_count(*call, count, kMostBits);
  const Bounds bounds = integer(*call, "the operand", x);
  if (bounds.min < 0 || bounds.max >= std::ldexp(1.0F, count)) {
    call->refuse("the operand", bounds, fmt::format("one within [0, {}]", (1 << count) - 1),
                 "declare a min and a max on its sources that keep it so, or ask for more bits");
  }
  std::vector<Wire> found(count);
  Wire rest = affine(x);
  for (int k = count - 1; k >= 0; --k) {
    const double place = 1 << k;
    // The rest is below twice the place, so the score reaches a half just where the bit is set.
    found[k] = call->bounds(rest).max < place ? affine(0) : boolean(rest * (0.5 / place));
    rest = call->narrowed(affine(rest - found[k] * place), {0, static_cast<float>(place - 1), 1});
  }
  return found;
}

Circuit::Division Circuit::divide(const LinearForm& x, const LinearForm& divisor) {
  const Call call(builder(), "divide");
  const Bounds range = integer(*call, "the dividend", x);
  const Bounds by = integer(*call, "the divisor", divisor);
  if (by.min < 1)
    call->refuse("the divisor", by, "positive integers", "declare a min of 1 on its source");
  if (by.min == by.max) {
    if (!(range.magnitude() < kLargestRounded)) {
      call->refuse("the dividend", range, "a magnitude below 2^22",
                   "declare a smaller min and max on its sources");
    }
    return divide_by_constant(*this, *call, x, range, by.min);
  }
  if (range.min < 0 || range.max > detail::circuit::kExactSteps) {
    call->refuse("the dividend", range, "one within [0, 2^24], as the divisor is no constant",
                 "declare a min and a max on its sources that keep it so");
  }
  return divide_long(*this, *call, x, range, affine(divisor));
}

std::vector<Wire> Circuit::carry(const std::vector<LinearForm>& limbs, int limb_bits) {
  const Call call(builder(), "carry");
  check_bit_count(*call, limb_bits, kMostBits - 3);
  std::vector<Wire> result;
  result.reserve(limbs.size());
  LinearForm carried;
  for (const LinearForm& limb : limbs) {
    const Division parts = divide(limb + carried, 1 << limb_bits);
    result.push_back(parts.remainder);
    carried = parts.quotient;
  }
  return result;
}

std::vector<Wire> Circuit::multiply_limbs(const std::vector<Wire>& a, const std::vector<Wire>& b,
                                          int limb_bits) {
  const Call call(builder(), "multiply_limbs");
  std::vector<LinearForm> columns(a.size() + b.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) columns[i + j] += multiply(a[i], b[j]);
  }
  for (const LinearForm& column : columns) {
    const Bounds bounds = call->bounds(column);
    if (bounds.is_finite() && bounds.magnitude() >= kLargestRounded)
      call->refuse("a column's sum", bounds, "a magnitude below 2^22",
                   "use fewer bits in each limb");
  }
  return carry(columns, limb_bits);
}

std::vector<Wire> Circuit::one_hot(const LinearForm& index, int count) {
  const Call call(builder(), "one_hot");
  if (count < 1) call->refuse(fmt::format("the count is {}; expected 1 or more", count));
  const Bounds bounds = integer(*call, "the index", index);
  const Wire position = affine(index);
  const auto members =
      detail::map_to_vector(std::views::iota(0, count), [&](int i) { return equal(position, i); });
  // The members of a constant are constants, which are not distinct.
  if (std::ranges::none_of(members, [&](Wire member) { return call->is_constant(member); })) {
    const bool is_inside = bounds.min >= 0 && bounds.max < static_cast<float>(count);
    call->declare(members, is_inside ? OneHot::exactly_one : OneHot::at_most_one);
  }
  return members;
}

Wire Circuit::masked_sum(const std::vector<Wire>& bits, const std::vector<Wire>& candidates) {
  const Call call(builder(), "masked_sum");
  if (bits.size() != candidates.size()) {
    call->refuse(
        fmt::format("there are {} bits, but {} candidates", bits.size(), candidates.size()));
  }
  LinearForm sum;
  Bounds any_one = Bounds::of(0);
  for (std::size_t i = 0; i < bits.size(); ++i) {
    check_bit(*call, bits[i]);
    sum += masked_candidate(*call, bits[i], candidates[i]);
    any_one = either(any_one, call->bounds(candidates[i]));
  }
  const Wire total = affine(sum, Rounding::kept);
  return call->is_group(bits) && any_one.is_finite() ? call->narrowed(total, any_one) : total;
}

std::vector<Wire> Circuit::write(const std::vector<Wire>& table, const LinearForm& index,
                                 const LinearForm& value) {
  const Call call(builder(), "write");
  if (table.empty()) return {};
  finite(*call, "the value", value);
  const Wire stored = affine(value);
  std::vector<Wire> result = one_hot(index, static_cast<int>(table.size()));
  for (std::size_t i = 0; i < table.size(); ++i) {
    finite(*call, "an entry of the table", table[i]);
    result[i] = select(result[i], table[i], stored);
  }
  return result;
}

Wire Circuit::argmax(const std::vector<Wire>& values) {
  const Call call(builder(), "argmax");
  if (values.empty()) call->refuse("there is no value; expected 1 or more");
  struct Winner {
    Wire value;
    LinearForm position;
  };
  std::vector<Winner> winners;
  winners.reserve(values.size());
  for (const Wire value : values) {
    finite(*call, "a value", value);
    winners.push_back({value, static_cast<double>(winners.size())});
  }
  for (std::size_t span = 1; span < winners.size(); span *= 2) {
    for (std::size_t i = 0; i + span < winners.size(); i += 2 * span) {
      const Winner& rival = winners[i + span];
      const Wire beaten = greater(rival.value, winners[i].value);
      winners[i] = {select(beaten, winners[i].value, rival.value),
                    select(beaten, winners[i].position, rival.position)};
    }
  }
  return affine(winners[0].position);
}

}  // namespace topos
