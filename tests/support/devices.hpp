#pragma once

// A fixture for tests that run once on each kind of device.

#include <cstdlib>
#include <optional>
#include <ostream>
#include <string>

#include <gtest/gtest.h>

#include "tests/support/require.hpp"
#include "topos/check.hpp"
#include "topos/device.hpp"

namespace topos::test {

/// Sets an environment variable while it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// A device and, for the CPU, how it is set up.
struct DeviceSetup {
  const char* name;
  /// "gpu" is the first card of either vendor.
  const char* device;
  const char* cpu_target = "";
  int threads = 2;
};

inline void PrintTo(const DeviceSetup& setup, std::ostream* stream) { *stream << setup.name; }

class DeviceTest : public testing::TestWithParam<DeviceSetup> {
 protected:
  void SetUp() override;
  void TearDown() override;

  DeviceId device() const { return *device_; }

  /// Expects `function`, as one plan on this device, to give the reference's bits.
  template <class Function, class... Args>
  void expect_reference_bits(Function function, const Args&... args) const {
    const Report report = check(CheckOptions{.devices = {device()}}, function, args...);
    EXPECT_TRUE(report.agrees()) << report;
  }

 private:
  std::optional<DeviceId> device_;
  std::optional<ScopedVariable> target_;
  int outer_threads_ = 1;
};

/// The devices that run plans, and those with the reference.
std::vector<DeviceSetup> planned_setups();
std::vector<DeviceSetup> all_setups();

}  // namespace topos::test

#define TOPOS_ON_SETUPS(suite, setups) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(setups), testing::PrintToStringParamName())
