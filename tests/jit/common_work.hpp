#pragma once

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {

/// The reference merges nothing, so it is the oracle.
class CommonWork : public testing::Test {
 protected:
  using Tensors = std::vector<Tensor>;

  /// The plan on `cpu`, whose results must be the reference's.
  PlanSummary checked_plan(const auto& function) const {
    const Report report = check(CheckOptions{.devices = {DeviceId("cpu")}}, function, x_);
    EXPECT_TRUE(report.agrees()) << report;
    return jit(function).plan(x_.to("cpu"));
  }

  static int count(const PlanSummary& plan, std::string_view word) {
    int found = 0;
    for (auto at = plan.text.find(word); at != std::string::npos; at = plan.text.find(word, at + 1))
      ++found;
    return found;
  }

  Random random_{3};
  const Tensor x_ = random_.tensor({16, 16});
  const Tensor w_ = random_.tensor({16, 16});
};

}  // namespace topos::test
