// Worked values and errors of the operations that join, pick and reorder elements.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

Tensor ints(const std::vector<int>& values) { return tensor(values, {std::ssize(values)}); }

TEST(ApiIndexing, ConcatenateStackAndPadPlaceEveryElement) {
  const Tensor x = reshape(iota(4, DType::i32), {2, 2});
  EXPECT_THAT(concatenate({x, slice(x, 1, 0, 0), slice(x, 1, 0, 1) + 7}, -1).to_vector<int>(),
              ElementsAreArray({0, 1, 7, 2, 3, 9}));
  EXPECT_THAT(stack({ints({1, 2}), ints({3, 4})}, -1).to_vector<int>(),
              ElementsAreArray({1, 3, 2, 4}));
  EXPECT_THAT(pad(x, {{1, 0}, {0, 1}}, 9).to_vector<int>(),
              ElementsAreArray({9, 9, 9, 0, 1, 9, 2, 3, 9}));
  EXPECT_THAT(pad(ints({}), {{1, 1}}, 5).to_vector<int>(), ElementsAreArray({5, 5}));
  EXPECT_EQ(thrown([&] { concatenate({x, ints({1})}); }),
            "concatenate: the shapes [2, 2] and [1] differ on an axis other than 0");
  EXPECT_THAT(thrown([&] { pad(x, {{-1, 0}, {}}); }), HasSubstr("found the padding (-1, 0)"));
}

TEST(ApiIndexing, TakeReplacesAnAxisByTheIndicesAxes) {
  const Tensor x = reshape(iota(6, DType::i32), {2, 3});
  const Tensor picked = take(x, tensor<std::uint8_t>({2, 0, 2, 1}, {2, 2}), 1);
  EXPECT_EQ(picked.shape(), (Shape{2, 2, 2}));
  EXPECT_THAT(picked.to_vector<int>(), ElementsAreArray({2, 0, 2, 1, 5, 3, 5, 4}));
  EXPECT_THAT(take_along_axis(x, tensor<int>({1, 0, 1}, {1, 3}), 0).to_vector<int>(),
              ElementsAreArray({3, 1, 5}));
}

TEST(ApiIndexing, IndicesOutOfRangeFollowThePolicy) {
  const Tensor x = ints({10, 20, 30});
  const Tensor indices = ints({1, 3, -1});
  EXPECT_THAT(take(x, indices, 0, OutOfRange::clamp).to_vector<int>(),
              ElementsAreArray({20, 30, 10}));
  EXPECT_THAT(take(x, indices, 0, OutOfRange::zero).to_vector<int>(), ElementsAreArray({20, 0, 0}));
  EXPECT_EQ(take(x, scalar(~0UL), 0, OutOfRange::clamp).item<int>(), 30);
  EXPECT_THAT(scatter_add(x, indices, ints({1, 2, 4}), 0, OutOfRange::zero).to_vector<int>(),
              ElementsAreArray({10, 21, 30}));
  EXPECT_THAT(scatter_add(x, indices, ints({1, 2, 4}), 0, OutOfRange::clamp).to_vector<int>(),
              ElementsAreArray({14, 21, 32}));
  EXPECT_THAT(thrown<RequireError>([&] { scatter(x, indices, x).to_vector<int>(); }),
              HasSubstr("scatter: the index 3"));
  EXPECT_THAT(thrown<RequireError>([&] { take(ints({}), indices).to_vector<int>(); }),
              HasSubstr("the axis is empty"));
}

TEST(ApiIndexing, ScatterKeepsTheLastUpdateAndAddsInOrder) {
  EXPECT_THAT(scatter(ints({1, 2, 3}), ints({2, 0, 2}), ints({7, 8, 9})).to_vector<int>(),
              ElementsAreArray({8, 2, 9}));
  // In any other order, a 1 would survive.
  const Tensor terms = tensor<float>({0x1p25F, 1, -0x1p25F}, {3});
  EXPECT_EQ(scatter_add(ones({1}), ints({0, 0, 0}), terms).item<float>(), 0);
}

TEST(ApiIndexing, ADynamicSliceStartsWhereATensorSays) {
  const Tensor x = ints({0, 1, 2, 3, 4});
  EXPECT_THAT(dynamic_slice(x, 0, scalar(3), 2).to_vector<int>(), ElementsAreArray({3, 4}));
  EXPECT_THAT(dynamic_update(x, 0, scalar(1), ints({8, 9})).to_vector<int>(),
              ElementsAreArray({0, 8, 9, 3, 4}));
  EXPECT_THAT(thrown<RequireError>([&] { dynamic_slice(x, 0, scalar(4), 2).to_vector<int>(); }),
              HasSubstr("dynamic_slice: the index 4 is out of range; expected 0 to 3"));
}

TEST(ApiIndexing, SortingIsStableAndPutsNaNLast) {
  const Tensor x = tensor<float>({2, -NAN, 0, -0.0F, 2, -INFINITY}, {6});
  EXPECT_THAT(argsort(x).to_vector<std::int64_t>(), ElementsAreArray({5, 3, 2, 0, 4, 1}));
  EXPECT_THAT(argsort(x, 0, SortOrder::descending).to_vector<std::int64_t>(),
              ElementsAreArray({1, 0, 4, 2, 3, 5}));
  EXPECT_THAT(sort(tensor<std::int8_t>({3, -1, -128, 5}, {2, 2}), 0).to_vector<std::int8_t>(),
              ElementsAreArray({-128, -1, 3, 5}));
  const auto [values, indices] = top_k(ints({4, 9, -2, 9}), 3);
  EXPECT_THAT(values.to_vector<int>(), ElementsAreArray({9, 9, 4}));
  EXPECT_THAT(indices.to_vector<std::int64_t>(), ElementsAreArray({1, 3, 0}));
  EXPECT_EQ(thrown([&] { top_k(x, 7); }), "top_k: k is 7; expected 0 to 6");
}

}  // namespace
}  // namespace topos::test
