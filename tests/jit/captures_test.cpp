// A site keeps only so many traces. Dropping one must not change an answer.

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

class Captures : public DeviceTest {
 protected:
  /// Traces more shapes than a site keeps, and compiles none.
  template <class Function>
  void crowd_out(const Site<Function>& site) const {
    for (std::int64_t length = 2; length < 70; ++length)
      site.program(symbolic({length}).to(device()));
  }

  Tensor one() const { return tensor<float>({1}, {1}).to(device()); }
};

TEST_P(Captures, AReassignedTensorIsAnErrorOnceItsTraceHasGone) {
  Tensor scale = scalar(1.0F).to(device());
  const auto site = jit([&](const Tensor& x) { return x * scale; });
  EXPECT_EQ(site(one()).item<float>(), 1);
  scale = scalar(5.0F).to(device());
  EXPECT_EQ(site(one()).item<float>(), 1);
  crowd_out(site);
  EXPECT_THAT(thrown([&] { site(one()); }), HasSubstr("pass the value as an argument"));
  scale = scalar(1.0F).to(device());
  EXPECT_EQ(site(one()).item<float>(), 1);
}

TEST_P(Captures, SoAreAChangedNumberABranchAndAPattern) {
  double number = 2;
  bool negates = false;
  SparseTensor matrix = csr<float>({0, 1, 1}, {0}, {3}, {2, 1});
  const auto by_number = jit([&](const Tensor& x) { return x * number; });
  const auto by_branch = jit([&](const Tensor& x) { return negates ? -x : abs(x); });
  const auto by_pattern = jit([&](const Tensor& x) { return matmul(matrix, slice(x, 0, 0, 1)); });
  const auto expect_refusal = [&](const auto& site, const auto& change) {
    site(one());
    change();
    crowd_out(site);
    EXPECT_THAT(thrown([&] { site(one()); }), HasSubstr("as an argument"));
  };
  expect_refusal(by_number, [&] { number = 3; });
  expect_refusal(by_branch, [&] { negates = true; });
  expect_refusal(by_pattern, [&] { matrix = csr<float>({0, 0, 1}, {0}, {3}, {2, 1}); });
}

TEST_P(Captures, AnUnchangedFunctionIsTracedAgain) {
  int traces = 0;
  const auto site = jit([&](const Tensor& x) {
    ++traces;
    const LaneAxis axis;
    const auto shifted = [&](const Tensor& lane) { return lane + sum(lanes(axis, lane)); };
    return vmap(axis, shifted)(x * tensor<float>({3}, {1}));
  });
  EXPECT_EQ(site(one()).item<float>(), 6);
  crowd_out(site);
  traces = 0;
  EXPECT_EQ(site(one()).item<float>(), 6);
  EXPECT_EQ(traces, 1);
}

TEST_P(Captures, ASiteIsLinearizedAgainAfterMoreShapesThanItKeeps) {
  const auto site = jit([](const Tensor& x) { return sum(x * x); });
  const auto slope = [&](const Tensor& x) { return vjp(site, x).second(scalar(1.0F)); };
  EXPECT_EQ(slope(one()).item<float>(), 2);
  crowd_out(jit(slope));
  EXPECT_EQ(slope(one()).item<float>(), 2);
  crowd_out(site);
  EXPECT_EQ(linearize(site, one()).second(one()).item<float>(), 2);
  EXPECT_EQ(grad(site)(one()).item<float>(), 2);
  EXPECT_EQ(site(one()).item<float>(), 1);
}

TOPOS_ON_SETUPS(Captures, all_setups());

}  // namespace
}  // namespace topos::test
