// Which collectives a plan has, the order of their sums, and what each device keeps in memory.

#include "tests/shard/shard.hpp"
#include "topos/topos.hpp"

namespace topos::test::shard {
namespace {

using testing::ElementsAreArray;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

Tensor two_layers(const Tensors& x) { return matmul(relu(matmul(x[0], x[1]) + x[2]), x[3]); }

Tensors two_layer_operands() {
  Random random(11);
  return {random.tensor({6, 5}), random.tensor({5, 8}), random.tensor({8}), random.tensor({8, 3})};
}

Tensors two_layer_gradients(const Tensors& x) {
  return grad([](const Tensors& y) { return mean(tanh(two_layers(y))); })(x);
}

TEST(Collectives, AColumnThenRowSplitNetworkSumsOnce) {
  const Tensors whole = two_layer_operands();
  const DeviceSet devices = cpus(3);
  const Tensors x{
      whole[0].to(Placement::replicated(devices)), whole[1].to(Placement::split(devices, 1)),
      whole[2].to(Placement::split(devices, 0)), whole[3].to(Placement::split(devices, 0))};
  const auto forward = jit(two_layers);
  EXPECT_THAT(collectives(forward.plan(x)), ElementsAreArray({"all-reduce f32[1, 6, 3]"}));
  expect_close({forward(x)}, {forward(on_reference(whole))}, 1e-5);

  const auto backward = jit(two_layer_gradients);
  EXPECT_THAT(collectives(backward.plan(x)),
              ElementsAreArray({"all-reduce f32[1, 6, 3]", "all-reduce f32[1, 6, 5]"}));
  expect_close(backward(x), backward(on_reference(whole)), 1e-5);
}

TEST(Collectives, ASplitBatchSumsOnlyTheGradientsOfItsWeights) {
  Tensors x = two_layer_operands();
  x[0] = x[0].to(Placement::split(cpus(2), 0));
  EXPECT_THAT(collectives(jit(two_layers).plan(x)), IsEmpty());
  const PlanSummary plan = jit(two_layer_gradients).plan(x);
  EXPECT_THAT(collectives(plan),
              UnorderedElementsAre("all-reduce f32[1, 8, 3]", "all-reduce f32[8]",
                                   "all-reduce f32[1, 5, 8]"));
  EXPECT_THAT(plan.text, testing::Not(testing::HasSubstr("after stage 2"))) << "one round for all";
}

TEST(Collectives, AnImageKeepsItsChannelsLastAcrossARound) {
  const auto stages = jit([](T x, T filters, T gains) {
    const Tensor y = batch_norm_training(conv(x, filters), gains, gains).output;
    return conv(max_pool(relu(y), {2, 2}), filters);
  });
  const Tensor x = ones({4, 3, 9, 9}).to(Placement::split(cpus(2), 0));
  const std::string plan = stages.plan(x, ones({3, 3, 2, 2}), ones({3})).text;
  EXPECT_THAT(plan, testing::HasSubstr("f32[2, 4, 4, 3]")) << "pooled";
  for (const char* normalised : {"f32[2, 3, 8, 8]", "f32[2, 8, 8, 3]"})
    EXPECT_THAT(plan, testing::Not(testing::HasSubstr(normalised)));
}

TEST(Collectives, EachMoveHasItsName) {
  const DeviceSet devices = cpus(2);
  const Tensor rows = ones({4, 6}).to(Placement::split(devices, 0));
  const auto moving = [](const Tensor& x, const Placement& to) {
    return collectives(jit([&](const Tensor& y) { return y.to(to); }).plan(x));
  };
  EXPECT_THAT(moving(rows, Placement::replicated(devices)),
              ElementsAreArray({"all-gather f32[4, 6]"}));
  EXPECT_THAT(moving(rows, Placement::split(devices, 1)),
              ElementsAreArray({"all-to-all f32[4, 6]"}));
  EXPECT_THAT(moving(rows, "cpu:1"), ElementsAreArray({"copy f32[4, 6]"}));
  EXPECT_THAT(moving(rows.to(Placement::replicated(devices)), rows.placement()), IsEmpty());

  const auto scattered =
      jit([&](const Tensor& y) { return sum(y, {0}).to(Placement::split(devices, 0)); });
  EXPECT_THAT(collectives(scattered.plan(rows)), ElementsAreArray({"reduce-scatter f32[6]"}));
  EXPECT_THAT(scattered(rows).to_vector<float>(), testing::Each(4));
}

TEST(Collectives, ALoopExchangesOnlyIfItsBodyDoes) {
  const Tensor x = ones({4, 2}).to(Placement::split(cpus(2), 0));
  const auto looping = [&](Tensor (*step)(const Tensor&)) {
    const auto body = [&](const Tensor& y, const Tensor& i) { return std::pair{step(y), i}; };
    return collectives(jit([&](const Tensor& y) { return scan(body, y, iota(9)).first; }).plan(x));
  };
  EXPECT_THAT(looping([](const Tensor& y) { return sin(y); }), IsEmpty());
  EXPECT_THAT(looping([](const Tensor& y) { return y / sum(y); }),
              ElementsAreArray({"all-reduce f32[]"}));
}

TEST(Collectives, ALoopThatIsWrittenTwiceExchangesOnce) {
  const Tensor x = tensor<float>({1, 3, 5, 7}, {4}).to(Placement::split(cpus(2), 0));
  const auto step = [](const Tensor& y, const Tensor&) { return std::pair{y + sum(y), y * 2}; };
  const auto f = jit([&](const Tensor& y) {
    return std::pair{scan(step, y, iota(2)).first, scan(step, y, iota(2)).second};
  });
  EXPECT_THAT(collectives(f.plan(x)), ElementsAreArray({"all-reduce f32[]"}));
  EXPECT_THAT(f(x).first.to_vector<float>(), ElementsAreArray({97, 99, 101, 103}));
  EXPECT_THAT(f(x).second.to_vector<float>(), ElementsAreArray({2, 6, 10, 14, 34, 38, 42, 46}));
}

TEST(Collectives, ALoopKeepsItsShardingBesideOneThatResemblesIt) {
  const Placement halves = Placement::split(cpus(2), 0), copies = Placement::replicated(cpus(2));
  const auto f = jit([&](const Tensor& y, const Tensor& rows) {
    const auto loop = [&](const Placement& placement) {
      const auto step = [&](const Tensor& h, const Tensor& row) {
        return std::pair{h.to(placement) + sum(row), std::tuple{}};
      };
      return scan(step, y, rows).first;
    };
    return std::pair{loop(halves), loop(copies)};
  });
  const auto [first, later] = f(tensor<float>({1, 2}, {2}), ones({3, 4}).to(copies));
  EXPECT_EQ(first.placement(), halves);
  EXPECT_EQ(later.placement(), copies);
  EXPECT_THAT(later.to_vector<float>(), ElementsAreArray({13, 14}));
}

// Large sums take two rounds, and small ones one.
TEST(Collectives, PartialsAreAddedInShardOrder) {
  for (const std::int64_t columns : {5, 20'001}) {
    const Tensor x = Random(2).tensor({4, columns}) * 1000;
    const std::vector<float> values = x.to_vector<float>();
    std::vector<float> expected(values.begin(), values.begin() + columns);
    for (std::size_t i = columns; i < values.size(); ++i) expected[i % columns] += values[i];
    for (const Placement& rows : {Placement::split({"cpu:3", "cpu", "reference", "cpu:1"}, 0),
                                  Placement::cut(square(), {{0, {"model", "data"}}})}) {
      for (const Tensor& copy : parts(sum(x.to(rows), {0})))
        EXPECT_EQ(copy.to_vector<float>(), expected);
    }
  }
}

TEST(Collectives, TheBitsDependOnThePlacementsShapeAlone) {
  const auto on = [](const DeviceSet& devices) {
    Tensors x = two_layer_operands();
    x[0] = x[0].to(Placement::split(devices, 0));
    return x;
  };
  const auto step = jit(two_layer_gradients);
  const std::string expected = digest(step(on(cpus(2))));
  EXPECT_EQ(digest(step(on({"reference", "cpu"}))), expected);
  EXPECT_EQ(digest(step(on({"emu32", "emu64"}))), expected);

  const Report report = check(CheckOptions{.devices = {"cpu"}}, two_layer_gradients, on(cpus(2)));
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_EQ(report.reference_digest, expected);
}

TEST(Collectives, ADeviceHoldsItsShareAndTheReplicatedTensors) {
  constexpr std::int64_t kRows = 2048;
  constexpr std::int64_t kColumns = 16;
  constexpr std::int64_t kRowBytes = kColumns * sizeof(float);
  constexpr std::int64_t kWeightBytes = kColumns * kRowBytes;
  // The call's table of pointers, its scalars and its error word.
  constexpr std::int64_t kSlack = 2048;
  const DeviceSet devices{"emu32", "emu64"};
  const std::array<std::int64_t, 2> rows{kRows / 4, kRows - kRows / 4};
  const Tensor host = Random(1).tensor({kRows, kColumns});
  const Tensor weights = Random(2).tensor({kColumns, kColumns});
  const auto layer = jit([](const Tensor& x, const Tensor& w) {
    return nn::dropout(random::key(3), matmul(x, w) + 1, 0.5);
  });

  const std::array before{counters(devices[0]).live_bytes, counters(devices[1]).live_bytes};
  const Tensor y = layer(host.to(Placement::split(devices, 0, {0, rows[0], kRows})),
                         weights.to(Placement::replicated(devices)));
  for (std::size_t i = 0; i < 2; ++i) {
    // Its rows of the input, of the result and of the mask, which has a byte for each element.
    const std::int64_t share = rows[i] * (2 * kRowBytes + kColumns) + kWeightBytes;
    const std::int64_t peak = counters(devices[i]).peak_bytes - before[i];
    EXPECT_GE(peak, share);
    EXPECT_LE(peak, share + kSlack);
  }
  EXPECT_EQ(digest({y}), digest({layer(host.to("reference"), weights)}));
}

}  // namespace
}  // namespace topos::test::shard
