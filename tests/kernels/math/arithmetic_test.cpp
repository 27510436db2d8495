#include "kernels/math/functions.hpp"
#include "tests/kernels/math/real.hpp"
#include "tests/kernels/math/samples.hpp"

namespace topos::math::test {
namespace {

constexpr int kRandomPairs = 5000;

template <class A, class B = A>
constexpr bool kAdds = requires(A a, B b) { math::add(a, b); };
template <class T>
constexpr bool kHasTanh = requires(T x) { math::tanh(x); };
template <class T>
constexpr bool kHasMaximum = requires(T x) { math::maximum(x, x); };

static_assert(kAdds<i8> && kAdds<f64> && !kAdds<bool> && !kAdds<f16> && !kAdds<f32, f64>);
static_assert(kHasTanh<f32> && !kHasTanh<i32> && !kHasTanh<bf16>);
static_assert(kHasMaximum<bool> && !kHasMaximum<f16>);

template <class T>
class MathIntegers : public testing::Test {};
TYPED_TEST_SUITE(MathIntegers, Integers);

TYPED_TEST(MathIntegers, ArithmeticWrapsTheExactResult) {
  using T = TypeParam;
  for (const auto [a, b] : operand_pairs<T>(kRandomPairs)) {
    const __int128_t wide = +a;
    const __uint128_t product = static_cast<__uint128_t>(wide) * b;
    ASSERT_EQ(add(a, b), static_cast<T>(wide + b));
    ASSERT_EQ(subtract(a, b), static_cast<T>(wide - b));
    ASSERT_EQ(multiply(a, b), static_cast<T>(product));
    ASSERT_EQ(fma(a, b, a), static_cast<T>(product + a));
    ASSERT_EQ(negate(a), static_cast<T>(-wide));
    ASSERT_EQ(abs(a), static_cast<T>(std::max(wide, -wide)));
    ASSERT_EQ(sign(a), static_cast<T>(std::clamp<__int128_t>(wide, -1, 1)));
    ASSERT_EQ(maximum(a, b), std::max(a, b));
    ASSERT_EQ(minimum(a, b), std::min(a, b));
  }
}

TYPED_TEST(MathIntegers, DivisionTruncatesAndRemainderFloors) {
  using T = TypeParam;
  for (const auto [a, b] : operand_pairs<T>(kRandomPairs)) {
    if (b != 0) {
      const __int128_t wide = +a;
      ASSERT_EQ(divide(a, b), static_cast<T>(wide / b));
      ASSERT_EQ(fmod(a, b), static_cast<T>(wide % b));
      ASSERT_EQ(remainder(a, b), static_cast<T>((wide % b + b) % b));
    }
  }
}

TYPED_TEST(MathIntegers, DivisionByZeroSetsEveryBitAndLeavesTheDividend) {
  using T = TypeParam;
  for (const T a : edge_values<T>()) {
    EXPECT_EQ(divide(a, T{0}), static_cast<T>(-1));
    EXPECT_EQ(fmod(a, T{0}), a);
    EXPECT_EQ(remainder(a, T{0}), a);
  }
}

TYPED_TEST(MathIntegers, PowerIsRepeatedMultiplication) {
  using T = TypeParam;
  for (const T base : edge_values<T>()) {
    u64 expected = 1;
    for (int exponent = 0; exponent <= 127; ++exponent, expected *= base) {
      ASSERT_EQ(power(base, static_cast<T>(exponent)), static_cast<T>(expected));
    }
  }
}

TEST(MathWorkedValues, TheLowestIntegerWrapsToItself) {
  constexpr i32 kMin = std::numeric_limits<i32>::min();
  EXPECT_EQ(divide(kMin, -1), kMin);
  EXPECT_EQ(remainder(kMin, -1), 0);
  EXPECT_EQ(negate(kMin), kMin);
  EXPECT_EQ(abs(kMin), kMin);
}

TEST(MathWorkedValues, RemainderFollowsTheDivisorAndFmodTheDividend) {
  EXPECT_EQ(remainder(-7, 3), 2);
  EXPECT_EQ(remainder(7, -3), -2);
  EXPECT_EQ(fmod(-7, 3), -1);
  EXPECT_EQ(fmod(7, -3), 1);
  EXPECT_TRUE(identical(remainder(-7.5, 2.0), 0.5));
  EXPECT_TRUE(identical(remainder(6.0, -3.0), -0.0));
  EXPECT_TRUE(identical(fmod(-6.0, 3.0), -0.0));
  EXPECT_TRUE(identical(remainder(-1.0, kInfinity<f64>), kInfinity<f64>));
}

TEST(MathWorkedValues, NegativeIntegerPowersTruncate) {
  EXPECT_EQ(power(2, -1), 0);
  EXPECT_EQ(power(-2, -1), 0);
  EXPECT_EQ(power(0, -1), 0);
  EXPECT_EQ(power(1, -5), 1);
  EXPECT_EQ(power(-1, -5), -1);
  EXPECT_EQ(power(-1, std::numeric_limits<i32>::min()), 1);
}

TEST(MathWorkedValues, MaximumAndMinimumOfBoolsAreOrAndAnd) {
  EXPECT_TRUE(maximum(false, true));
  EXPECT_FALSE(maximum(false, false));
  EXPECT_FALSE(minimum(true, false));
  EXPECT_TRUE(minimum(true, true));
}

template <class T>
class MathFloats : public testing::Test {};
TYPED_TEST_SUITE(MathFloats, Floats);

/// MPFR's result for an operation, rounded to the operands' type.
template <Floating T, class Oracle, class... Rest>
T correct(Oracle oracle, T first, Rest... rest) {
  Real result;
  oracle(result.get(), Real(first).get(), Real(rest).get()..., MPFR_RNDN);
  return result.nearest<T>();
}

TYPED_TEST(MathFloats, ArithmeticRoundsOnce) {
  for (const auto [a, b] : operand_pairs<TypeParam>(kRandomPairs)) {
    ASSERT_TRUE(identical(add(a, b), correct(mpfr_add, a, b)));
    ASSERT_TRUE(identical(subtract(a, b), correct(mpfr_sub, a, b)));
    ASSERT_TRUE(identical(multiply(a, b), correct(mpfr_mul, a, b)));
    ASSERT_TRUE(identical(divide(a, b), correct(mpfr_div, a, b)));
    ASSERT_TRUE(identical(fma(a, b, -a * b), correct(mpfr_fma, a, b, -a * b)));
    ASSERT_TRUE(identical(sqrt(a), correct(mpfr_sqrt, a)));
    ASSERT_TRUE(identical(negate(a), correct(mpfr_neg, a)));
    ASSERT_TRUE(identical(abs(a), correct(mpfr_abs, a)));
  }
}

TYPED_TEST(MathFloats, RoundingToIntegersKeepsTheSignOfZero) {
  for (const auto [x, unused] : operand_pairs<TypeParam>(kRandomPairs)) {
    ASSERT_TRUE(identical(floor(x), correct(mpfr_rint_floor, x)));
    ASSERT_TRUE(identical(ceil(x), correct(mpfr_rint_ceil, x)));
    ASSERT_TRUE(identical(trunc(x), correct(mpfr_rint_trunc, x)));
    ASSERT_TRUE(identical(round(x), correct(mpfr_rint_roundeven, x)));
  }
}

TYPED_TEST(MathFloats, RemaindersAreExactAtAnyMagnitudes) {
  using T = TypeParam;
  for (const auto [a, b] : operand_pairs<T>(kRandomPairs)) {
    const T rest = correct(mpfr_fmod, a, b);
    ASSERT_TRUE(identical(fmod(a, b), rest)) << a << " modulo " << b;
    if (rest == 0) {
      ASSERT_TRUE(identical(remainder(a, b), std::copysign(T{0}, b)));
    } else {
      ASSERT_TRUE(identical(remainder(a, b), std::signbit(a) == std::signbit(b) ? rest : rest + b));
    }
  }
}

TYPED_TEST(MathFloats, MaximumAndMinimumPropagateNanAndOrderZeros) {
  using T = TypeParam;
  for (const auto [a, b] : operand_pairs<T>(kRandomPairs)) {
    const bool unordered = std::isunordered(a, b);
    ASSERT_TRUE(identical(maximum(a, b), unordered ? kNan<T> : correct(mpfr_max, a, b)));
    ASSERT_TRUE(identical(minimum(a, b), unordered ? kNan<T> : correct(mpfr_min, a, b)));
  }
}

TYPED_TEST(MathFloats, SignKeepsZerosAndNan) {
  using T = TypeParam;
  EXPECT_TRUE(identical(sign(std::numeric_limits<T>::denorm_min()), 1));
  EXPECT_TRUE(identical(sign(-kInfinity<T>), -1));
  EXPECT_TRUE(identical(sign(T{0}), 0));
  EXPECT_TRUE(identical(sign(-T{0}), -T{0}));
  EXPECT_TRUE(identical(sign(-kNan<T>), kNan<T>));
}

}  // namespace
}  // namespace topos::math::test
