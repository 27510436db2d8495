// Inside a site, a sparse argument's values are padded. No function may be able to tell.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Pointwise;

class SparseArguments : public DeviceTest {
 protected:
  SparseTensor upper() const {
    return csr<float>({0, 2, 3}, {0, 1, 1}, {1, 2, 3}, {2, 2}).to(device());
  }
  SparseTensor lower() const {
    return csr<float>({0, 1, 3}, {0, 0, 1}, {10, 20, 30}, {2, 2}).to(device());
  }
  SparseTensor diagonal() const {
    return csr<float>({0, 1, 2}, {0, 1}, {4, 8}, {2, 2}).to(device());
  }
};

void expect_values(const SparseTensor& matrix, const std::vector<double>& expected) {
  EXPECT_THAT(doubles(matrix.values()), Pointwise(DoubleNear(1e-6), expected));
}

Tensor added(const Tensor& x, const Tensor& y) { return x + y; }

TEST_P(SparseArguments, TheGlobalNormIsThatOfTheEntries) {
  const auto clipped =
      jit([](const SparseTensor& a) { return nn::clip_by_global_norm(row_softmax(a), 0.1); });
  const double low = 1 / (1 + std::exp(1.0)), high = 1 - low;
  const double scale = 0.1 / std::sqrt(low * low + high * high + 1);
  expect_values(clipped(upper()), {low * scale, high * scale, scale});
}

TEST_P(SparseArguments, AFunctionThatReducesSeesTheEntriesAlone) {
  const auto normalised = jit([](const SparseTensor& a) {
    return tree_map([](const Tensor& v) { return v / sqrt(mean(v * v)); }, a);
  });
  const double unit = std::sqrt(3.0 / 14);
  expect_values(normalised(upper()), {unit, 2 * unit, 3 * unit});
  expect_values(normalised(diagonal()), {4 / std::sqrt(40.0), 8 / std::sqrt(40.0)});
}

TEST_P(SparseArguments, ThePaddingAddsNothingToASharedValuesGradient) {
  const auto slope = jit(grad([](const Tensor& p, const SparseTensor& a) {
    return sum(row_sum(tree_map([&](const Tensor& v) { return p / v; }, a)));
  }));
  EXPECT_NEAR(slope(scalar(1.0F), upper()).item<float>(), 1 + 1.0 / 2 + 1.0 / 3, 1e-6);
  EXPECT_EQ(slope(scalar(1.0F), diagonal()).item<float>(), 0.375);
}

TEST_P(SparseArguments, OneWithNoEntriesGivesThePlainCallsZero) {
  const auto slope = jit(grad([](const Tensor& p, const SparseTensor& a) {
    return sum(row_sum(tree_map([&](const Tensor& v) { return p * v; }, a)));
  }));
  EXPECT_EQ(slope(scalar(1.0F), upper()).item<float>(), 6);
  const SparseTensor empty = csr<float>({0, 0, 0}, {}, {}, {2, 2}).to(device());
  EXPECT_EQ(slope(scalar(1.0F), empty).to_bytes(), scalar(0.0F).to_bytes());
}

TEST_P(SparseArguments, OtherPatternsGetThePlainCallsErrorEvenFromAWarmSite) {
  const auto both = [](const SparseTensor& a, const SparseTensor& b) {
    return tree_map(added, a, b);
  };
  const std::string plain = thrown([&] { both(upper(), lower()); });
  EXPECT_THAT(plain, HasSubstr("entries in different places"));
  const auto site = jit(both);
  const auto around = jit([&](const SparseTensor& a, const SparseTensor& b) { return site(a, b); });
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(thrown([&] { site(upper(), lower()); }), plain);
    EXPECT_EQ(thrown([&] { around(upper(), lower()); }), plain);
    expect_values(site(upper(), upper()), {2, 4, 6});
    expect_values(around(lower(), lower()), {20, 40, 60});
  }
}

TEST_P(SparseArguments, AnOptimisersStateFromAnotherPatternIsRefused) {
  const auto update = [](const SparseTensor& w, const nn::SgdState<SparseTensor>& state) {
    return nn::Sgd{.rate = 0.5}.update(w, w, state).first;
  };
  const auto site = jit(update);
  expect_values(site(upper(), nn::Sgd::init(upper())), {0.5, 1, 1.5});
  const auto stale = nn::Sgd::init(upper());
  const std::string plain = thrown([&] { update(lower(), stale); });
  EXPECT_THAT(plain, HasSubstr("entries in different places"));
  EXPECT_EQ(thrown([&] { site(lower(), stale); }), plain);
}

