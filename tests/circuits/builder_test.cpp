#include <cmath>

#include <gmock/gmock.h>

#include "tests/circuits/random_circuit.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace topos::test {
namespace {

using testing::AllOf;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

TEST(ApiCircuit, PicksAValueByAComparison) {
  Circuit circuit;
  Wire a = circuit.source({.min = 0, .max = 100, .grid = 1});
  Wire picked = circuit.affine(circuit.greater(a, 4) * -2 + 12);
  LayerProgram layers = circuit.compile({picked});
  Tensor answers = layers(tensor<float>({3, 5}, {2, 1}));
  EXPECT_EQ(answers.shape(), Shape({2, 1}));
  EXPECT_THAT(answers.to_vector<float>(), ElementsAreArray({12, 10}));
  EXPECT_EQ(layers.range(picked), (WireRange{10, 12, 2}));
}

class CircuitBuilder : public testing::Test {
 protected:
  std::int64_t weights(Wire root) const { return circuit_.compile({root}).statistics().weights; }

  Circuit circuit_;
  Wire a_ = circuit_.source();
  Wire b_ = circuit_.source();
  Wire c_ = circuit_.source();
  Wire d_ = circuit_.source();
};

TEST_F(CircuitBuilder, MergesTermsDropsZerosAndSharesEqualOperations) {
  EXPECT_EQ(circuit_.affine(a_ + b_ - a_), b_);
  EXPECT_EQ(circuit_.affine(a_ + 2 * b_ + 0 * c_), circuit_.affine(b_ + a_ + b_));
  EXPECT_EQ(circuit_.relu(a_ - b_), circuit_.reglu(1, -b_ + a_));
  EXPECT_NE(circuit_.relu(a_ - b_), circuit_.relu(b_ - a_));
  EXPECT_NE(circuit_.reglu(a_, b_), circuit_.reglu(b_, a_));
  EXPECT_NE(circuit_.read({a_, b_}, c_), circuit_.read({a_, b_}, c_, {.above = TableEdge::zero}));
  // In f32 the two small weights would be lost.
  EXPECT_EQ(circuit_.affine(a_ + a_ * 0x1p-24 + a_ * 0x1p-24), circuit_.affine(a_ * (1 + 0x1p-23)));
}

TEST_F(CircuitBuilder, FoldsConstants) {
  const Wire three = circuit_.affine(3);
  EXPECT_EQ(circuit_.affine(2 * three - 3), three);
  EXPECT_EQ(circuit_.reglu(three, three - 1), circuit_.affine(6));
  EXPECT_EQ(circuit_.boolean(three * 0.25), circuit_.affine(1));
  EXPECT_EQ(circuit_.read({a_, b_}, three), b_);
  EXPECT_EQ(circuit_.read({a_, b_}, three, {.above = TableEdge::zero}), circuit_.affine(0));
  // The product with a gate of 0 is NaN if the left form is infinite.
  EXPECT_TRUE(std::isnan(circuit_.evaluate({circuit_.reglu(a_, -1)}, {INFINITY, 0, 0, 0})[0]));
}

TEST_F(CircuitBuilder, InlinesAffinesOfUnderFourTerms) {
  EXPECT_EQ(circuit_.relu(2 * circuit_.affine(a_ + b_ + c_)), circuit_.relu(2 * (a_ + b_ + c_)));
  EXPECT_EQ(weights(circuit_.relu(2 * circuit_.affine(a_ + b_ + c_ + d_))), 5);
}

TEST_F(CircuitBuilder, DoesNotInlineAwayAGrid) {
  const Wire x = circuit_.source({(1 << 24) - 4, 1 << 24, 1});
  const Wire small = circuit_.affine(x - ((1 << 24) - 4));
  const Wire tripled = circuit_.affine(3 * small);
  EXPECT_EQ(circuit_.range(tripled), (WireRange{0, 12, 1}));
  EXPECT_THAT(circuit_.evaluate({tripled}, {0, 0, 0, 0, (1 << 24) - 1}), ElementsAreArray({9}));
}

TEST_F(CircuitBuilder, AKeptOperationRunsAsWrittenAndIsOnlyShared) {
  const LinearForm written = b_ + a_ - b_ + 0 * c_;
  const Wire kept = circuit_.affine(written, Rounding::kept);
  EXPECT_EQ(kept, circuit_.affine(written, Rounding::kept));
  EXPECT_EQ(weights(kept), 4);
  EXPECT_THAT(circuit_.evaluate({kept, circuit_.affine(written)}, {1, 1e9, 0, 0}),
              ElementsAreArray({0, 1}));
  const Wire shifted = circuit_.affine(a_ + 1e9, Rounding::kept);
  EXPECT_THAT(circuit_.evaluate({circuit_.affine(shifted - 1e9)}, {1, 0, 0, 0}),
              ElementsAreArray({0}));
}

TEST_F(CircuitBuilder, AFormKeepsItsFinestGridWhileNothingRounds) {
  const Wire x = circuit_.source({-4, 1 << 20, 4});
  const Wire y = circuit_.source({0, 1, 0.5});
  EXPECT_EQ(circuit_.range(circuit_.affine(3 * x + 2)), (WireRange{-10, 3 * (1 << 20) + 2, 2}));
  EXPECT_EQ(circuit_.range(circuit_.affine(x - y)), (WireRange{-5, 1 << 20, 0.5}));
  EXPECT_EQ(circuit_.range(circuit_.affine(8 * x - y)).grid, 0.5);
  // This sum reaches 2^24 + 1 steps, which rounds back to 2^24.
  EXPECT_EQ(circuit_.range(circuit_.affine(8 * x + 0.5)), (WireRange{-31.5, 1 << 23, 0}));
  EXPECT_EQ(circuit_.range(circuit_.reglu(x, y - 0.5)), (WireRange{-2, 1 << 19, 2}));
  EXPECT_EQ(circuit_.range(circuit_.read({x, y}, a_)), WireRange{});
}

TEST(CircuitRanges, HoldEveryValueOfRandomCircuits) {
  for (int seed = 0; seed < 20; ++seed) {
    RandomCircuit random(seed, 150);
    for (int record = 0; record < 20; ++record) {
      const auto values =
          random.circuit().evaluate(random.roots(), random.lawful_records(1).to_vector<float>());
      for (std::size_t i = 0; i < values.size(); ++i) {
        const auto [min, max, grid] = random.circuit().range(random.roots()[i]);
        const bool holds = std::isnan(values[i]) ? std::isinf(min) || std::isinf(max)
                                                 : min <= values[i] && values[i] <= max;
        ASSERT_TRUE(holds && (grid == 0 || std::fmod(values[i], grid) == 0))
            << "seed " << seed << ": " << values[i] << " in " << min << ", " << max << ", " << grid;
      }
    }
  }
}

#if defined(__x86_64__)
TEST(CircuitBuilderMode, IgnoresTheCallersFlushToZero) {
  constexpr unsigned kFlushes = 0x8040;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kFlushes);
  Circuit circuit;
  const Wire scaled = circuit.affine(circuit.source({0, 4, 1}) * 0x1p-140);
  const std::vector<float> values = circuit.evaluate({scaled}, {3});
  const WireRange range = circuit.range(scaled);
  _mm_setcsr(mode);
  EXPECT_THAT(values, ElementsAreArray({0x3p-140F}));
  EXPECT_EQ(range, (WireRange{0, 0x1p-138, 0x1p-140}));
}
#endif

