#include "tests/support/devices.hpp"

#include <omp.h>

namespace topos::test {

void DeviceTest::SetUp() {
  const DeviceSetup& setup = GetParam();
  const bool wants_gpu = std::string_view(setup.device) == "gpu";
  device_ = DeviceId(wants_gpu ? "auto" : setup.device);
  outer_threads_ = omp_get_max_threads();
  if (wants_gpu && !device().is_gpu()) TOPOS_SKIP_FOR_WANT_OF("gpu", "no GPU is present");
  for (const DeviceInfo& info : devices()) {
    if (info.id == device() && !info.present) TOPOS_SKIP_FOR_WANT_OF("compilers", info.description);
  }

  omp_set_num_threads(setup.threads);
  target_.emplace("TOPOS_CPU_TARGET", setup.cpu_target);
  try {
    jit([](const Tensor& x) { return -x; }).plan(scalar(1).to("cpu"));
  } catch (const DeviceError& absent) {
    GTEST_SKIP() << absent.what();
  }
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
