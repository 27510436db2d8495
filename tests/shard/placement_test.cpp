// Placements as values, moves between them, and their errors.

#include "tests/shard/shard.hpp"
#include "topos/topos.hpp"

namespace topos::test::shard {
namespace {

using testing::AllOfArray;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

std::vector<std::vector<std::int64_t>> shards_of(const Tensor& x) {
  std::vector<std::vector<std::int64_t>> shards;
  for (const Tensor& part : parts(x)) shards.push_back(part.to_vector<std::int64_t>());
  return shards;
}

using Shard = std::vector<std::int64_t>;

TEST(Placements, TheFirstDevicesGetTheRowsLeftOver) {
  const Tensor x = iota(7).to(Placement::split(cpus(3), 0));
  EXPECT_THAT(shards_of(x), ElementsAre(Shard{0, 1, 2}, Shard{3, 4}, Shard{5, 6}));
  EXPECT_EQ(parts(x)[2].placement(), Placement("cpu:2"));
  EXPECT_EQ(x.shape(), Shape{7});
  EXPECT_EQ(x.representation().id(), "dense_tensor:contiguous:split({cpu, cpu:1, cpu:2}, 0)");
}

TEST(Placements, BoundariesMayLeaveAShardEmpty) {
  const Tensor x = iota(3).to(Placement::split(cpus(3), -1, {0, 1, 1, 3}));
  EXPECT_THAT(shards_of(x), ElementsAre(Shard{0}, Shard{}, Shard{1, 2}));
  EXPECT_EQ(to_string(x.placement()), "split({cpu, cpu:1, cpu:2}, 0, {0, 1, 1, 3})");
}

TEST(Placements, AMeshReplicatesOverTheAxesThatNoCutNames) {
  const Tensor x = reshape(iota(4), {2, 2});
  EXPECT_THAT(shards_of(x.to(Placement::cut(square(), {{1, {"model"}}}))),
              ElementsAre(Shard{0, 2}, Shard{1, 3}, Shard{0, 2}, Shard{1, 3}));
  EXPECT_THAT(shards_of(x.to(Placement::cut(square(), {{0, {"model"}}, {1, {"data"}}}))),
              ElementsAre(Shard{0}, Shard{2}, Shard{1}, Shard{3}));
  EXPECT_THAT(shards_of(iota(4).to(Placement::cut(square(), {{0, {"model", "data"}}}))),
              ElementsAre(Shard{0}, Shard{2}, Shard{1}, Shard{3}));
}

TEST(Placements, ThoseWithTheSameShardsAreEqual) {
  EXPECT_EQ(iota(4).to(Placement::split(cpus(2), -1, {0, 2, 4})).placement(),
            Placement::split(cpus(2), 0));
  EXPECT_EQ(Placement::split(cpus(1), 0), Placement("cpu"));
  EXPECT_EQ(Placement::cut(square(), {}), Placement::replicated(cpus(4)));
  EXPECT_NE(Placement::replicated({"cpu", "cpu:1"}), Placement::replicated({"cpu:1", "cpu"}));
  EXPECT_EQ(to_string(DeviceId("cuda:1@3")), "cuda:1@3");
}

TEST(Placements, PartsMakeATensorAgain) {
  const Placement rows = Placement::split(cpus(2), 0);
  EXPECT_THAT(from_parts({iota(2), iota(1) + 7}, {3}, rows).to_vector<std::int64_t>(),
              ElementsAreArray({0, 1, 7}));
  EXPECT_EQ(thrown([&] { from_parts({iota(1), iota(2)}, {3}, rows); }),
            "from_parts: the part for cpu is i64[1]; expected i64[2]");
  EXPECT_THAT(thrown([&] { from_parts({iota(3)}, {3}, rows); }), HasSubstr("there are 1 parts"));
  const Placement copies = Placement::replicated(rows.devices());
  EXPECT_EQ(parts(from_parts({iota(3), iota(3)}, {3}, copies)).size(), 2);
  EXPECT_THAT(thrown([&] { from_parts({iota(3), -iota(3)}, {3}, copies); }),
              HasSubstr("the part for cpu:1 differs from that for cpu"));
}

TEST(Placements, EveryMoveKeepsEveryElement) {
  const Tensor x = reshape(iota(30), {5, 6});
  const std::vector<Placement> all{
      "cpu:1", Placement::replicated(cpus(3)), Placement::split(cpus(3), 0),
      Placement::split(cpus(3), 1, {0, 0, 5, 6}), Placement::split({"reference", "cpu:2"}, 1),
      Placement::split(cpus(4), 0), Placement::cut(square(), {{0, {"data"}}, {1, {"model"}}}),
      Placement::cut(square(), {{1, {"data"}}}),
      // Reshapes merge each of these sharded axes with the one before it.
      reshape(reshape(x, {5, 2, 3}).to(Placement::split(cpus(3), 2)), {5, 6}).placement(),
      reshape(reshape(x, {5, 3, 2}).to(Placement::split(cpus(2), 2)), {5, 6}).placement()};
  for (const Placement& from : all) {
    for (const Placement& to : all) {
      const Tensor moved = x.to(from).to(to);
      EXPECT_EQ(moved.placement(), to);
      EXPECT_EQ(shards_of(moved), shards_of(x.to(to))) << to_string(from) << to_string(to);
      EXPECT_EQ(digest({moved}), digest({x}));
    }
  }
}

TEST(Placements, AreInTheKeyOfATraceAndInItsText) {
  int traces = 0;
  const auto doubled = jit([&](const Tensor& x) {
    ++traces;
    return x * 2;
  });
  for (const Placement& placement :
       {Placement::split(cpus(2), 0), Placement::replicated(cpus(2)),
        Placement::split(cpus(2), 0, {0, 1, 4}), Placement::split(cpus(2), 0, {0, 2, 4})}) {
    EXPECT_THAT(doubled(iota(4).to(placement)).to_vector<std::int64_t>(),
                ElementsAreArray({0, 2, 4, 6}));
  }
  EXPECT_EQ(traces, 3);
  EXPECT_THAT(doubled.program(iota(4).to(Placement::split(cpus(2), 0))).text,
              HasSubstr("i64[4] on split({cpu, cpu:1}, 0) = multiply"));
}

TEST(Placements, OperandsThatDisagreeNameTheMendingCall) {
  const Tensor x = ones({4, 4});
  const Tensor rows = x.to(Placement::split(cpus(2), 0));
  EXPECT_EQ(thrown([&] { rows + x.to(Placement::split(cpus(2), 1)); }),
            "add: operand 1 (f32[4, 4]) lies on split({cpu, cpu:1}, 1), but is needed on "
            "split({cpu, cpu:1}, 0); move it with .to(Placement::split({\"cpu\", \"cpu:1\"}, 0))");
  EXPECT_THAT(thrown([&] { rows + x.to(Placement::split(cpus(2), 0, {0, 1, 4})); }),
              HasSubstr(".to(Placement::split({\"cpu\", \"cpu:1\"}, 0))"));
  EXPECT_THAT(thrown([&] { x.to("cpu") + rows; }),
              AllOfArray({HasSubstr("operand 0 (f32[4, 4]) lies on cpu,"),
                          HasSubstr(".to(Placement::split({\"cpu\", \"cpu:1\"}, 0))")}));
  const std::string gather = ".to(Placement::replicated({\"cpu\", \"cpu:1\"}))";
  EXPECT_THAT(thrown([&] { slice(rows, 0, 1, 3); }), HasSubstr(gather));
  EXPECT_THAT(thrown([&] { matmul(rows, rows); }), HasSubstr(gather));
  EXPECT_THAT(thrown([&] { reshape(iota(6).to(Placement::split(cpus(2), 0)), {3, 2}); }),
              HasSubstr(gather));
  const auto add = [](const Tensor& total, const Tensor& row) {
    return std::pair{total + row, row};
  };
  EXPECT_THAT(thrown([&] { scan(add, zeros({4}), rows); }),
              AllOfArray({HasSubstr("scan: xs"), HasSubstr(gather)}));
  const auto swap = [](const Tensor& c, const Tensor& i) { return std::pair{transpose(c), i}; };
  EXPECT_THAT(thrown([&] { scan(swap, rows, iota(2)); }),
              AllOfArray({HasSubstr("the step's carry"), HasSubstr("\"cpu:1\"}, 0))")}));
  EXPECT_THAT(thrown([&] {
                x.to(Placement::cut(square(), {{0, {"data"}}})) +
                    x.to(Placement::cut(square(), {{0, {"model"}}}));
              }),
              HasSubstr(R"({{"data", 2}, {"model", 2}}), {{0, {"data"}}})))"));
}

TEST(Placements, MisuseIsNamed) {
  EXPECT_THAT(thrown([] { DeviceSet{"cpu", "cpu:0"}; }), HasSubstr("cpu is named twice"));
  EXPECT_THAT(thrown([] { DeviceSet{"cpu@0", "cpu:1"}; }), HasSubstr("has a rank"));
  EXPECT_THAT(thrown([] { cpus(0); }), HasSubstr("no device"));
  EXPECT_THAT(thrown([] { Mesh(cpus(4), {{"a", 3}}); }), HasSubstr("3 positions"));
  EXPECT_THAT(thrown([] { Placement::cut(square(), {{0, {"batch"}}}); }), HasSubstr("no axis"));
  EXPECT_THAT(thrown([] { Placement::cut(square(), {{0, {"data"}}, {1, {"data"}}}); }),
              HasSubstr("used twice"));
  EXPECT_THAT(
      thrown([] { iota(4).to(Placement::cut(square(), {{0, {"data"}}, {-1, {"model"}}})); }),
      HasSubstr("shards axis 0 twice"));
  EXPECT_THAT(thrown([] { Placement::split(cpus(2), 0, {0, 3, 2}); }), HasSubstr("never fall"));
  EXPECT_THAT(thrown([] { iota(4).to(Placement::split(cpus(2), 0, {0, 1, 2})); }),
              HasSubstr("the boundaries end at 2"));
  EXPECT_THAT(thrown([] { scalar(1).to(Placement::split(cpus(2), 0)); }),
              HasSubstr("shards axis 0"));
  EXPECT_THAT(thrown([] { Placement::replicated(cpus(2)).device(); }), HasSubstr("devices()"));
}

TEST(Placements, AFailedCheckNamesItsElementInTheWhole) {
  const Tensor indices = tensor<int>({0, 1, 2, 1, 9, 8}, {3, 2});
  const auto read = [&](const Placement& placement) {
    return thrown<RequireError>(
        [&] { sum(take(iota(3), indices.to(placement))).item<std::int64_t>(); });
  };
  EXPECT_THAT(read("cpu"), HasSubstr("the index 9 (at [2, 0] of [3, 2])"));
  EXPECT_EQ(read(Placement::split(cpus(3), 0)), read("cpu"));
  EXPECT_EQ(read(Placement::split(cpus(2), 1)), read("cpu"));
  EXPECT_EQ(sum(indices.to(Placement::split(cpus(3), 0))).item<int>(), 21);
}

}  // namespace
}  // namespace topos::test::shard