TEST_F(CircuitBuilder, MisuseSaysWhatToDeclare) {
  const Wire real = circuit_.source({0, 10});
  const Wire whole = circuit_.source({-1, 1 << 23, 1});
  const Wire bit = circuit_.source(kBitRange);
  const auto says = [](const char* start, const char* remedy) {
    return AllOf(StartsWith(start), HasSubstr(remedy));
  };
  EXPECT_EQ(thrown([&] { circuit_.boolean(real); }),
            "boolean: the score has the range [0, 10]; expected one within [0, 1]: declare a min "
            "and a max on its sources, or clamp it");
  EXPECT_THAT(thrown([&] { circuit_.less(a_, 1); }),
              says("less: the first operand has the range [-inf, inf]", "declare a min and a max"));
  EXPECT_THAT(thrown([&] { circuit_.clamp(real, a_, 1); }), says("clamp:", "declare a min"));
  EXPECT_THAT(thrown([&] { circuit_.select(bit, a_, 1); }), says("select:", "declare a min"));
  EXPECT_THAT(thrown([&] { circuit_.select(real, 0, 1); }),
              says("select: wire 4", "declare {.min = 0, .max = 1, .grid = 1}"));
  EXPECT_THAT(thrown([&] { circuit_.logical_or({bit, whole}); }), says("logical_or:", "a bit"));
  EXPECT_THAT(thrown([&] { circuit_.bits(real, 4); }), says("bits:", "declare a grid of 1"));
  EXPECT_THAT(thrown([&] { circuit_.bits(whole, 24); }), says("bits:", "within [0, 16777215]"));
  EXPECT_THAT(thrown([&] { circuit_.bits(bit, 25); }), says("bits:", "expected 1 to 24"));
  EXPECT_THAT(thrown([&] { circuit_.floor(whole); }), says("floor:", "below 2^22: declare"));
  EXPECT_THAT(thrown([&] { circuit_.divide(bit, bit); }), says("divide:", "declare a min of 1"));
  EXPECT_THAT(thrown([&] { circuit_.divide(whole, bit + 1); }), says("divide:", "[0, 2^24]"));
  EXPECT_THAT(thrown([&] { circuit_.one_hot(real, 3); }), says("one_hot:", "declare a grid of 1"));
  EXPECT_THAT(thrown([&] { circuit_.source({.grid = 1}); }), says("source:", "declare a min"));
  EXPECT_THAT(thrown([&] { circuit_.source({0, 9, 3}); }), says("source:", "a power of two"));
  EXPECT_THAT(thrown([&] { circuit_.source({2, 1}); }), says("source:", "[2, 1]"));
  EXPECT_THAT(thrown([&] { circuit_.declare_one_hot({bit, bit}); }),
              says("declare_one_hot:", "distinct"));
  EXPECT_THAT(thrown([&] { circuit_.declare_one_hot({circuit_.affine(real + 2)}); }),
              says("declare_one_hot:", "holds 0 or 1"));
  EXPECT_THAT(thrown([&] { circuit_.masked_sum({bit}, {}); }), says("masked_sum:", "0 candidates"));
  EXPECT_THAT(thrown([&] { circuit_.read({}, a_); }), says("read:", "0 entries"));
  EXPECT_THAT(thrown([&] { circuit_.affine(a_ * 1e39); }), says("affine:", "1e+39"));
  EXPECT_THAT(thrown([&] { circuit_.relu(a_ * NAN); }), says("relu:", "nan"));
  EXPECT_THAT(thrown([&] { circuit_.relu(Wire()); }), says("relu:", "not been assigned"));
  EXPECT_THAT(thrown([&] { Circuit().compile({a_}); }), HasSubstr("belongs to another circuit"));
  EXPECT_THAT(thrown([&] { circuit_.evaluate({a_}, {1}); }), says("evaluate:", "has 7 sources"));

  // None of that has harmed the circuit.
  const LayerProgram layers = circuit_.compile({circuit_.select(bit, real, 2)});
  EXPECT_THAT(layers(tensor<float>({0, 0, 0, 0, 7, 0, 0}, {7}).to("cpu")).to_vector<float>(),
              ElementsAreArray({7}));
  EXPECT_THAT(thrown([&] { layers(tensor(std::vector<float>(12), {2, 6})); }),
              says("circuit:", "f32[2, 6]; expected f32[records, 7]"));
  EXPECT_THAT(thrown([&] { layers(tensor(std::vector<double>(14), {2, 7})); }),
              says("circuit:", "f64[2, 7]"));
  EXPECT_THAT(thrown([&] { layers.range(a_); }), says("range:", "wire 0"));
}

TEST(ApiCircuit, ASourcesBoundsMoveInwardToItsGrid) {
  Circuit circuit;
  EXPECT_EQ(circuit.range(circuit.source({0.5, 7.5, 1})), (WireRange{1, 7, 1}));
  EXPECT_EQ(thrown([&] { circuit.source({0.25, 0.75, 1}); }),
            "source: the range [0.25, 0.75] holds no number of its grid");
}

}  // namespace
}  // namespace topos::test
