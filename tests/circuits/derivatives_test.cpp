#include <cmath>

#include <gmock/gmock.h>

#include "tests/circuits/random_circuit.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

class CircuitDerivatives : public testing::Test {
 protected:
  static Tensor record(const std::vector<float>& values) {
    return tensor(values, {std::ssize(values)}).to("cpu");
  }

  /// The derivatives of `root` at one record, on which both modes must agree.
  std::vector<float> slopes(Wire root, const std::vector<float>& at) const {
    const LayerProgram layers = circuit_.compile({root});
    auto backward = jacrev(layers)(record(at)).to_vector<float>();
    EXPECT_EQ(jacfwd(layers)(record(at)).to_vector<float>(), backward);
    return backward;
  }

  Circuit circuit_;
  Wire a_ = circuit_.source({-8, 8});
  Wire b_ = circuit_.source({-8, 8});
};

TEST_F(CircuitDerivatives, AProductKeepsItsGradientAtZero) {
  const Wire product = circuit_.multiply(a_, b_);
  EXPECT_THAT(slopes(product, {3, 0}), ElementsAreArray({0, 3}));
  EXPECT_THAT(slopes(product, {0, -2}), ElementsAreArray({-2, 0}));
  const LayerProgram layers = circuit_.compile({product});
  const auto total = [&](const Tensor& x) { return sum(layers(x)); };
  for (const float b : {-1.0F, 0.0F, 1.0F})
    EXPECT_THAT(hessian(total)(record({0, b})).to_vector<float>(), ElementsAreArray({0, 1, 1, 0}));
  // A ReGLU that is written as one has the slope of a relu.
  EXPECT_THAT(slopes(circuit_.reglu(a_, b_), {3, 0}), ElementsAreArray({0, 0}));
  EXPECT_THAT(slopes(circuit_.reglu(a_, 2 * b_), {3, 1}), ElementsAreArray({2, 6}));
}

TEST_F(CircuitDerivatives, ASelectFollowsItsChoiceAndItsBit) {
  const Wire chosen = circuit_.select(circuit_.source(kBitRange), a_, 2 * b_);
  EXPECT_THAT(slopes(chosen, {3, 4, 0}), ElementsAreArray({1, 0, 5}));
  EXPECT_THAT(slopes(chosen, {3, 4, 1}), ElementsAreArray({0, 2, 5}));
}

TEST_F(CircuitDerivatives, AGatherReadDifferentiatesAsItsSum) {
  const std::vector members{circuit_.source(kBitRange), circuit_.source(kBitRange)};
  circuit_.declare_one_hot(members);
  const Wire read = circuit_.masked_sum(members, {a_, b_});
  const Wire square = circuit_.multiply(read, read);
  ASSERT_EQ(circuit_.compile({square}).statistics().gather_reads, 1);
  EXPECT_THAT(slopes(square, {3, 4, 0, 1}), ElementsAreArray({0, 8, 24, 32}));
}

TEST_F(CircuitDerivatives, StepsPassNoneUnlessAsked) {
  constexpr StepSlope kThrough = StepSlope::straight_through;
  const LinearForm score = 0.5 + a_ * (1.0 / 16);
  for (const Wire step : {circuit_.boolean(score), circuit_.round(a_), circuit_.floor(a_),
                          circuit_.greater(a_, b_), circuit_.equal(a_, b_)}) {
    EXPECT_THAT(slopes(step, {2, 2}), ElementsAreArray({0, 0}));
  }
  EXPECT_THAT(slopes(circuit_.boolean(score, kThrough), {2, 2}), ElementsAre(1.0 / 16, 0));
  EXPECT_THAT(slopes(circuit_.floor(3 * a_, kThrough), {2.5, 2}), ElementsAreArray({3, 0}));
}

TEST_F(CircuitDerivatives, AReadFollowsItsEntryAndPerhapsItsIndex) {
  const Wire index = circuit_.source();
  const std::vector table{a_, b_, circuit_.affine(3 * a_)};
  const Wire clamped = circuit_.read(table, index);
  EXPECT_THAT(slopes(clamped, {1, 5, -4}), ElementsAreArray({1, 0, 0}));
  EXPECT_THAT(slopes(clamped, {1, 5, std::nextafter(1.0F, 0.0F)}), ElementsAreArray({1, 0, 0}));
  EXPECT_THAT(slopes(clamped, {1, 5, 1}), ElementsAreArray({0, 1, 0}));
  EXPECT_THAT(slopes(clamped, {1, 5, 1e30F}), ElementsAreArray({3, 0, 0}));
  const Wire through =
      circuit_.read(table, index, {TableEdge::zero, TableEdge::zero, StepSlope::straight_through});
  EXPECT_THAT(slopes(through, {1, 5, -0.5}), ElementsAreArray({0, 0, 0}));
  EXPECT_THAT(slopes(through, {1, 5, 0.5}), ElementsAreArray({1, 0, 4}));
  EXPECT_THAT(slopes(through, {1, 5, 1.5}), ElementsAreArray({0, 1, -2}));
  EXPECT_THAT(slopes(through, {1, 5, 2.5}), ElementsAreArray({3, 0, 0}));
}

