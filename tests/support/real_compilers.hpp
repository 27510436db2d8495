#pragma once

// NVRTC and hipRTC, which need no card. To compile a kernel family for every target:
//
//   class Reductions : public test::RealCompiler {};
//   TEST_P(Reductions, DoNotSpill) { EXPECT_TRUE(compiles_without_spills(source)); }
//   TOPOS_FOR_REAL_COMPILERS(Reductions);

#include <ostream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "backends/gpu/driver/driver.hpp"
#include "tests/support/require.hpp"

namespace topos::test {

struct Target {
  detail::gpu::DriverKind kind;
  std::string architecture;
  int warp_size;

  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.architecture;
  }
};

inline std::vector<Target> real_targets() {
  using enum detail::gpu::DriverKind;
  return {{cuda, "sm_80", 32}, {cuda, "sm_90", 32}, {hip, "gfx90a", 64}, {hip, "gfx1030", 32}};
}

/// Skips where the target's plug-in or compiler is absent, and fails there under
/// TOPOS_REQUIRE=compilers.
class RealCompiler : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    try {
      RecordProperty("compiler", driver().compiler_version());
    } catch (const DeviceError& error) {
      TOPOS_SKIP_FOR_WANT_OF("compilers", error.what());
    }
  }

  static const detail::gpu::Driver& driver() { return detail::gpu::Driver::load(GetParam().kind); }

  static testing::AssertionResult compiles(const std::string& source,
                                           const detail::gpu::CompileOptions& options = {}) {
    try {
      driver().compile(source, GetParam().architecture, options);
      return testing::AssertionSuccess();
    } catch (const DeviceError& error) {
      return testing::AssertionFailure() << error.what();
    }
  }

  /// No kernel of `source` may spill registers or use local memory.
  static testing::AssertionResult compiles_without_spills(const std::string& source) {
    return compiles(source, {.strict = true});
  }
};

}  // namespace topos::test

#define TOPOS_FOR_REAL_COMPILERS(Suite)                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(::topos::test::real_targets()), \
                           testing::PrintToStringParamName())
