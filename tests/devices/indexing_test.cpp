// The kernels that join, pick and reorder elements, on every device against the reference.

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Indexing = DeviceTest;

TEST_P(Indexing, JoinsAgreeWithFusedWorkOnEveryAxis) {
  const auto joins = [](const Tensor& x, const Tensor& flags) {
    return std::vector{concatenate({x * 2, flip(x, 2), slice(x, 2, 0, 3)}, 2),
                       relu(concatenate({transpose(x + 1, {1, 0, 2}), transpose(x, {1, 0, 2})}, 0)),
                       pad(exp(x), {{}, {2, 1}, {}}, max(x)),
                       pad(x, {{1, 0}, {0, 2}, {3, 1}}, -1),
                       stack({flags, ~flags}, 1),
                       pad(cast(flags, DType::f16), {{5, 2000}}, 1)};
  };
  Random random(1);
  expect_reference_bits(joins, random.tensor({30, 41, 32}), random.tensor({77}, DType::boolean));
}

TEST_P(Indexing, GathersFuseWithTheirNeighboursAndAgree) {
  const auto gathers = [](const Tensor& table, const Tensor& raw) {
    const Tensor rows = take(table, remainder(raw, 50));
    return std::vector{
        tanh(transpose(rows)) + iota(301, DType::f32),
        sum(take(table * 2, raw & 63, 1, OutOfRange::zero), {0}),
        matmul(take(table, raw, 0, OutOfRange::clamp), transpose(table)),
        take_along_axis(table, argmax(table, 1, {.keepdims = true}), 1),
        dynamic_update(table, 1, max(raw & 7), dynamic_slice(table, 1, min(raw & 7), 9))};
  };
  Random random(2);
  expect_reference_bits(gathers, random.tensor({50, 37}), random.tensor({301}, DType::i32));
}

TEST_P(Indexing, AnIndexOutOfRangeIsTheSameErrorEverywhere) {
  const auto read = [&] {
    take(ones({3}).to(device()), tensor<int>({0, 3, 4}, {3})).to_vector<float>();
  };
  EXPECT_EQ(thrown<RequireError>(read),
            "take: the index 3 (at [1] of [3]) is out of range; expected 0 to 2");
  // A later call passes the fault on, and its own check does not hide it.
  const auto twice = [&] {
    take(take(ones({3}).to(device()), tensor<int>({-7}, {1})), scalar(5)).item<float>();
  };
  EXPECT_EQ(thrown<RequireError>(twice),
            "take: the index -7 (at [0] of [1]) is out of range; expected 0 to 2");
}

TEST_P(Indexing, ScattersWithManyRepeatsAgree) {
  const auto scatters = [](const Tensor& x, const Tensor& raw, const Tensor& updates) {
    const Tensor indices = remainder(raw, 25) - 2;
    const Tensor wide = broadcast_to(slice(slice(updates, 1, 0, 9), 2, 0, 1), {3, 9, 1100});
    return std::vector{
        scatter_add(x, indices, updates * 3, 1, OutOfRange::zero),
        scatter(cast(x, DType::bf16), indices, cast(updates, DType::bf16), 1, OutOfRange::clamp),
        scatter_add(zeros({3, 20, 1100}) + sum(x), slice(indices, 0, 0, 9), wide, 1,
                    OutOfRange::zero),
        scatter_add(zeros({20}, DType::i64), indices, iota(700), 0, OutOfRange::zero)};
  };
  Random random(3);
  expect_reference_bits(scatters, random.tensor({3, 20, 5}), random.tensor({700}, DType::i32),
                        random.tensor({3, 700, 5}));
}

TEST_P(Indexing, SortsAgreeOnShortAndLongRowsWithTies) {
  const auto sorts = [](const Tensor& floats, const Tensor& wide) {
    return std::vector{argsort(floats), sort(reshape(floats, {300, 7}), 1, SortOrder::descending),
                       argsort(reshape(wide & 3, {700, 3}), 0),
                       top_k(reshape(wide, {7, 300}), 5).indices,
                       argsort(reshape(wide | -1, {300, 7}))};
  };
  Random random(4);
  expect_reference_bits(sorts, random.any_bits(2100, DType::f32),
                        random.any_bits(2100, DType::i64));
}

TEST_P(Indexing, PrefixSumsStatisticsAndRandomNumbersAgree) {
  const auto all = [](const Tensor& x, const Tensor& key) {
    return std::vector{cumsum(x, 0), cumsum(x * x, 1), variance(x, {0}), softmax(x),
                       random::normal(key, {999})};
  };
  expect_reference_bits(all, Random(5).tensor({1100, 40}), random::key(6));
}

TOPOS_ON_SETUPS(Indexing, planned_setups());

}  // namespace
}  // namespace topos::test