TEST_F(CircuitDerivatives, OnlyALinearCircuitHasATranspose) {
  constexpr CircuitOptions kUnchecked{.check_sources = false};
  const LayerProgram linear =
      circuit_.compile({circuit_.affine(a_ + 2 * b_), circuit_.affine(-b_)}, kUnchecked);
  const Tensor x = record({1, 10});
  EXPECT_THAT(linear_transpose(linear, x)(x).to_vector<float>(), ElementsAreArray({1, -8}));
  const LayerProgram bent = circuit_.compile({circuit_.relu(a_), b_}, kUnchecked);
  EXPECT_THAT(thrown([&] { linear_transpose(bent, x)(x); }), HasSubstr("not linear"));
}

TEST_F(CircuitDerivatives, SourcesAreCheckedUnderEveryTransform) {
  const LayerProgram layers = circuit_.compile({circuit_.multiply(a_, b_)});
  const Tensor x = tensor<float>({1, 2, 3, 4, 5, 9, 7, 8}, {2, 2, 2}).to("cpu");
  const auto total = [&](const Tensor& y) { return sum(layers(y)); };
  for (const std::string& error : {thrown<RequireError>([&] { vmap(layers)(x).to_bytes(); }),
                                   thrown<RequireError>([&] { grad(total)(x).to_bytes(); })}) {
    EXPECT_THAT(error, HasSubstr("source 1 of record [1, 0] is 9;"));
  }
}

/// <J v, w> = <v, J' w> ties the transposed circuits to the tangent ones.
TEST(CircuitTransposes, AreTheAdjointsOfRandomTangents) {
  for (int seed = 0; seed < 12; ++seed) {
    RandomCircuit random(seed, 40);
    const LayerProgram layers = random.circuit().compile(random.roots(), {.check_sources = false});
    Random numbers(seed);
    const Tensor x = numbers.tensor({8, layers.statistics().sources}).to("cpu");
    const Tensor v = numbers.tensor(x.shape());
    const auto [y, dy] = jvp(layers, x, v);
    const Tensor w = numbers.tensor(y.shape());
    const Tensor back = grad([&](const Tensor& t) { return sum(layers(t) * w); })(x);
    const auto forward = doubles(sum(dy * w, {1}));
    const auto backward = doubles(sum(back * v, {1}));
    const auto scale = doubles(sum(abs(dy * w), {1}) + sum(abs(back * v), {1}));
    for (std::size_t i = 0; i < forward.size(); ++i)
      EXPECT_NEAR(forward[i], backward[i], 1e-5 * scale[i]) << "seed " << seed;
  }
}

using CircuitRules = DeviceTest;

TEST_P(CircuitRules, DerivativesToSecondOrderHaveTheReferencesBits) {
  RandomCircuit random(5, 60);
  const LayerProgram layers = random.circuit().compile(random.roots(), {.check_sources = false});
  const auto derivatives = [&](const Tensor& x, const Tensor& v, const Tensor& w) {
    const auto pulled = [&](const Tensor& at) { return vjp(layers, at).second(w); };
    return std::vector{jvp(layers, x, v).second, pulled(x), jvp(pulled, x, v).second,
                       vjp(pulled, x).second(v)};
  };
  const Tensor x = random.lawful_records(70);
  Random numbers(1);
  expect_reference_bits(derivatives, x, numbers.tensor(x.shape()),
                        numbers.tensor({70, layers.statistics().roots}));
}

TOPOS_ON_SETUPS(CircuitRules, planned_setups());

TEST(CircuitTransposes, XorFallsWithABitWhoseOtherIsSet) {
  Circuit circuit;
  const Wire a = circuit.source({0, 1, 1});
  const LayerProgram differ = circuit.compile({circuit.logical_xor(a, circuit.source({0, 1, 1}))});
  const Tensor slopes =
      grad([&](const Tensor& x) { return sum(differ(x)); })(tensor<float>({1, 0}, {1, 2}));
  EXPECT_THAT(slopes.to_vector<float>(), testing::ElementsAreArray({1, -1}));
}

}  // namespace
}  // namespace topos::test
