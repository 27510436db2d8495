#pragma once

// Include before any Highway header. It limits the instruction sets to those of `Target`: each one
// more costs build time, and sizeless vectors cannot form the arrays of a register tile.

#include <hwy/detect_compiler_arch.h>

// Highway's own assertions call into its library, which is not linked.
#define HWY_IS_DEBUG_BUILD 0

#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_COMPILE_ONLY_STATIC
#endif

/// The address of `function` in the namespace of `target`.
#define TOPOS_FOR_TARGET(target, function)                                           \
  pick_for_target(target, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                  HWY_CHOOSE_AVX3(function))

#include <type_traits>

#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu {

/// A target that the compiler's own flags exceed is not built, and the baseline replaces it.
template <class Function>
Function pick_for_target(Target target, Function baseline, std::type_identity_t<Function> avx2,
                         std::type_identity_t<Function> avx512) {
  const Function wanted = target == Target::avx512 ? avx512 : avx2;
  return target == Target::baseline || wanted == nullptr ? baseline : wanted;
}

}  // namespace topos::detail::cpu
