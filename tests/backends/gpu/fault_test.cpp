// How a failed `require` travels from the device to whoever reads a result.

#include <thread>

#include <gmock/gmock.h>

#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

constexpr std::int64_t kLength = 3000;

/// The result has another rank, so it could not replace `x`, and the call does not wait.
Tensor checked(const Tensor& x) {
  require(x < 100, "too large");
  require(x > 0, "not positive");
  return reshape(x + 1, x.rank() == 1 ? Shape{kLength, 1} : Shape{kLength});
}

class GpuFaults : public GpuTest {
 protected:
  /// Ones, but for the given elements.
  Tensor ones_with(const std::vector<std::pair<int, float>>& changes) const {
    std::vector<float> values(kLength, 1);
    for (const auto& [index, value] : changes) values[index] = value;
    return tensor(values, {kLength}).to(device());
  }

  static std::string fault_of(const Tensor& result) {
    return thrown<RequireError>([&] { result.to_bytes(); });
  }

  /// What the reference throws for `x`.
  static std::string expected_for(const Tensor& x) {
    std::string message = thrown<RequireError>([&] { jit(checked)(x.to("reference")); });
    EXPECT_THAT(message, HasSubstr("require"));
    return message;
  }

  std::string fault_at_synchronize() const {
    return thrown<RequireError>([&] { synchronize(device()); });
  }

  Site<Tensor (*)(const Tensor&)> site_ = jit(checked);
};

TEST_P(GpuFaults, TheFirstConditionWinsAndThenItsFirstElement) {
  const Tensor x = ones_with({{3, -1}, {2999, 500}, {1234, 500}, {1235, 500}});
  EXPECT_THAT(expected_for(x), HasSubstr("1234"));
  EXPECT_EQ(fault_of(site_(x)), expected_for(x));
}

TEST_P(GpuFaults, EveryReadOfTheResultThrowsAndOtherCallsAreUnharmed) {
  const Tensor bad = ones_with({{7, 0}});
  const Tensor before = site_(ones_with({}));
  const Tensor faulty = site_(bad);
  const Tensor after = site_(ones_with({}));
  EXPECT_EQ(after.to_vector<float>(), std::vector<float>(kLength, 2));
  EXPECT_EQ(fault_of(faulty), expected_for(bad));
  EXPECT_EQ(fault_of(faulty), expected_for(bad));
  EXPECT_EQ(before.to_vector<float>(), std::vector<float>(kLength, 2));
}

TEST_P(GpuFaults, WhatIsComputedFromAFaultyResultThrowsAfterItsPlanHasGone) {
  const Tensor bad = ones_with({{7, 0}});
  Tensor later = stack({site_(ones_with({})), jit(checked)(bad)}, 0);
  std::jthread([&] { later = later + later; }).join();
  EXPECT_EQ(fault_of(later), expected_for(bad));
}

TEST_P(GpuFaults, AnInheritedFaultWinsOverTheCallsOwn) {
  // The second call would fail its first condition, at an earlier element.
  const Tensor x = ones_with({{2, 99.5}, {2000, 0}});
  const Tensor faulty = site_(x);
  EXPECT_EQ(fault_of(site_(faulty)), expected_for(x));
  EXPECT_EQ(thrown<RequireError>([&] { site_(site_(x)); }), expected_for(x));
}

TEST_P(GpuFaults, ACallWithNoResultThrowsAtOnce) {
  const auto only_checks = jit([](const Tensor& x) { checked(x); });
  const Tensor bad = ones_with({{7, 0}});
  only_checks(ones_with({}));
  EXPECT_EQ(thrown<RequireError>([&] { only_checks(bad); }), expected_for(bad));
}

TEST_P(GpuFaults, ALongRunOfCheckedCallsKeepsOneErrorWord) {
  Tensor x = ones_with({});
  for (int call = 0; call < 3; ++call) x = site_(x);
  const DeviceCounters cost = cost_of([&] {
    for (int call = 0; call < 50; ++call) x = site_(x);
  });
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.live_bytes, 0);
  EXPECT_EQ(x.to_vector<float>(), std::vector<float>(kLength, 54));
}

TEST_P(GpuFaults, SynchronizeThrowsOnceWhatNoReadHas) {
  const Tensor good = ones_with({}), bad = ones_with({{7, 0}}), worse = ones_with({{9, 500}});
  const Tensor held = site_(bad);
  counters(device());
  EXPECT_EQ(fault_at_synchronize(), expected_for(bad));
  EXPECT_NO_THROW(synchronize(device()));
  EXPECT_EQ(fault_of(held), expected_for(bad));

  // Their results are dropped at once, and one is made by a thread that has ended.
  for (const Tensor* x : {&good, &good, &bad, &good, &worse, &good}) site_(*x);
  EXPECT_EQ(fault_at_synchronize(), expected_for(bad));
  std::jthread([&] { site_(worse); }).join();
  EXPECT_EQ(fault_at_synchronize(), expected_for(worse));
  EXPECT_NO_THROW(synchronize(device()));
}

TEST_P(GpuFaults, SynchronizeLeavesOutWhatAReadHasThrown) {
  const Tensor bad = ones_with({{7, 0}}), worse = ones_with({{9, 500}});
  const Tensor first = site_(bad);
  EXPECT_EQ(fault_of(site_(first)), expected_for(bad));
  EXPECT_NO_THROW(synchronize(device()));

  const Tensor read = site_(bad);
  site_(worse);
  EXPECT_EQ(fault_of(read), expected_for(bad));
  EXPECT_EQ(fault_at_synchronize(), expected_for(worse));
}

TEST_P(GpuFaults, UnreadCallsTakeNoMoreMemory) {
  const Tensor x = ones_with({});
  for (int call = 0; call < 3; ++call) site_(x);
  const DeviceCounters cost = cost_of([&] {
    for (int call = 0; call < 50; ++call) site_(x);
  });
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.live_bytes, 0);
}

TOPOS_ON_SETUPS(GpuFaults, kGpuSetups);

}  // namespace
}  // namespace topos::test
