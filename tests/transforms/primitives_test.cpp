// Takes every primitive through every derivation. A primitive cannot be declared without its jvp
// and vmap rules; these tests fail for one whose rules are wrong, or that no case reaches.

#include <cmath>
#include <set>

#include <gmock/gmock.h>

#include "core/dispatch/site.hpp"
#include "core/ops/elementwise_rows.hpp"
#include "core/ops/strong_zeros.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Operands = std::vector<Tensor>;
using Draw = std::function<Tensor(Random&)>;

Draw real(const Shape& shape, double low = -2, double high = 2) {
  return [=](Random& random) {
    return (random.tensor(shape, DType::f64).to("reference") + 1) * ((high - low) / 2) + low;
  };
}

Draw whole(const Shape& shape, std::int64_t low, std::int64_t high) {
  return [=](Random& random) {
    std::vector<std::int64_t> values(shape.elements());
    for (std::int64_t& value : values) value = random.integer(low, high);
    return tensor(values, shape).to("reference");
  };
}

struct RuleCase {
  std::string name;
  std::vector<Draw> draws;
  Tensor (*function)(const Operands&);
  /// Of the finite differences. A primitive that has only f32 needs coarser ones.
  double step = 1e-6;
  double tolerance = 1e-6;

  Operands draw(Random& random) const {
    Operands operands;
    for (const Draw& one : draws) operands.push_back(one(random));
    return operands;
  }
};

void PrintTo(const RuleCase& one, std::ostream* stream) { *stream << one.name; }

SparseTensor sparse_with(const Tensor& values) {
  return csr({0, 3, 3, 5}, {2, 0, 2, 3, 1}, values, {3, 4});
}

/// Every operation of a circuit, with no kink while its three sources are from 0.5 to 1.
Tensor circuit_of(const Tensor& x) {
  Circuit c;
  const std::vector s{c.source({0, 2}), c.source({0, 2}), c.source({-2, 2})};
  const Wire index = c.boolean(0.4 + 0.25 * s[0]);
  const Wire product = c.multiply(s[2] - 1.5, s[1] - s[0]);
  const Wire entry = c.read({s[0], c.reglu(product, s[1]), s[2]}, index);
  const Wire gathered = c.masked_sum(c.one_hot(index, 2), {s[1], c.multiply(s[2], s[2])});
  const Tensor y =
      c.compile({c.affine(entry + gathered), c.relu(s[0] - 2), product})(cast(x, DType::f32));
  return cast(y, DType::f64);
}

/// The operands are the first carry, the rows and a captured weight.
Tensor recurrence(const Operands& x, const ScanOptions& options) {
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return std::pair{tanh(carry * exp(x[2]) + row), carry * row};
  };
  const auto [last, ys] = scan(step, x[0], x[1], options);
  return last + ys;
}

Tensor in_f64(const Tensor& x) { return cast(x, DType::f64); }

