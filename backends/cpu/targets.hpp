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

/// The address of the function or table `name` in the namespace of `target`.
#define TOPOS_FOR_TARGET(target, name) \
  pick_for_target(target, &HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))

#include <type_traits>

#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu {

/// A target that the compiler's own flags exceed is not built, and the baseline replaces it.
template <class Address>
Address pick_for_target(Target target, Address baseline, std::type_identity_t<Address> avx2,
                        std::type_identity_t<Address> avx512) {
  const Address wanted = target == Target::avx512 ? avx512 : avx2;
  return target == Target::baseline || wanted == nullptr ? baseline : wanted;
}

}  // namespace topos::detail::cpu
