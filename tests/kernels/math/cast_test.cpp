#include "kernels/math/cast.hpp"

#include <algorithm>
#include <typeinfo>

#include "tests/kernels/math/samples.hpp"

namespace topos::math::test {
namespace {

/// Holds every value of every element type exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

/// A floating format in the terms of std::numeric_limits.
struct Range {
  int digits;
  int min_exponent;
  int max_exponent;
};

template <class T>
constexpr Range kRange{std::numeric_limits<T>::digits, std::numeric_limits<T>::min_exponent,
                       std::numeric_limits<T>::max_exponent};
template <>
constexpr Range kRange<f16>{11, -13, 16};
template <>
constexpr Range kRange<bf16>{8, -125, 128};

Exact decode(u16 bits, Range range) {
  const int hidden_bit = 1 << (range.digits - 1);
  const int fraction = bits % hidden_bit;
  const int field = (bits & 0x7FFF) / hidden_bit;
  const int exponent = range.min_exponent + std::max(field - 1, 0);
  Exact size =
      std::ldexp(Exact(field == 0 ? fraction : hidden_bit + fraction), exponent - range.digits);
  if (exponent > range.max_exponent) {
    size = fraction == 0 ? kInfinity<f64> : kNan<f64>;
  }
  return bits > 0x7FFF ? -size : size;
}

template <Scalar T>
Exact value_of(T x) {
  if constexpr (Half<T>) {
    return decode(x.bits, kRange<T>);
  } else {
    return x;
  }
}

Exact nearest_in(Range range, Exact x) {
  int exponent = 0;
  std::frexp(x, &exponent);
  const int last_place = std::max(exponent, range.min_exponent) - range.digits;
  const Exact result = std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
  return std::abs(result) < std::ldexp(Exact{1}, range.max_exponent) ? result : x * kInfinity<f64>;
}

template <Scalar To, Scalar From>
Exact expected_cast(Exact x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (Boolean<To>) {
    return x != 0;
  } else if constexpr (!Integer<To>) {
    return nearest_in(kRange<To>, x);
  } else if constexpr (Integer<From>) {
    return static_cast<To>(static_cast<__int128_t>(x));
  } else {
    const Exact bounded = std::clamp<Exact>(x, Limits::min(), Limits::max());
    return std::isnan(x) ? 0 : static_cast<To>(bounded);
  }
}

/// Appends x and its neighbours, with both signs.
template <Numeric T>
void add_neighbours(std::vector<T>& values, T x) {
  for (const int step : {-1, 0, 1}) {
    const auto bits = static_cast<Bits<T>>(std::bit_cast<Bits<T>>(x) + step);
    values.push_back(std::bit_cast<T>(bits));
    values.push_back(Floating<T> ? -std::bit_cast<T>(bits) : static_cast<T>(-bits));
  }
}

/// Every value of a small type. For a wide one: edge values, random ones, and those on and beside
/// powers of two and the ties of each narrower format, where rounding twice goes wrong.
template <Scalar T>
std::vector<T> sources() {
  std::vector<T> values;
  if constexpr (Boolean<T>) {
    values = {false, true};
  } else if constexpr (sizeof(T) <= 2) {
    for (int bits = 0; bits < (1 << kWidth<T>); ++bits) {
      values.push_back(std::bit_cast<T>(static_cast<Bits<T>>(bits)));
    }
  } else {
    values = edge_values<T>();
    Sampler sampler;
    for (int i = 0; i < 2000; ++i) {
      values.push_back(sampler.next<T>());
    }
    const int lowest = Integer<T> ? 0 : kRange<f32>.min_exponent - kRange<f32>.digits - 1;
    const int highest = Integer<T> ? kRange<T>.digits : kRange<f32>.max_exponent;
    for (int exponent = lowest; exponent < highest; ++exponent) {
      for (const int digits : {1, kRange<bf16>.digits, kRange<f16>.digits, kRange<f32>.digits}) {
        const Exact half_step = std::ldexp(Exact{1}, -digits);
        for (const Exact significand :
             {Exact{1}, 1 + half_step, 2 - 3 * half_step, 2 - half_step}) {
          add_neighbours(values, static_cast<T>(std::ldexp(significand, exponent)));
        }
      }
    }
  }
  return values;
}

template <Scalar To, Scalar From>
void expect_casts(const std::vector<From>& values) {
  for (const From x : values) {
    ASSERT_TRUE(identical(value_of(cast<To>(x)), expected_cast<To, From>(value_of(x))))
        << "casting " << value_of(x) << " to " << typeid(To).name();
  }
}

template <class... Types>
struct Elements {
  using List = testing::Types<Types...>;

  template <Scalar From>
  static void expect_casts_from() {
    const std::vector<From> values = sources<From>();
    (expect_casts<Types>(values), ...);
  }
};
using AllElements = Elements<bool, i8, u8, i32, u32, i64, u64, f16, bf16, f32, f64>;

template <class T>
class MathCasts : public testing::Test {};
TYPED_TEST_SUITE(MathCasts, AllElements::List);

TYPED_TEST(MathCasts, EveryTargetGetsTheExactValueRoundedOnce) {
  AllElements::expect_casts_from<TypeParam>();
}

TEST(MathCastValues, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(cast<i32>(3e9F), 2147483647);
  EXPECT_EQ(cast<i8>(-128.9), -128);
  EXPECT_EQ(cast<u8>(-1.0F), 0);
  EXPECT_EQ(cast<u64>(0x1p64), 0xFFFFFFFFFFFFFFFF);
  EXPECT_EQ(cast<i64>(kNan<f32>), 0);
  EXPECT_EQ(cast<u8>(-1), 255);
  EXPECT_TRUE(cast<bool>(256));
  EXPECT_TRUE(cast<bool>(kNan<f32>));
}

TEST(MathCastValues, NarrowingSeesEveryBitOfTheSource) {
  EXPECT_EQ(cast<f16>(1 + 0x1p-11).bits, 0x3C00);
  EXPECT_EQ(cast<f16>(1 + 0x1p-11 + 0x1p-52).bits, 0x3C01);
  EXPECT_EQ(cast<f16>(65519.99F).bits, 0x7BFF);
  EXPECT_EQ(cast<f16>(65520.0F).bits, 0x7C00);
  EXPECT_EQ(cast<bf16>(u64{0x8080000000000000}).bits, 0x5F00);
  EXPECT_EQ(cast<bf16>(u64{0x8080000000000001}).bits, 0x5F01);
}

TEST(MathCastValues, BitcastShowsOneNan) {
  EXPECT_EQ(bitcast<u32>(std::bit_cast<f32>(0xFF800001)), 0x7FC00000);
  EXPECT_EQ(bitcast<u64>(-kNan<f64>), 0x7FF8000000000000);
  EXPECT_EQ(bitcast<bf16>(f16{0xFC01}).bits, 0x7E00);
  EXPECT_EQ(canonical(bf16{0xFFFF}).bits, 0x7FC0);
}

TEST(MathCastValues, BitcastKeepsEverythingElse) {
  EXPECT_EQ(bitcast<u32>(-0.0F), 0x80000000);
  EXPECT_EQ(bitcast<u32>(-kInfinity<f32>), 0xFF800000);
  EXPECT_EQ(bitcast<f64>(i64{0x3FF0000000000000}), 1.0);
  EXPECT_EQ(bitcast<u8>(i8{-1}), 255);
  EXPECT_EQ(bitcast<u8>(bitcast<bool>(u8{2})), 1);
  EXPECT_EQ(canonical(f16{0xFC00}).bits, 0xFC00);
}

}  // namespace
}  // namespace topos::math::test
