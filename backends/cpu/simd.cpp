#include "backends/cpu/simd.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/tensor/fail.hpp"

namespace topos::detail::cpu {
namespace {

constexpr std::array<std::string_view, 3> kNames{"baseline", "avx2", "avx512"};

// Highway's own detection lives in its shared library, which spends milliseconds calibrating a
// timer as it loads. These are the features that its two targets are compiled with.
Target best_target() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return Target::baseline;
  }
  return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512bw")
             ? Target::avx512
             : Target::avx2;
#else
  return Target::baseline;
#endif
}

}  // namespace

std::string_view name_of(Target target) { return kNames.at(static_cast<std::size_t>(target)); }

Target chosen_target() {
  const char* text = std::getenv("TOPOS_CPU_TARGET");
  if (text == nullptr || *text == '\0') return best_target();
  const auto* name = std::ranges::find(kNames, text);
  if (name == kNames.end()) {
    fail("TOPOS_CPU_TARGET: found {:?}; expected one of {}", std::string_view(text),
         fmt::join(kNames, ", "));
  }
  const auto target = static_cast<Target>(name - kNames.begin());
  if (target > best_target()) {
    fail<DeviceError>("TOPOS_CPU_TARGET: {} is absent; this processor's best is {}", *name,
                      name_of(best_target()));
  }
  return target;
}

}  // namespace topos::detail::cpu
