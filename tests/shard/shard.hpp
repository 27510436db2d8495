#pragma once

// What the tests of placements share. Their oracle is the same function on one reference device.

#include <cmath>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/nn.hpp"

namespace topos {

inline void PrintTo(const Placement& placement, std::ostream* stream) {
  *stream << to_string(placement);
}

}  // namespace topos

namespace topos::test::shard {

using T = const Tensor&;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

inline DeviceSet cpus(int count) {
  std::vector<DeviceId> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i) devices.emplace_back(DeviceKind::cpu, i);
  return DeviceSet(devices);
}

inline Mesh square() { return {cpus(4), {{"data", 2}, {"model", 2}}}; }

inline Tensors on_reference(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.to("reference");
  return tensors;
}

inline void expect_close(const Tensors& found, const Tensors& expected, double tolerance = 1e-11) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(to_string(found[i].shape()), to_string(expected[i].shape())) << "result " << i;
    EXPECT_THAT(doubles(found[i]), testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance),
                                                      doubles(expected[i])))
        << "result " << i;
  }
}

/// The collectives that a plan lists, each as its name and its value's dtype and shape.
inline std::vector<std::string> collectives(const PlanSummary& plan) {
  std::vector<std::string> found;
  std::istringstream lines(plan.text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  after stage ")) continue;
    const std::size_t start = line.find(": ") + 2;
    found.push_back(line.substr(start, line.find(" to ") - start));
  }
  return found;
}

}  // namespace topos::test::shard
