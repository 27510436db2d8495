#include <cstdlib>
#include <numbers>
#include <string>

#include <fmt/format.h>

#include "kernels/math/functions.hpp"
#include "tests/kernels/math/real.hpp"
#include "tests/kernels/math/samples.hpp"

namespace topos::math::test {
namespace {

constexpr f64 kPromisedUlps = 2;

/// Random arguments a test. TOPOS_MATH_SAMPLES asks for a denser sweep.
int sample_count() {
  const char* text = std::getenv("TOPOS_MATH_SAMPLES");
  return text != nullptr ? std::stoi(text) : 10'000;
}

using UnaryOracle = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
using BinaryOracle = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

int sigmoid_oracle(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding) {
  mpfr_neg(result, x, rounding);
  mpfr_exp(result, result, rounding);
  mpfr_add_ui(result, result, 1, rounding);
  return mpfr_ui_div(result, 1, result, rounding);
}

/// The largest error of a sweep. It is recorded in the report that --gtest_output writes.
struct Worst {
  f64 ulps = 0;
  f64 a = 0;
  f64 b = 0;

  void note(const Worst& other) { *this = other.ulps > ulps ? other : *this; }

  void expect_as_promised() const {
    testing::Test::RecordProperty("worst_ulps", fmt::format("{:.3f}", ulps));
    EXPECT_LE(ulps, kPromisedUlps) << fmt::format("at {:a}, {:a}", a, b);
  }
};

/// Appends the floats around x and -x.
template <Floating T>
void add_neighbours(std::vector<T>& arguments, long double x, int each_side) {
  const auto centre = std::bit_cast<Bits<T>>(static_cast<T>(x));
  for (int step = -each_side; step <= each_side; ++step) {
    const auto value = std::bit_cast<T>(static_cast<Bits<T>>(centre + step));
    arguments.insert(arguments.end(), {value, -value});
  }
}

/// Edge values, the places where a function overflows, underflows or changes method, and random
/// values.
template <Floating T>
std::vector<T> general_arguments() {
  using Limits = std::numeric_limits<T>;
  constexpr long double kLn2 = std::numbers::ln2_v<long double>;
  std::vector<T> arguments = edge_values<T>();
  for (const int binades : {Limits::max_exponent, 1 - Limits::min_exponent, Limits::digits,
                            Limits::digits + 1 - Limits::min_exponent}) {
    add_neighbours(arguments, binades * kLn2, 16);
  }
  for (const long double seam : {kLn2 / 2, 0.75L, 1.0L, std::sqrt(0.5L), std::sqrt(2.0L) - 1}) {
    add_neighbours(arguments, seam, 16);
  }
  Sampler sampler;
  for (int i = sample_count(); i > 0; --i) {
    arguments.push_back(sampler.next<T>());
  }
  return arguments;
}

/// Adds the angles whose reduction cancels most, and some from every binade.
template <Floating T>
std::vector<T> angles() {
  std::vector<T> arguments = general_arguments<T>();
  Sampler sampler;
  for (int i = sample_count() / 10; i > 0; --i) {
    const int shift = sampler.below(32);
    const u32 turns = (sampler.any<u32>() >> shift) | 1;
    add_neighbours(arguments, std::ldexp(turns * std::numbers::pi_v<long double>, i % 3 - 2), 1);
  }
  for (int exponent = 0; exponent < std::numeric_limits<T>::max_exponent; ++exponent) {
    add_neighbours(arguments, std::ldexp(1.0L, exponent), 1);
  }
  // The floats of each type that are nearest to a multiple of pi / 2.
  add_neighbours(arguments, kSame<T, f32> ? 16367173 * 0x1p72L : 6381956970095103 * 0x1p797L, 1);
  return arguments;
}

/// Adds bases, some near 1, with exponents that distribute the result over the whole range of T.
template <Floating T>
std::vector<Operands<T>> bases_and_exponents() {
  using Limits = std::numeric_limits<T>;
  std::vector<Operands<T>> pairs = operand_pairs<T>(sample_count() / 4);
  Sampler sampler;
  for (int i = sample_count() / 4; i > 0; --i) {
    const int closeness = sampler.below(Limits::digits);
    const auto near_one = static_cast<T>(1 + std::ldexp(sampler.unit(), -closeness));
    const f64 binades = sampler.unit() * (Limits::digits - Limits::min_exponent);
    const T base = std::abs(sampler.next<T>());
    pairs.push_back({near_one, static_cast<T>(binades / std::log2(near_one))});
    pairs.push_back({base, static_cast<T>(binades / std::log2(base))});
    pairs.push_back({-base, static_cast<T>(std::trunc(binades / std::log2(base)))});
  }
  return pairs;
}

template <Floating T>
void expect_accurate(T (*function)(T), UnaryOracle oracle,
                     const std::vector<T>& arguments = general_arguments<T>()) {
  Worst worst;
  Real expected;
  for (const T x : arguments) {
    oracle(expected.get(), Real(x).get(), MPFR_RNDN);
    worst.note({expected.ulps_from(function(x)), x});
  }
  worst.expect_as_promised();
}

template <Floating T>
void expect_accurate(T (*function)(T, T), BinaryOracle oracle,
                     const std::vector<Operands<T>>& pairs) {
  Worst worst;
  Real expected;
  for (const auto [a, b] : pairs) {
    oracle(expected.get(), Real(a).get(), Real(b).get(), MPFR_RNDN);
    worst.note({expected.ulps_from(function(a, b)), a, b});
  }
  worst.expect_as_promised();
}

template <class T>
class MathAccuracy : public testing::Test {};
TYPED_TEST_SUITE(MathAccuracy, Floats);

TYPED_TEST(MathAccuracy, ExpIsWithinTwoUlps) { expect_accurate(exp<TypeParam>, mpfr_exp); }
TYPED_TEST(MathAccuracy, Expm1IsWithinTwoUlps) { expect_accurate(expm1<TypeParam>, mpfr_expm1); }
TYPED_TEST(MathAccuracy, LogIsWithinTwoUlps) { expect_accurate(log<TypeParam>, mpfr_log); }
TYPED_TEST(MathAccuracy, Log1pIsWithinTwoUlps) { expect_accurate(log1p<TypeParam>, mpfr_log1p); }
TYPED_TEST(MathAccuracy, TanhIsWithinTwoUlps) { expect_accurate(tanh<TypeParam>, mpfr_tanh); }
TYPED_TEST(MathAccuracy, ErfIsWithinTwoUlps) { expect_accurate(erf<TypeParam>, mpfr_erf); }

TYPED_TEST(MathAccuracy, SigmoidIsWithinTwoUlps) {
  expect_accurate(sigmoid<TypeParam>, sigmoid_oracle);
}

TYPED_TEST(MathAccuracy, SinIsWithinTwoUlps) {
  expect_accurate(sin<TypeParam>, mpfr_sin, angles<TypeParam>());
}

TYPED_TEST(MathAccuracy, CosIsWithinTwoUlps) {
  expect_accurate(cos<TypeParam>, mpfr_cos, angles<TypeParam>());
}

TYPED_TEST(MathAccuracy, TanIsWithinTwoUlps) {
  expect_accurate(tan<TypeParam>, mpfr_tan, angles<TypeParam>());
}

TYPED_TEST(MathAccuracy, Atan2IsWithinTwoUlps) {
  expect_accurate(atan2<TypeParam>, mpfr_atan2, operand_pairs<TypeParam>(sample_count()));
}

TYPED_TEST(MathAccuracy, PowerIsWithinTwoUlps) {
  expect_accurate<TypeParam>(power, mpfr_pow, bases_and_exponents<TypeParam>());
}

template <class T>
class MathExactValues : public testing::Test {};
TYPED_TEST_SUITE(MathExactValues, Floats);

TYPED_TEST(MathExactValues, FunctionsMeetTheirLimitsAndFixedPoints) {
  using T = TypeParam;
  EXPECT_EQ(exp(T{0}), 1);
  EXPECT_EQ(cos(T{0}), 1);
  EXPECT_EQ(sigmoid(T{0}), 0.5);
  EXPECT_EQ(sigmoid(kInfinity<T>), 1);
  EXPECT_EQ(expm1(-kInfinity<T>), -1);
  EXPECT_EQ(tanh(-kInfinity<T>), -1);
  EXPECT_EQ(erf(kInfinity<T>), 1);
  EXPECT_EQ(atan2(T{0}, T{-1}), std::numbers::pi_v<T>);
  EXPECT_EQ(power(kNan<T>, T{0}), 1);
  EXPECT_EQ(power(T{1}, kNan<T>), 1);
  EXPECT_EQ(power(T{-1}, kInfinity<T>), 1);
}

TYPED_TEST(MathExactValues, BoundedFunctionsStayInRange) {
  for (const TypeParam x : angles<TypeParam>()) {
    for (const TypeParam y : {tanh(x), erf(x), sigmoid(x), sin(x), cos(x)}) {
      ASSERT_FALSE(std::abs(y) > 1) << x;
    }
  }
}

TYPED_TEST(MathExactValues, WholePowersThatFitAreExact) {
  using T = TypeParam;
  using Limits = std::numeric_limits<T>;
  for (int base = 2; base <= 1000; ++base) {
    T expected = -base;
    for (T n = 1; std::abs(expected) < 1 / Limits::epsilon(); ++n, expected *= -base) {
      ASSERT_EQ(power(static_cast<T>(-base), n), expected) << base << " to the " << n;
    }
  }
  for (int n = Limits::min_exponent - Limits::digits; n < Limits::max_exponent; ++n) {
    ASSERT_EQ(power(T{2}, static_cast<T>(n)), std::ldexp(T{1}, n)) << n;
  }
}

/// FNV-1a, a result at a time, over every function on fixed operands.
template <Floating T>
u64 digest_of_results() {
  constexpr u64 kPrime = 0x100000001B3;
  u64 digest = 0xCBF29CE484222325;
  for (const auto [a, b] : operand_pairs<T>(5000)) {
    for (const T result : {exp(a), expm1(a), log(a), log1p(a), tanh(a), sigmoid(a), erf(a), sin(a),
                           cos(a), tan(a), atan2(a, b), power(a, b)}) {
      digest = (std::rotl(digest, 1) ^ bitcast<Bits<T>>(result)) * kPrime;
    }
  }
  return digest;
}

// Accuracy leaves the last bit free, but users compare it. If this fails, either a function changed
// and the numerics version must too, or the compiler contracts or reassociates.
TEST(MathBits, TranscendentalsKeepTheirBits) {
  EXPECT_EQ(digest_of_results<f32>(), 0xF5A0147CA4ECB956);
  EXPECT_EQ(digest_of_results<f64>(), 0xAAED0B93A70CAF8A);
}

}  // namespace
}  // namespace topos::math::test
