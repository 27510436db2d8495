// How sparse chains are scheduled, and how much of their work is dropped.

#include <numeric>

#include <gmock/gmock.h>

#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::HasSubstr;
using testing::Not;

Sample network(const Matrices& layers, const Tensor& x, float bias = -1) {
  const auto forward = [=](const Tensors& inputs, const Matrices& /*none*/) {
    Tensor y = inputs[0];
    for (const SparseTensor& layer : layers) y = relu(matmul(y, layer) + bias);
    return Tensors{y};
  };
  return {forward, {x}};
}

Tensor blank(std::int64_t records, std::int64_t width) {
  return tensor(std::vector<float>(records * width), {records, width});
}

SparseTensor identity(std::int32_t width) {
  std::vector<std::int64_t> offsets(width + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  return csr(offsets, {offsets.begin(), offsets.end() - 1}, std::vector<float>(width, 1),
             {width, width});
}

class GpuChain : public GpuTest {
 protected:
  static constexpr int kDepth = 40;
  static constexpr std::int64_t kRecords = 320;
  /// So that every tile has a survivor, and only compaction can save work.
  static constexpr std::int64_t kSurvivorSpacing = 4;

  /// Runs records of which most die in the first layer, and gives the layers that each ran, summed.
  std::int64_t record_layers(std::int32_t width, const char* path) {
    std::vector<float> values(kRecords * width);
    for (std::int64_t record = 0; record < kRecords; ++record) {
      values[record * width + random_.integer(0, width - 1)] =
          record % kSurvivorSpacing == 1 ? static_cast<float>(100 + record) : 1;
    }
    const Sample sample =
        network(Matrices(kDepth, identity(width)), tensor(values, {kRecords, width}));
    const auto run = [&] { EXPECT_THAT(expect_bits(sample, shrunk(target())), HasSubstr(path)); };
    return cost_of(run).executed_edges / width;
  }

  /// All records run until the first compaction, and only the survivors after it.
  static constexpr std::int64_t kCompacted =
      2 * kRecords + (kDepth - 2) * kRecords / kSurvivorSpacing;
};

TEST_P(GpuChain, ScatteredSurvivorsAreCompactedAcrossTiles) {
  EXPECT_EQ(record_layers(48, "in shared memory"), kCompacted);
}

TEST_P(GpuChain, ScatteredSurvivorsAreCompactedBetweenWideLayers) {
  EXPECT_EQ(record_layers(2049, "a launch a layer"), kCompacted);
}

TEST_P(GpuChain, ABatchThatIsDeadFromTheStartExecutesNothing) {
  const Sample sample = network(Matrices(kDepth, identity(48)), blank(kRecords, 48));
  EXPECT_EQ(cost_of([&] { expect_bits(sample, shrunk(target())); }).executed_edges, 0);
}

TEST_P(GpuChain, SurvivorsThatAreWiderThanTheResultWaitInTheWorkspace) {
  Matrices layers(5, layer_of(random_, 48, 7));
  layers.push_back(random_.sparse({48, 5}, 2));
  EXPECT_THAT(expect_bits(network(layers, random_.tensor({kRecords, 48})), shrunk(target())),
              HasSubstr("3 stages"));
}

TOPOS_ON_SETUPS(GpuChain, kGpuSetups);

TEST(GpuChainSchedule, ItsSourceDependsOnNeitherDepthNorWeightsNorPatterns) {
  Random random(1);
  for (const std::int64_t width : {64, 4096}) {
    const Tensor x = blank(100, width);
    const Matrices shallow(3, layer_of(random, width, 4));
    const Matrices deep(1920, layer_of(random, width, 7, 16));
    EXPECT_EQ(schedule_of(network(shallow, x, 0.5), card_like(32)).source,
              schedule_of(network(deep, x, -0.3F), card_like(32)).source);
  }
}

TEST(GpuChainSchedule, ItsWorkspaceDoesNotGrowWithDepth) {
  for (const std::int32_t width : {64, 4096}) {
    const auto scratch_at = [&](int depth) {
      return schedule_of(network(Matrices(depth, identity(width)), blank(100, width)),
                         shrunk(card_like(32)))
          .scratch_bytes;
    };
    EXPECT_EQ(scratch_at(1000), scratch_at(10));
  }
}

TEST(GpuChainSchedule, AThousandNeuronsFillAnH100WithTilesThatHaveNoBankConflicts) {
  Random random(1);
  const auto schedule = schedule_of(
      network(Matrices(3, layer_of(random, 1024, 32, 16)), blank(2048, 1024)), card_like(32));
  EXPECT_THAT(
      remarks_of(schedule),
      AllOfArray({HasSubstr("16 records a tile"), HasSubstr("1 stage:"),
                  HasSubstr("100% of edges share loads"), HasSubstr("(128 x 512 threads")}));
  EXPECT_THAT(schedule.source, AllOfArray({HasSubstr("kCopies = 2"), HasSubstr("Input = u16")}));
}

TEST(GpuChainSchedule, OneRecordIsDistributedOverTheDeviceIfItsLayersAreHeavy) {
  Random random(1);
  const auto remarks_with = [&](std::int64_t terms) {
    const Matrices layers(2, layer_of(random, 512, terms));
    return remarks_of(schedule_of(network(layers, blank(1, 512)), card_like(32)));
  };
  EXPECT_THAT(remarks_with(32), HasSubstr("in shared memory"));
  EXPECT_THAT(remarks_with(200), HasSubstr("a launch a layer"));
}

TEST(GpuChainSchedule, AVeryLongLineGoesToTheGeneralProduct) {
  const SparseTensor hub =
      transposed(Random(1).sparse({64, 64}, [](auto line) { return line == 9 ? 5000 : 2; }));
  EXPECT_THAT(remarks_of(schedule_of(network({hub, hub}, blank(20, 64)), card_like(32))),
              AllOf(HasSubstr("sparse_many"), Not(HasSubstr("chain_stage"))));
}

}  // namespace
}  // namespace topos::test