std::vector<RuleCase> rule_cases() {
  const Draw any = real({2, 3});
  const Draw positive = real({2, 3}, 0.5, 2);
  const Draw bits = whole({2, 3}, 0, 60);
  const Draw cube = real({2, 3, 4});
  const Draw image = real({1, 2, 4, 3});
  constexpr auto kZero = OutOfRange::zero;
// The operands are x[0], x[1] and so on.
#define OP(...) [](const Operands& x) -> Tensor { return __VA_ARGS__; }
  return {
      {"add", {any, real({3})}, OP(x[0] + x[1])},
      {"subtract", {any, any}, OP(x[0] - x[1])},
      {"multiply", {any, real({2, 1})}, OP(x[0] * x[1])},
      {"divide", {any, positive}, OP(x[0] / x[1])},
      {"strong_multiply", {any, any}, OP(detail::strong_multiply(x[0], x[1]))},
      {"strong_divide", {any, positive}, OP(detail::strong_divide(x[0], x[1]))},
      {"negate", {any}, OP(-x[0])},
      {"remainder", {real({6}, -9, 9), real({6}, 1, 2)}, OP(remainder(x[0], x[1]))},
      {"fmod", {real({6}, -9, 9), real({6}, 1, 2)}, OP(fmod(x[0], x[1]))},
      {"fma", {any, any, any}, OP(fma(x[0], x[1], x[2]))},
      {"maximum", {any, any}, OP(maximum(x[0], x[1]))},
      {"minimum", {any, any}, OP(minimum(x[0], x[1]))},
      {"relu", {any}, OP(relu(x[0]))},
      {"abs", {any}, OP(abs(x[0]))},
      {"steps",
       {any},
       OP(x[0] * sign(x[0]) + floor(x[0]) * ceil(x[0]) + trunc(x[0]) * round(x[0]))},
      {"sqrt", {positive}, OP(sqrt(x[0]))},
      {"exp", {any}, OP(exp(x[0]))},
      {"expm1", {any}, OP(expm1(x[0]))},
      {"log", {positive}, OP(log(x[0]))},
      {"log1p", {positive}, OP(log1p(x[0]))},
      {"tanh", {any}, OP(tanh(x[0]))},
      {"sigmoid", {any}, OP(sigmoid(x[0]))},
      {"erf", {any}, OP(erf(x[0]))},
      {"sin", {any}, OP(sin(x[0]))},
      {"cos", {any}, OP(cos(x[0]))},
      {"tan", {real({6}, -1, 1)}, OP(tan(x[0]))},
      {"atan2", {any, any}, OP(atan2(x[0], x[1]))},
      {"power", {positive, any}, OP(pow(x[0], x[1]))},
      {"cube", {any}, OP(pow(x[0], 3))},
      {"select", {any, any}, OP(where(x[0] < x[1], x[0], x[1] * x[0]))},
      {"comparisons", {any, bits}, OP(x[0] * in_f64((x[1] == 3) | ((x[1] != 9) & ~(x[1] <= 20))))},
      {"bits", {any, bits}, OP(x[0] * in_f64(right_shift(left_shift(x[1] ^ 5, 1), 4)))},
      {"bitcast", {any}, OP(x[0] * in_f64(bitcast(x[0], DType::i64) < 0))},
      {"threefry",
       {any, whole({}, 0, 99)},
       OP(x[0] * random::uniform(cast(x[1], DType::u64), {2, 3}, DType::f64))},
      {"detach", {any}, OP(x[0] * floor(detach(x[0])))},
      {"reshape", {cube}, OP(reshape(x[0], {4, 6}))},
      {"transpose", {cube}, OP(transpose(x[0], {1, 2, 0}))},
      {"broadcast", {real({3, 1})}, OP(broadcast_to(x[0], {2, 3, 4}))},
      {"slice", {cube}, OP(slice(x[0], 2, 1, 3))},
      {"strided_slice", {real({2, 9})}, OP(slice(x[0], 1, 1, 8, 3))},
      {"flip", {cube}, OP(flip(x[0], 1))},
      {"unfold", {real({8, 2})}, OP(unfold(x[0], 0, 2, {.stride = 2, .dilation = 3}))},
      {"fold", {real({3, 2, 3})}, OP(fold(x[0], 0, 8, {.stride = 2}))},
      {"place", {any}, OP(x[0] * in_f64(iota(3)).to("reference"))},
      {"concatenate", {any, real({2, 1}), any}, OP(concatenate(x, 1))},
      {"pad", {any, real({})}, OP(pad(x[0], {{1, 0}, {2, 1}}, x[1]))},
      {"take", {cube, whole({2, 2}, 0, 2)}, OP(take(x[0], x[1], 1))},
      {"take_or_zero", {any, whole({5}, -1, 3)}, OP(take(x[0], x[1], 1, kZero))},
      {"take_along_axis", {cube, whole({2, 5, 4}, 0, 2)}, OP(take_along_axis(x[0], x[1], 1))},
      {"scatter", {any, whole({6}, 0, 3), real({2, 6})}, OP(scatter(x[0], x[1], x[2], 1, kZero))},
      {"scatter_add",
       {any, whole({6}, 0, 3), real({2, 6})},
       OP(scatter_add(x[0], x[1], x[2], 1, kZero))},
      {"dynamic_update",
       {any, whole({}, 0, 1), real({2, 2})},
       OP(dynamic_update(x[0], 1, x[1], x[2]))},
      {"sum", {cube}, OP(sum(x[0], {0, 2}))},
      {"prod", {real({3, 2, 3})}, OP(prod(x[0], {0, 2}))},
      {"max", {cube}, OP(max(x[0], {1}))},
      {"min", {cube}, OP(min(x[0], {0, 2}))},
      {"mean", {cube}, OP(mean(x[0], {0, 2}))},
      {"variance", {cube}, OP(variance(x[0], {1}))},
      {"cumsum", {real({2, 35})}, OP(cumsum(x[0], 1))},
      {"sort", {cube}, OP(sort(x[0], 1))},
      {"matmul", {cube, real({2, 4, 2})}, OP(matmul(x[0], x[1]))},
      {"sparse_left", {real({5}), real({4, 2})}, OP(matmul(sparse_with(x[0]), x[1]))},
      {"sparse_right", {real({5}), any}, OP(matmul(x[1], sparse_with(x[0])))},
      {"sparse_transposed",
       {real({5}), real({3, 2})},
       OP(transposed_matmul(sparse_with(x[0]), x[1]))},
      {"sampled",
       {real({3, 2}), real({2, 4})},
       OP(sampled_matmul(sparse_with(ones({5})), x[0], x[1]).values())},
      {"row_max", {real({5})}, OP(maximum(row_max(sparse_with(x[0])), -9))},
      {"row_softmax", {real({5})}, OP(row_softmax(sparse_with(x[0])).values())},
      {"circuit", {real({2, 3}, 0.5, 1)}, OP(circuit_of(x[0])), 2e-3, 1e-3},
      {"require", {positive}, OP(require(x[0] > 0, "positive"), x[0] * x[0])},
      {"call", {any}, OP(jit([](const Tensor& t) { return sin(t); })(x[0]))},
      {"empty", {real({0, 3}), any}, OP(concatenate({exp(x[0]), x[1]}) + sum(x[0], {0}))},
      {"conv",
       {image, real({2, 1, 2, 2})},
       OP(conv(x[0], x[1], {{{2, 1}, {1, 2}}, {{1, 0}, {1, 1}}, 2}))},
      {"grouped_conv", {image, real({4, 1, 2, 2})}, OP(conv(x[0], x[1], {.groups = 2}))},
      {"pooled_relu", {image}, OP(max_pool(relu(x[0]), {2, 2}, {{{1}, {2}}, {{1, 0}, {0, 1}}}))},
      {"conv_transpose", {image, real({2, 1, 2, 2})}, OP(conv_transpose(x[0], x[1], {{{2}, {1}}}))},
      {"max_pool", {image}, OP(max_pool(x[0], {3, 2}, {{{2}, {1}}, {{1, 1}, {0, 1}}}))},
      {"avg_pool", {image}, OP(avg_pool(x[0], {3, 2}, {.ceil_mode = true}))},
      {"batch_norm",
       {cube, real({3}), real({3})},
       OP(batch_norm_training(x[0], x[1], x[2]).output)},
      {"softmax", {any}, OP(softmax(x[0]) + log_softmax(x[0], 0) + logsumexp(x[0], {0}))},
      {"scan", {real({3}), any, real({3})}, OP(recurrence(x, {}))},
      {"counted_scan",
       {real({3}), any, real({3}), whole({}, 0, 2)},
       OP(recurrence(x, {.reverse = true, .count = x[3]}))},
      {"iterate",
       {real({3}, 0.1, 1), real({3}, 1.5, 3)},
       OP(iterate(
           9, [](const Tensor& t) { return sum(t) > 3; },
           [&](const Tensor& t) { return t * x[1] + sin(t) / 4; }, x[0]))},
      {"switch_on",
       {any, positive, whole({}, 0, 2)},
       OP(switch_on(x[2], {[&] { return exp(x[0]); }, [&] { return log(x[1]) * x[0]; },
                           [&] { return x[1]; }}))},
      {"remat", {any, any}, OP(remat([&](const Tensor& t) { return exp(t) * x[1]; })(x[0]))},
      {"custom_jvp",
       {any, any},
       OP(custom_jvp(
           [&](const Tensor& t) { return exp(t) * x[1]; },
           [](const Tensor&, const Tensor& y, const Tensor& dt) { return y * dt; })(x[0]))},
      {"custom_transpose",
       {any, real({3})},
       OP(custom_transpose([](const Tensor& a, const Tensor& v) { return matmul(a, v); },
                           [](const Tensor& a, const Tensor& dy) { return matmul(dy, a); })(x[0],
                                                                                            x[1]))},
      {"root",
       {real({3}, 0.5, 2), real({3})},
       OP(root([&](const Tensor& t) { return cumsum(exp(t - x[1]) - x[0], 0); },
               [&] { return log(x[0]) + x[1]; }))},
  };
#undef OP
}

