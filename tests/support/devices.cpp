#include "tests/support/devices.hpp"

#include <string_view>

#include <omp.h>

namespace topos::test {
namespace {

/// Asks the processor and not the library, so that no error of the library's can skip a test.
bool processor_has(std::string_view target) {
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (target == "avx2") return has_avx2;
  if (target == "avx512") {
    return has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
  }
#endif
  return target != "avx2" && target != "avx512";
}

}  // namespace

void DeviceTest::SetUp() {
  const DeviceSetup& setup = GetParam();
  const bool wants_gpu = std::string_view(setup.device) == "gpu";
  outer_threads_ = omp_get_max_threads();
  device_ = DeviceId(wants_gpu ? "auto" : setup.device);
  if (wants_gpu && !device().is_gpu()) TOPOS_SKIP_FOR_WANT_OF("gpu", "no GPU is present");
  for (const DeviceInfo& info : devices()) {
    if (info.id != device() || info.present) continue;
    // The emulator is always built, so any other reason for its absence is a fault.
    ASSERT_TRUE(info.description.find("needs a C++20 compiler") != std::string::npos)
        << info.description;
    TOPOS_SKIP_FOR_WANT_OF("compilers", info.description);
  }
  if (!processor_has(setup.cpu_target)) GTEST_SKIP() << "the processor lacks " << setup.cpu_target;

  omp_set_num_threads(setup.threads);
  target_.emplace("TOPOS_CPU_TARGET", setup.cpu_target);
}

void DeviceTest::TearDown() { omp_set_num_threads(outer_threads_); }

std::vector<DeviceSetup> planned_setups() {
  return {{"cpu_avx512", "cpu", "avx512", 2},
          {"cpu_avx2_3_threads", "cpu", "avx2", 3},
          {"cpu_baseline", "cpu", "baseline", 2},
          {"cpu_1_thread", "cpu", "", 1},
          {"emu32", "emu32"},
          {"emu64", "emu64"},
          {"gpu", "gpu"}};
}

std::vector<DeviceSetup> all_setups() {
  std::vector<DeviceSetup> setups = planned_setups();
  setups.insert(setups.begin(), {"reference", "reference"});
  return setups;
}

}  // namespace topos::test
