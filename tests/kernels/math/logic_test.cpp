#include "kernels/math/logic.hpp"

#include <algorithm>

#include "tests/kernels/math/samples.hpp"

namespace topos::math::test {
namespace {

template <class T>
constexpr bool kHasBitNot = requires(T x) { math::bit_not(x); };
template <class T>
constexpr bool kShifts = requires(T x) { math::shift_left(x, x); };
template <class Condition>
constexpr bool kSelects = requires(Condition c, f16 x) { math::select(c, x, x); };

static_assert(kHasBitNot<bool> && kHasBitNot<u64> && !kHasBitNot<f32>);
static_assert(kShifts<i8> && !kShifts<bool> && !kShifts<f64>);
static_assert(kSelects<bool> && !kSelects<i32>);

template <class T>
class MathShifts : public testing::Test {};
TYPED_TEST_SUITE(MathShifts, Integers);

TYPED_TEST(MathShifts, CountsOutOfRangeShiftEveryBitOut) {
  using T = TypeParam;
  for (const auto [x, count] : operand_pairs<T>(5000)) {
    const __int128_t asked = +count;
    const auto places = asked < 0 ? kWidth<T> : std::min<__int128_t>(asked, kWidth<T>);
    ASSERT_EQ(shift_left(x, count), static_cast<T>(static_cast<__uint128_t>(x) << places));
    ASSERT_EQ(shift_right(x, count), static_cast<T>(static_cast<__int128_t>(x) >> places));
  }
}

TEST(MathLogic, NanIsUnorderedAndZerosAreEqual) {
  EXPECT_FALSE(equal(kNan<f32>, kNan<f32>));
  EXPECT_TRUE(not_equal(kNan<f32>, kNan<f32>));
  EXPECT_FALSE(less(kNan<f32>, 1.0F));
  EXPECT_FALSE(less_equal(1.0F, kNan<f32>));
  EXPECT_TRUE(equal(-0.0, 0.0));
  EXPECT_FALSE(less(-0.0, 0.0));
  EXPECT_TRUE(less_equal(0.0, -0.0));
}

TEST(MathLogic, ComparisonsRespectSignedness) {
  EXPECT_TRUE(less(i8{-1}, i8{1}));
  EXPECT_FALSE(less(u8{255}, u8{1}));
  EXPECT_TRUE(less(false, true));
}

TEST(MathLogic, BitwiseOperationsTakeIntegersAndBools) {
  EXPECT_EQ(bit_and(0b1100, 0b1010), 0b1000);
  EXPECT_EQ(bit_or(0b1100, 0b1010), 0b1110);
  EXPECT_EQ(bit_xor(0b1100, 0b1010), 0b0110);
  EXPECT_EQ(bit_not(u8{0x0F}), 0xF0);
  EXPECT_FALSE(bit_not(true));
  EXPECT_TRUE(bit_not(false));
  EXPECT_FALSE(bit_xor(true, true));
}

TEST(MathLogic, SelectIgnoresTheOtherOperand) {
  EXPECT_TRUE(identical(select(true, -0.0F, kNan<f32>), -0.0F));
  EXPECT_EQ(select(false, f16{1}, f16{2}).bits, 2);
}

}  // namespace
}  // namespace topos::math::test