class Rules : public testing::TestWithParam<RuleCase> {
 protected:
  /// Random for the floating operands, and zeros for the rest.
  Operands direction() {
    return tree_map(
        [&](const Tensor& x) {
          return is_floating(x.dtype()) ? real(x.shape())(random_) : zeros(x.shape(), x.dtype());
        },
        x_);
  }

  /// The central difference of `f` along `v`.
  template <class Function>
  auto difference(const Function& f, const Operands& v) const {
    const auto at = [&](double distance) {
      return f(
          tree_map([&](const Tensor& x,
                       const Tensor& dx) { return is_floating(x.dtype()) ? x + dx * distance : x; },
                   x_, v));
    };
    const auto slope = [](const Tensor& above, const Tensor& below) {
      return (cast(above, DType::f64) - cast(below, DType::f64)) / (2 * GetParam().step);
    };
    return tree_map(slope, at(GetParam().step), at(-GetParam().step));
  }

  /// One number that no element of the result is linear in.
  auto loss() {
    const Tensor weights = real(f_(x_).shape())(random_);
    return jit([=, f = f_](const Operands& x) { return sum(weights * sin(f(x))); });
  }

  static void expect_close(const Tensor& found, const Tensor& expected) {
    ASSERT_EQ(found.shape(), expected.shape());
    const std::vector<double> ours = doubles(found);
    const std::vector<double> theirs = doubles(expected);
    for (std::size_t i = 0; i < ours.size(); ++i)
      EXPECT_NEAR(ours[i], theirs[i], GetParam().tolerance * (1 + std::abs(theirs[i])))
          << "element " << i;
  }