TEST_P(SparseArguments, ACapturedMatrixOfTheSamePatternGoesWithAnArgument) {
  const SparseTensor captured = upper();
  const auto first = jit([&](const SparseTensor& a) { return tree_map(added, captured, a); });
  const auto second = jit([&](const SparseTensor& a) { return tree_map(added, a, captured); });
  const auto along = jit([&](const SparseTensor& a) {
    return jvp([](const SparseTensor& m) { return row_sum(m); }, a, captured).second;
  });
  expect_values(first(upper()), {2, 4, 6});
  expect_values(second(upper()), {2, 4, 6});
  EXPECT_THAT(doubles(along(upper())), ElementsAreArray({3, 3}));
  EXPECT_THAT(thrown([&] { first(lower()); }), HasSubstr("different places"));
  EXPECT_THAT(thrown([&] { second(lower()); }), HasSubstr("different places"));
  EXPECT_THAT(thrown([&] { along(lower()); }), HasSubstr("different places"));
}

TEST_P(SparseArguments, ABackwardRuleSeesTheEntriesOfItsResidual) {
  const auto total =
      custom_vjp([](const SparseTensor& a) { return std::pair{sum(row_sum(a)), a}; },
                 [](const SparseTensor& a, const Tensor& dy) {
                   return tree_map([&](const Tensor& v) { return dy * v / mean(v); }, a);
                 });
  const auto slope = jit(grad(total));
  expect_values(slope(diagonal()), {4.0 / 6, 8.0 / 6});
  expect_values(slope(upper()), {0.5, 1, 1.5});
}

TEST_P(SparseArguments, ABackwardRuleGivesItsArgumentsPatternFromAnyMatrix) {
  const SparseTensor captured = upper();
  const auto slope = grad(
      custom_vjp([](const SparseTensor& a) { return std::pair{sum(row_sum(a)), std::tuple{}}; },
                 [&](std::tuple<>, const Tensor& dy) {
                   return with_values(captured, captured.values() * dy);
                 }));
  const auto site = jit(slope);
  expect_values(slope(upper()), {1, 2, 3});
  expect_values(site(upper()), {1, 2, 3});
  EXPECT_THAT(thrown([&] { slope(lower()); }), HasSubstr("different places"));
  EXPECT_THAT(thrown([&] { site(lower()); }), HasSubstr("different places"));
}

TOPOS_ON_SETUPS(SparseArguments, all_setups());

/// One row of 1, 2, ... up to `count`.
SparseTensor counting_row(std::int64_t count) {
  return csr({0, count}, std::vector<std::int32_t>(count), iota(count, DType::f32) + 1, {1, 1});
}

TEST(SparseArgumentTraces, AreSharedByCountsWhileTheWorkIsElementwise) {
  int traces = 0;
  const auto step = jit([&](const SparseTensor& w, const Tensor& p) {
    ++traces;
    const auto loss = [&](const SparseTensor& m) {
      const auto bent = [&](const Tensor& v) { return where(v > 2, tanh(v * p), detach(v) - 1); };
      return sum(row_max(row_softmax(tree_map(bent, m))));
    };
    return nn::Adam{}.update(w, nn::clip_by_global_norm(grad(loss)(w), 1), nn::Adam::init(w));
  });
  for (const std::int64_t count : {3, 1, 64, 0, 17})
    EXPECT_EQ(step(counting_row(count), scalar(0.5F)).first.entries(), count);
  EXPECT_EQ(traces, 1);
}

TEST(SparseArgumentTraces, AreTiedToTheCountByEveryWayOfLearningIt) {
  const auto mapped = [](auto function) {
    return jit([function](const SparseTensor& a) { return row_sum(tree_map(function, a)); });
  };
  const auto by_length = mapped([](const Tensor& v) { return v * v.shape()[0]; });
  const auto by_derived = mapped([](const Tensor& v) { return v * (v + 1).shape().elements(); });
  const auto checked = mapped([](const Tensor& v) {
    require(v > 0, "not positive");
    return v;
  });
  const auto leaked = jit([](const SparseTensor& a) {
    Tensor kept;
    tree_map([&](const Tensor& v) { return kept = v + 1; }, a);
    return kept;
  });
  const auto by_outline = jit([](const SparseTensor& a) {
    return scalar(eval_shape([](const SparseTensor& m) { return m; }, a).entries());
  });
  for (const std::int64_t count : {3, 4, 1}) {
    const SparseTensor row = counting_row(count);
    const float total = static_cast<float>(count * (count + 1)) / 2;
    EXPECT_EQ(by_length(row).item<float>(), total * count);
    EXPECT_EQ(by_derived(row).item<float>(), total * count);
    EXPECT_EQ(checked(row).item<float>(), total);
    EXPECT_EQ(leaked(row).shape(), Shape{count});
    EXPECT_EQ(by_outline(row).item<std::int64_t>(), count);
  }
  for (const Tensor& one : {ones({}), ones({1})}) {
    const auto of_three = mapped([&](const Tensor& v) { return v + broadcast_to(one, {3}); });
    EXPECT_EQ(of_three(counting_row(3)).item<float>(), 9);
    EXPECT_THAT(thrown([&] { of_three(counting_row(4)); }), HasSubstr("[4] and [3] do not"));
  }
}

}  // namespace
}  // namespace topos::test
