// An eager call with a known signature is not traced again, and must still be right.

#include <gmock/gmock.h>

#include "core/program/trace.hpp"
#include "core/program/verify.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using detail::as_one_operation;
using testing::ElementsAre;
using testing::ElementsAreArray;

TEST(EagerCalls, NumbersAndRepeatedOperandsAreThoseOfEachCall) {
  const Tensor x = tensor<float>({1, 2}, {2});
  const Tensor y = tensor<float>({10, 20}, {2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(doubles(x - x), ElementsAreArray({0, 0}));
    EXPECT_THAT(doubles(x - y), ElementsAreArray({-9, -18}));
    EXPECT_THAT(doubles(y - x), ElementsAreArray({9, 18}));
    EXPECT_THAT(doubles(x * round), ElementsAre(round, 2 * round));
  }
}

TEST(EagerCalls, ViewsOfOneShapeAreToldApart) {
  const Tensor x = tensor<float>({1, 2, 3, 4}, {2, 2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(doubles(-x), ElementsAreArray({-1, -2, -3, -4}));
    EXPECT_THAT(doubles(-transpose(x)), ElementsAreArray({-1, -3, -2, -4}));
    EXPECT_THAT(doubles(-flip(x, 0)), ElementsAreArray({-3, -4, -1, -2}));
    EXPECT_THAT(doubles(x - transpose(x)), ElementsAreArray({0, -1, 1, 0}));
  }
}

TEST(EagerCalls, AResultLiesWhereItsOperandDoes) {
  const Tensor x = tensor<float>({1, 2}, {2});
  for (const char* device : {"cpu", "reference", "cpu:1", "cpu"})
    EXPECT_EQ(exp(x.to(device)).placement(), Placement(device));
  EXPECT_FALSE(exp(x).committed());
}

TEST(EagerCalls, ShardsOfOtherBoundsAreToldApart) {
  const Tensor x = tensor<float>({1, 2, 3, 4}, {4});
  const DeviceSet devices{DeviceId("cpu:0"), DeviceId("cpu:1")};
  for (const std::int64_t middle : {1, 3, 1}) {
    const Placement placement = Placement::split(devices, 0, {0, middle, 4});
    const Tensor y = x.to(placement) * 2;
    EXPECT_EQ(y.placement(), placement);
    EXPECT_THAT(doubles(y), ElementsAreArray({2, 4, 6, 8}));
  }
}

TEST(EagerCalls, ATensorThatTheSignatureLacksIsNotKept) {
  const Tensor x = scalar(1.0F);
  for (const float hidden : {1.0F, 2.0F}) {
    const Tensor other = scalar(hidden);
    const Tensor y = as_one_operation({"hides a tensor", x}, [&] { return x + other; });
    EXPECT_EQ(y.item<float>(), 1 + hidden);
  }
}

TEST(EagerCalls, ASettingThatTheSignatureLacksIsCaught) {
  const detail::Verifying verifying;
  const Tensor x = scalar(1.0F);
  const auto plus = [&](int n) {
    return as_one_operation({"hides a setting", x}, [&] { return x + n; });
  };
  plus(1);
  EXPECT_EQ(plus(1).item<float>(), 2);
  EXPECT_THROW(plus(2), std::logic_error);
}

}  // namespace
}  // namespace topos::test