  Random random_{7};
  std::function<Tensor(const Operands&)> f_ = GetParam().function;
  Operands x_ = GetParam().draw(random_);
};

TEST_P(Rules, JvpIsTheFiniteDifference) {
  const Operands v = direction();
  const auto [y, dy] = jvp(f_, x_, v);
  EXPECT_EQ(digest({y}), digest({f_(x_)}));
  expect_close(dy, difference(f_, v));
}

TEST_P(Rules, GradIsTheFiniteDifferenceInEachElement) {
  const auto total = loss();
  const Operands gradient = grad(total)(x_);
  for (std::size_t i = 0; i < x_.size(); ++i) {
    const Shape& shape = x_[i].shape();
    std::vector<double> expected(shape.elements());
    for (std::size_t element = 0; is_floating(x_[i].dtype()) && element < expected.size();
         ++element) {
      Operands v = tree_map([](const Tensor& x) { return zeros(x.shape(), x.dtype()); }, x_);
      std::vector<double> unit(expected.size());
      unit[element] = 1;
      v[i] = tensor(unit, shape);
      expected[element] = difference(total, v).item<double>();
    }
    expect_close(gradient[i], tensor(expected, shape));
  }
}

TEST_P(Rules, GradOfGradIsTheFiniteDifferenceOfGrad) {
  const auto gradient = grad(loss());
  const Operands v = direction();
  const Operands found = grad([&](const Operands& x) {
    const Operands first = gradient(x);
    Tensor along = scalar(0.0);
    for (std::size_t i = 0; i < x.size(); ++i)
      along = along + cast(sum(first[i] * v[i]), DType::f64);
    return along;
  })(x_);
  const Operands expected = difference(gradient, v);
  for (std::size_t i = 0; i < x_.size(); ++i) expect_close(found[i], expected[i]);
}

