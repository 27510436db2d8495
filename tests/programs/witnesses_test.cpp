// `check` does not pass for having compared nothing.

#include "core/check/witnesses.hpp"

#include <cmath>
#include <sstream>

#include <gmock/gmock.h>

#include "core/check/divergence.hpp"
#include "core/dispatch/site.hpp"
#include "core/transforms/derivations.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

class SilentResults : public DeviceTest {
 protected:
  template <class Function, class... Args>
  Report checked(Function function, const Args&... args) const {
    return check({.devices = {device()}}, function, args...);
  }

  static void expect_inconclusive(const Report& report) {
    EXPECT_TRUE(report.agrees());
    EXPECT_FALSE(report.ok());
    EXPECT_THAT((std::ostringstream() << report).str(), HasSubstr("INCONCLUSIVE"));
  }

  Tensor x = tensor<float>({1, 2}, {2});
};

TEST_P(SilentResults, AreCheckedByTheLastValuesThatSaySomething) {
  const auto expect_witnesses = [](const Report& report, int count) {
    EXPECT_TRUE(report.ok()) << report;
    EXPECT_EQ(report.witnesses, count);
  };
  expect_witnesses(checked([](Tensor t) { return relu(-t); }, x), 1);
  expect_witnesses(checked([](Tensor t) { return std::pair{sqrt(-t), t + 1}; }, x), 1);
  expect_witnesses(checked([&] { return relu(-x); }), 1);
  expect_witnesses(checked([](Tensor t) { return -t; }, x), 0);
  const auto only_checks = [](Tensor t) {
    require(t > 0, "expected positive values");
    return std::vector<Tensor>{};
  };
  expect_witnesses(checked(only_checks, x), 1);
}

TEST_P(SilentResults, AreInconclusiveWithoutSuchValues) {
  const auto layer = [](Tensor t) { return relu(t * 2 - 1); };
  for (const Tensor& silent : {zeros({2}), tensor<float>({NAN, INFINITY}, {2}), zeros({0})})
    expect_inconclusive(checked(layer, silent));
  expect_inconclusive(checked([](Tensor t) { return flip(t, 0) * 0; }, x));
  expect_inconclusive(checked([](Tensor) { return std::vector<Tensor>{}; }, x));
}

TOPOS_ON_SETUPS(SilentResults, planned_setups());

TEST(Witnesses, TheReferenceAloneOrNoDeviceIsNoCheck) {
  const Report report = check({.devices = {"reference"}}, [](Tensor t) { return -t; }, ones({2}));
  EXPECT_FALSE(report.ok());
  EXPECT_EQ(report.inconclusive, detail::kOnlyTheReference);
  EXPECT_FALSE(Report{}.ok());
}

TEST(Witnesses, AreWhereTheValuesDiedAndNotABiasAfterThat) {
  using namespace detail;
  const std::vector arguments{tensor<float>({1, 2}, {2})};
  const ClosedProgram closed = trace_program(forms_of(arguments), [](std::vector<Tensor> t) {
    for (int layer = 0; layer < 5; ++layer) t[0] = relu(t[0] * 0.5 - 0.75);
    return t;
  });
  // The first layer gives 0 and 1/4.
  const std::vector found = results_on("reference", Numerics::exact,
                                       find_witnesses(closed, arguments).value().closed, arguments);
  ASSERT_EQ(found.size(), 1U);
  EXPECT_THAT(doubles(found[0]), ElementsAreArray({-0.75, -0.625}));
}

}  // namespace
}  // namespace topos::test
