#include <gmock/gmock.h>

#include "core/program/structure.hpp"
#include "core/transforms/derivations.hpp"
#include "tests/circuits/random_circuit.hpp"

namespace topos::test {
namespace {

TEST(CircuitCompiler, DropsDeadOperationsAndLayersTheRestByDepth) {
  Circuit circuit;
  const Wire a = circuit.source();
  const Wire b = circuit.source();
  const Wire first = circuit.relu(a - b);
  const Wire beside = circuit.reglu(a, b);
  circuit.relu(first + beside + 1);
  const Wire second = circuit.read({first, a}, beside);
  const CircuitStatistics size = circuit.compile({second, first}).statistics();
  EXPECT_EQ(std::tuple(size.sources, size.roots, size.layers, size.operations, size.weights),
            std::tuple(2, 2, 2, 3, 5));
}

// Plans are cached by the structure of their programs.
TEST(CircuitCompiler, AnEqualCircuitThatIsBuiltAgainSharesItsPlan) {
  const auto rebuilt = [](float weight) {
    Circuit circuit;
    return circuit.compile({circuit.relu(weight * circuit.source())});
  };
  const Tensor x = tensor<float>({5}, {1, 1});
  const auto program_of = [&](const LayerProgram& layers) {
    const auto call = [&](const std::vector<Tensor>&) { return std::vector{layers(x)}; };
    return *detail::trace_program({}, call).program;
  };
  const detail::Program first = program_of(rebuilt(2));
  EXPECT_TRUE(same_structure(first, program_of(rebuilt(2))));
  EXPECT_EQ(hash_of_structure(first), hash_of_structure(program_of(rebuilt(2))));
  EXPECT_FALSE(same_structure(first, program_of(rebuilt(3))));
  for (const float weight : {2.0F, 3.0F, 2.0F})
    EXPECT_EQ(rebuilt(weight)(x).item<float>(), 5 * weight);
}

/// A masked sum over three members, which each test spoils in one way.
class GatherLowering : public testing::Test {
 protected:
  GatherLowering() {
    for (Wire& member : m_) member = circuit_.source(kBitRange);
    for (Wire& candidate : c_) candidate = circuit_.source({-8, 8});
  }

  Wire product(int i) { return circuit_.reglu(c_[i], m_[i]); }

  /// The gather reads of `sum`. Its values must be the plain evaluator's in any case.
  std::int64_t reads(const LinearForm& sum, CircuitOptions options = {}) {
    const LayerProgram layers = circuit_.compile({circuit_.affine(sum, Rounding::kept)}, options);
    const std::int64_t width = layers.statistics().sources;
    std::vector<float> records;
    for (int set = 0; set < (allows_none_ ? 4 : 3); ++set) {
      for (int i = 0; i < 3; ++i) records.push_back(i == set ? 1 : 0);
      records.insert(records.end(), {-0.3F, 5, 7.1F});
      records.resize((set + 1) * width, extra_);
    }
    const Tensor x = tensor(records, {std::ssize(records) / width, width});
    EXPECT_FALSE(layers.validate(x.to("reference")));
    return layers.statistics().gather_reads;
  }