TEST_P(Rules, VmapHasTheBitsOfALoopWhicheverOperandsAreMapped) {
  const auto gradient = grad(loss());
  const auto with_gradient = [&](const Operands& x) {
    Operands results = gradient(x);
    results.push_back(f_(x));
    return results;
  };
  const std::vector batch{x_, GetParam().draw(random_), GetParam().draw(random_)};
  for (unsigned mapped = 1; mapped < 1U << x_.size(); ++mapped) {
    const auto of_element = [&](Operands x) {
      for (std::size_t i = 0; i < x.size(); ++i) {
        if ((mapped >> i & 1U) == 0) x[i] = x_[i];
      }
      return with_gradient(x);
    };
    const auto stacked = [](const auto&... each) { return stack({each...}); };
    const Comparison comparison = compare(
        vmap(of_element)(tree_map(stacked, batch[0], batch[1], batch[2])),
        tree_map(stacked, of_element(batch[0]), of_element(batch[1]), of_element(batch[2])));
    EXPECT_TRUE(comparison.ok()) << "mapped " << mapped << ": " << comparison.first_mismatch;
  }
}

TEST_P(Rules, TheCpuGivesTheReferencesGradient) {
  const Report report = check({.devices = {"cpu"}}, grad(loss()), x_);
  EXPECT_TRUE(report.ok()) << report;
}

INSTANTIATE_TEST_SUITE_P(Each, Rules, testing::ValuesIn(rule_cases()),
                         testing::PrintToStringParamName());

TEST(RuleTable, ReachesEveryFunctionFamilyAndView) {
  std::set<std::string_view> names;
  std::set<detail::Family> families;
  Random random(1);
  for (const RuleCase& one : rule_cases()) {
    const Operands x = one.draw(random);
    const auto traced =
        detail::trace_call(detail::erase_call(one.function, std::tie(x)), detail::forms_of(x));
    for (const detail::Equation& equation : traced.closed.program->equations) {
      names.insert(equation.primitive->name);
      families.insert(equation.family());
    }
  }
#define NAME(name, arity) #name,
  EXPECT_THAT(names, testing::IsSupersetOf({TOPOS_MATH_FUNCTIONS(NAME) "select", "cast", "bitcast",
                                            "reshape", "broadcast", "transpose", "slice", "unfold",
                                            "place", "detach"}));
#undef NAME
  EXPECT_EQ(families.size(), static_cast<std::size_t>(detail::Family::call) + 1);
}

static_assert(!std::is_default_constructible_v<decltype(detail::Primitive::jvp)> &&
              !std::is_default_constructible_v<decltype(detail::Primitive::check)> &&
              !std::is_constructible_v<decltype(detail::Primitive::vmap), std::nullptr_t>);

}  // namespace
}  // namespace topos::test
