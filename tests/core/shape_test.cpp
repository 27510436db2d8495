#include "topos/shape.hpp"

#include <gtest/gtest.h>

#include "topos/error.hpp"

namespace topos {
namespace {

TEST(Shape, CountsElementsAndIndexesFromEitherEnd) {
  const Shape shape{2, 3, 4};
  EXPECT_EQ(shape.elements(), 24);
  EXPECT_EQ(shape[-1], 4);
  EXPECT_EQ(Shape{}.elements(), 1);
  EXPECT_EQ((Shape{3, 0}).elements(), 0);
  EXPECT_EQ(to_string(shape), "[2, 3, 4]");
  EXPECT_THROW(shape[3], InputError);
}

TEST(Shape, RefusesNegativeAndOverflowingLengths) {
  EXPECT_THROW((Shape{2, -1}), InputError);
  EXPECT_THROW((Shape{1LL << 40, 1LL << 40}), InputError);
  EXPECT_THROW((Shape{0, 1LL << 40, 1LL << 40}), InputError);
}

}  // namespace
}  // namespace topos