  Circuit circuit_;
  std::vector<Wire> m_{3}, c_{3};
  bool allows_none_ = false;
  /// The value of any further source.
  float extra_ = 1;
};

TEST_F(GatherLowering, TakesACoveringSumInAnyOrderWithABias) {
  circuit_.declare_one_hot(m_);
  EXPECT_EQ(reads(product(0) + product(1) + product(2)), 1);
  EXPECT_EQ(reads(product(2) + product(0) + product(1) + 0.1), 1);
  EXPECT_EQ(reads(circuit_.multiply(m_[0], c_[0]) + circuit_.multiply(c_[1] + 1, m_[1]) +
                  circuit_.multiply(m_[2], 4)),
            1);
}

TEST_F(GatherLowering, GivesTheBiasWhenNoMemberIsSet) {
  allows_none_ = true;
  circuit_.declare_one_hot(m_, OneHot::at_most_one);
  EXPECT_EQ(reads(product(0) + product(1) + product(2) + 0.1), 1);
}

TEST_F(GatherLowering, StaysDenseWithoutAGroup) {
  EXPECT_EQ(reads(product(0) + product(1) + product(2)), 0);
}

TEST_F(GatherLowering, StaysDenseWhenTurnedOff) {
  circuit_.declare_one_hot(m_);
  EXPECT_EQ(reads(product(0) + product(1) + product(2), {.lower_gathers = false}), 0);
}

TEST_F(GatherLowering, StaysDenseIfAMemberIsMissing) {
  circuit_.declare_one_hot(m_);
  EXPECT_EQ(reads(product(0) + product(1) + 0 * m_[2]), 0);
  EXPECT_EQ(reads(product(0) + product(1)), 0);
}

TEST_F(GatherLowering, StaysDenseIfAMemberIsCoveredTwice) {
  circuit_.declare_one_hot(m_);
  EXPECT_EQ(reads(product(0) + product(1) + product(2) + product(2)), 0);
  EXPECT_EQ(reads(product(0) + product(1) + product(2) + circuit_.reglu(c_[0], m_[1])), 0);
}

TEST_F(GatherLowering, StaysDenseIfACoefficientIsNotOne) {
  circuit_.declare_one_hot(m_);
  const LinearForm others = product(0) + product(1);
  EXPECT_EQ(reads(others + 2 * product(2)), 0);
  EXPECT_EQ(reads(others - product(2)), 0);
  EXPECT_EQ(reads(others + circuit_.reglu(c_[2], 2 * m_[2])), 0);
  EXPECT_EQ(reads(others + circuit_.reglu(c_[2], m_[2] + 1)), 0);
}

TEST_F(GatherLowering, StaysDenseWithAnyOtherTerm) {
  circuit_.declare_one_hot(m_);
  const LinearForm whole = product(0) + product(1) + product(2);
  EXPECT_EQ(reads(whole + c_[0]), 0);
  EXPECT_EQ(reads(whole + circuit_.reglu(c_[0], c_[1])), 0);
}

TEST_F(GatherLowering, StaysDenseOverTheMembersOfTwoGroups) {
  const Wire stranger = circuit_.source(kBitRange);
  circuit_.declare_one_hot(m_);
  circuit_.declare_one_hot({stranger});
  EXPECT_EQ(reads(product(0) + product(1) + product(2) + circuit_.reglu(c_[0], stranger)), 0);
}

TEST_F(GatherLowering, StaysDenseIfACandidateMayNotBeFinite) {
  extra_ = std::numeric_limits<float>::infinity();
  circuit_.declare_one_hot(m_);
  EXPECT_EQ(reads(product(0) + product(1) + circuit_.reglu(circuit_.source({.min = 0}), m_[2])), 0);
}

TEST_F(GatherLowering, ACandidateInTheGateMustNotBeNegative) {
  circuit_.declare_one_hot(m_);
  const LinearForm others = product(1) + product(2);
  EXPECT_EQ(reads(others + circuit_.reglu(m_[0], c_[0])), 0);
  EXPECT_EQ(reads(others + circuit_.reglu(m_[0], circuit_.source({0, 3}))), 1);
}

TEST_F(GatherLowering, KillsTheProductsAndMayThenSaveTheirLayer) {
  circuit_.declare_one_hot(m_);
  const Wire sum = circuit_.masked_sum(m_, c_);
  const Wire beside = circuit_.relu(c_[0]);
  const auto size = [&](CircuitOptions options) {
    const CircuitStatistics all = circuit_.compile({sum, beside}, options).statistics();
    return std::tuple(all.operations, all.layers, all.weights);
  };
  EXPECT_EQ(size({.lower_gathers = false}), std::tuple(5, 2, 10));
  EXPECT_EQ(size({}), std::tuple(2, 2, 1));
  EXPECT_EQ(size({.recompute_depths = true}), std::tuple(2, 1, 1));
}

}  // namespace
}  // namespace topos::test
