// Every executor against the reference, and the reference against the plain evaluator.

#include <cmath>
#include <cstdlib>

#include <gmock/gmock.h>

#include "examples/support/life.hpp"
#include "tests/backends/gpu/support.hpp"
#include "tests/circuits/random_circuit.hpp"
#include "tests/support/real_compilers.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Not;

/// A GPU compiles the check of the sources for each shape, and the circuit's kernels only once.
constexpr CircuitOptions kUnchecked{.check_sources = false};

/// TOPOS_CIRCUIT_SEEDS asks for a longer sweep.
int circuit_seeds() {
  const char* text = std::getenv("TOPOS_CIRCUIT_SEEDS");
  return text == nullptr ? 9 : std::stoi(text);
}

class Circuits : public DeviceTest {
 protected:
  std::vector<float> run(const LayerProgram& layers, const std::vector<float>& values) const {
    const std::int64_t width = layers.statistics().sources;
    return layers(tensor(values, {std::ssize(values) / width, width}).to(device()))
        .to_vector<float>();
  }
};

TEST_P(Circuits, RandomOnesHaveTheReferencesBitsAndThePlainEvaluatorsValues) {
  constexpr std::array kRecords{1, 3, 37, 150, 700};
  std::int64_t gather_reads = 0;
  for (int seed = 0; seed < circuit_seeds(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCircuit random(seed, 100);
    const CircuitOptions options{
        .lower_gathers = seed % 4 != 3, .recompute_depths = seed % 2 == 1, .check_sources = false};
    const LayerProgram layers = random.circuit().compile(random.roots(), options);
    gather_reads += layers.statistics().gather_reads;
    const std::int64_t records = kRecords[seed % kRecords.size()];
    expect_reference_bits(layers, random.wild_records(records));
    expect_reference_bits(layers, random.lawful_records(records));
    if (const auto mismatch = layers.validate(random.lawful_records(20).to(device()))) {
      ADD_FAILURE() << "wire " << mismatch->wire.index() << " is " << mismatch->found << ", not "
                    << mismatch->expected;
    }
  }
  EXPECT_GT(gather_reads, circuit_seeds());
}

TEST_P(Circuits, AWideOneMovesItsColumnsInSeveralRuns) {
  const Tensor cells = cast(Random(3).tensor({150, 19 * 17}).to("cpu") > 0, DType::f32);
  expect_reference_bits(example::life_circuit(19, 17, kUnchecked), cells);
}

TEST_P(Circuits, ARowRoundsItsProductAndItsSumApart) {
  // The square of 1 + 2^-12 is 1 + 2^-11 + 2^-24, and only a fused multiply-add keeps its last bit.
  constexpr float kFactor = 1 + 0x1p-12F;
  constexpr float kSquare = 1 + 0x1p-11F;
  ASSERT_NE(std::fma(kFactor, kFactor, -kSquare), 0);
  Circuit circuit;
  const Wire x = circuit.source();
  const Wire zero = circuit.source();
  std::vector<Wire> rows;
  // It is tried in each place of an instruction, and in a gate.
  for (LinearForm before = -kSquare; before.terms.size() < 5; before += zero) {
    rows.push_back(circuit.affine(before + x * kFactor, Rounding::kept));
    rows.push_back(circuit.reglu(1, before + x * kFactor, Rounding::kept));
  }
  const LayerProgram layers = circuit.compile(rows);
  for (const Numerics numerics : {Numerics::exact, Numerics::fast}) {
    for (const std::int64_t records : {1, 300}) {
      std::vector<float> values(2 * records);
      for (std::int64_t record = 0; record < records; ++record) values[2 * record] = kFactor;
      const Tensor y =
          jit(layers, {.numerics = numerics})(tensor(values, {records, 2}).to(device()));
      EXPECT_THAT(y.to_vector<float>(), testing::Each(0));
    }
  }
}

TEST_P(Circuits, TheFourOperationsGiveWorkedValuesAtTheirEdges) {
  constexpr float kTiny = std::numeric_limits<float>::denorm_min();
  const auto bits = [](const std::vector<float>& values) {
    return tensor(values, {std::ssize(values)}).to_bytes();
  };
  Circuit circuit;
  const Wire x = circuit.source();
  const Wire copy = circuit.affine(x, Rounding::kept);
  LinearForm keeps_sign = x;
  keeps_sign.bias = -0.0;
  const std::vector table{circuit.affine(10), circuit.affine(20)};
  const LayerProgram layers =
      circuit.compile({copy, circuit.affine(keeps_sign, Rounding::kept),
                       circuit.reglu(-1, keeps_sign, Rounding::kept), circuit.read(table, x),
                       circuit.read({x, x}, x, {TableEdge::zero, TableEdge::zero})});
  EXPECT_EQ(bits(run(layers, {-0.0F})), bits({0, -0.0F, -0.0F, 10, -0.0F}));
  EXPECT_EQ(bits(run(layers, {kTiny})), bits({kTiny, kTiny, -kTiny, 10, kTiny}));
  EXPECT_EQ(bits(run(layers, {-kTiny})), bits({-kTiny, -kTiny, -0.0F, 10, 0}));
  EXPECT_EQ(bits(run(layers, {1.5F})), bits({1.5F, 1.5F, -1.5F, 20, 1.5F}));
  EXPECT_EQ(bits(run(layers, {2})), bits({2, 2, -2, 20, 0}));
  EXPECT_EQ(bits(run(layers, {INFINITY})), bits({INFINITY, INFINITY, -INFINITY, 20, 0}));
  EXPECT_EQ(bits(run(layers, {NAN})), bits({NAN, NAN, NAN, NAN, NAN}));

  Circuit scores;
  const Wire rounded = scores.boolean(scores.source({0, 1}));
  EXPECT_THAT(run(scores.compile({rounded}, kUnchecked), {0, std::nextafter(0.5F, 0.0F), 0.5F, 1}),
              ElementsAreArray({0, 0, 1, 1}));
}

TEST_P(Circuits, ABrokenOneHotGroupIsAnError) {
  Circuit circuit;
  const std::vector one{circuit.source(), circuit.source()};
  const std::vector few{circuit.source(), circuit.source()};
  const Wire x = circuit.source({0, 1});
  circuit.declare_one_hot(one);
  circuit.declare_one_hot(few, OneHot::at_most_one);
  const std::vector candidates{circuit.affine(x + 10), circuit.affine(x + 20)};
  const LayerProgram layers =
      circuit.compile({circuit.masked_sum(one, candidates), circuit.masked_sum(few, candidates)});
  const auto with_second = [&](std::vector<float> record) {
    record.insert(record.begin(), {0, 1, 1, 0, 0});
    return layers(tensor(record, {2, 5}).to(device())).to_vector<float>();
  };
  const auto fault_of = [&](const std::vector<float>& record) {
    return thrown<RequireError>([&] { with_second(record); });
  };
  EXPECT_THAT(with_second({1, 0, 0, 0, 1}), ElementsAreArray({20, 10, 11, 0}));
  EXPECT_THAT(fault_of({1, 1, 0, 0, 0}), testing::HasSubstr("group (false at [1, 0]"));
  EXPECT_THAT(fault_of({0, 0, 0, 0, 0}), testing::HasSubstr("[1, 0]"));
  EXPECT_THAT(fault_of({0.5F, 0.5F, 0, 0, 0}), testing::HasSubstr("[1, 0]"));
  EXPECT_THAT(fault_of({1, 0, 1, 1, 0}), testing::HasSubstr("[1, 1]"));
  EXPECT_THAT(fault_of({1, 0, NAN, 0, 0}), testing::HasSubstr("[1, 1]"));
}

TEST_P(Circuits, ABrokenOneHotGroupThatIsNotCheckedReadsOneOfItsCandidates) {
  Circuit circuit;
  const std::vector members{circuit.source(), circuit.source(), circuit.source()};
  const Wire x = circuit.source({0, 1});
  circuit.declare_one_hot(members);
  const Wire read = circuit.masked_sum(
      members, {circuit.affine(x + 10), circuit.affine(x + 20), circuit.affine(x + 30)});
  const LayerProgram layers = circuit.compile({read}, kUnchecked);
  ASSERT_EQ(layers.statistics().gather_reads, 1);
  const std::vector<float> records{1,        1, 1,      0,         0, 0, 0,   0,    0, 3e38F, 3e38F,
                                   0,        0, -3e38F, -5,        0, 0, NAN, 1,    0, 0,     0,
                                   INFINITY, 0, 0,      -INFINITY, 0, 0, 0,   1.5F, 0, 0};
  EXPECT_THAT(run(layers, records), ElementsAreArray({30, 10, 30, 10, 10, 30, 10, 20}));

  const auto mismatch =
      layers.validate(tensor<float>({0, 1, 0, 0, 1, 1, 0, 0}, {2, 4}).to(device()));
  ASSERT_TRUE(mismatch);
  EXPECT_EQ(mismatch->wire, read);
  EXPECT_EQ(std::tuple(mismatch->record, mismatch->found, mismatch->expected),
            std::tuple(1, 20, 30));
}

TEST_P(Circuits, ASourceOutsideItsDeclarationIsNamedWithItsRecord) {
  Circuit circuit;
  const Wire anything = circuit.source();
  const Wire quarters = circuit.source({.min = -1, .max = 100, .grid = 0.25});
  const Wire positive = circuit.source({.min = 0});
  const Wire total = circuit.affine(anything + quarters + positive);
  const LayerProgram layers = circuit.compile({total});
  const auto error_for = [&](float second, float third) {
    return thrown<RequireError>([&] { run(layers, {NAN, -1, INFINITY, 5, second, third}); });
  };
  EXPECT_EQ(error_for(100, 0.1F), "nothing was thrown");
  EXPECT_EQ(
      error_for(100.25F, 0),
      "circuit: source 1 of record 1 is 100.25; its declared range is [-1, 100] on a grid of 0.25");
  EXPECT_THAT(error_for(0.125F, 0), HasSubstr("source 1 of record 1 is 0.125;"));
  EXPECT_THAT(error_for(1e-45F, 0), HasSubstr("source 1 of record 1 is 1e-45;"));
  EXPECT_EQ(error_for(0, NAN),
            "circuit: source 2 of record 1 is nan; its declared range is [0, inf]");
  EXPECT_THAT(run(circuit.compile({total}, kUnchecked), {1, 200, -3}), ElementsAreArray({198}));
}

TEST_P(Circuits, NoRecordsNoSourcesAndNoRootsAreLegal) {
  Circuit circuit;
  const LayerProgram constant = circuit.compile({circuit.affine(4)});
  const auto empty = [&](const Shape& shape) { return tensor<float>({}, shape).to(device()); };
  EXPECT_THAT(constant(empty({3, 0})).to_vector<float>(), ElementsAreArray({4, 4, 4}));
  const Wire x = circuit.source(kBitRange);
  EXPECT_EQ(circuit.compile({x})(empty({0, 1})).shape(), Shape({0, 1}));
  EXPECT_EQ(circuit.compile({}, kUnchecked)(tensor<float>({1}, {1, 1}).to(device())).shape(),
            Shape({1, 0}));
}

TEST_P(Circuits, AllLayersTakeOneLaunch) {
  RandomCircuit random(1, 100);
  const LayerProgram layers = random.circuit().compile(random.roots(), kUnchecked);
  ASSERT_GT(layers.statistics().layers, 10);
  const Tensor records = random.lawful_records(37).to(device());
  const std::int64_t before = counters(device()).launches;
  layers(records).to_bytes();
  EXPECT_EQ(counters(device()).launches - before, 1);
}

TOPOS_ON_SETUPS(Circuits, all_setups());

/// `layers` of `records`, as a backend's tests take it.
Sample circuit_sample(const LayerProgram& layers, const Tensor& records) {
  return {[=](const Tensors& x, const Matrices& /*none*/) { return Tensors{layers(x[0])}; },
          {records}};
}

Sample random_sample(std::int64_t records) {
  RandomCircuit random(2, 100);
  return circuit_sample(random.circuit().compile(random.roots(), kUnchecked),
                        random.wild_records(records));
}

Sample life_sample(int side, std::int64_t records) {
  const Tensor noise = Random(3).tensor({records, side * side}).to("cpu");
  const auto cells = cast(noise > 0, DType::f32).to_vector<float>();
  return circuit_sample(example::life_circuit(side, side, kUnchecked),
                        tensor(cells, noise.shape()));
}

/// A chain in which only two values are live.
Sample thin_sample(int steps, std::int64_t records) {
  Circuit circuit;
  Wire x = circuit.source();
  for (int step = 0; step < steps; ++step) x = circuit.reglu(0.5 + x, 1.25 - x);
  return circuit_sample(circuit.compile({x}), Random(4).tensor({records, 1}));
}

detail::gpu::Target without_shared_memory(detail::gpu::Target target) {
  target.limits.shared_bytes_per_block = 0;
  return target;
}

using CircuitKernels = GpuTest;

TEST_P(CircuitKernels, ManyRecordsOfAThinCircuitHaveThreadsOfTheirOwn) {
  EXPECT_THAT(expect_bits(thin_sample(30, 9000), shrunk(target())),
              AllOfArray({HasSubstr(" 1 worker,"), HasSubstr("in shared memory")}));
}

TEST_P(CircuitKernels, ABlockSharesTheRowsOfAWideCircuit) {
  EXPECT_THAT(
      expect_bits(life_sample(32, 2), target()),
      AllOfArray({HasSubstr("1 record a tile, 256 workers"), HasSubstr("in shared memory")}));
}

TEST_P(CircuitKernels, ValuesThatDoNotFitSharedMemoryLieInGlobalMemory) {
  for (const std::int64_t records : {2, 1500}) {
    EXPECT_THAT(expect_bits(random_sample(records), without_shared_memory(shrunk(target()))),
                HasSubstr("in global memory"));
  }
}

TEST_P(CircuitKernels, WorkersShareTheFewRecordsThatFitOfMany) {
  EXPECT_THAT(expect_bits(life_sample(24, 701), shrunk(target())),
              AllOf(Not(HasSubstr(" 1 worker,")), Not(HasSubstr("1 record a")),
                    HasSubstr("in shared memory")));
}

TOPOS_ON_SETUPS(CircuitKernels, kGpuSetups);

TEST(CircuitSource, DependsOnNoCircuit) {
  const auto source = [](const Sample& sample) {
    return schedule_of(sample, card_like(32)).source;
  };
  EXPECT_EQ(source(life_sample(8, 1)), source(random_sample(3)));
}

TEST(CircuitMemory, FollowsTheLiveSetAndNotTheLength) {
  for (const int steps : {10, 10'000}) {
    const Sample sample = thin_sample(steps, 1000);
    const auto plan = jit(sample.function).plan(Tensors{sample.tensors[0].to("cpu")}, Matrices{});
    EXPECT_THAT(plan.text, HasSubstr(" 3 slots"));
    EXPECT_THAT(remarks_of(schedule_of(sample, card_like(32))),
                testing::ContainsRegex(" [34] slots"));
  }
}

class CircuitCompilers : public RealCompiler {};

TEST_P(CircuitCompilers, NoVariantSpills) {
  Circuit circuit;
  const LayerProgram layers = circuit.compile({circuit.relu(circuit.source())});
  const auto few_and_many = [&](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{layers(x[0]), layers(broadcast_to(x[0], {1 << 24, 1}))};
  };
  const Sample sample{few_and_many, {tensor<float>({1}, {1, 1})}};
  const detail::gpu::Target card = card_like(GetParam().warp_size);
  for (const detail::gpu::Target& target : {card, without_shared_memory(card)}) {
    const std::string source = schedule_of(sample, target).source;
    EXPECT_THAT(source, AllOfArray({HasSubstr("kPack = 1;\n  static constexpr bool kInShared"),
                                    HasSubstr("kPack = 4;\n  static constexpr bool kInShared")}));
    EXPECT_TRUE(compiles_without_spills(source));
  }
}

TOPOS_FOR_REAL_COMPILERS(CircuitCompilers);

}  // namespace
}  // namespace topos::test
