#pragma once

// kernels/simt.hpp under hipRTC. The plug-in defines TOPOS_WARP_SIZE, because ROCm 7 has no macro
// for it.

#if defined(__HIP__)

#include "kernels/simt/card.hpp"

// HIP reads a second launch bound as waves for each execution unit, so it is left out.
#define TOPOS_KERNEL(name, max_threads, min_blocks, ...)                                        \
  extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, max_threads))) void name( \
      const __VA_ARGS__ arguments)

namespace topos::simt {

template <>
struct Word<16> {
  using Type = unsigned __attribute__((ext_vector_type(4), may_alias));
};

namespace hardware {

inline constexpr int kWarpSize = TOPOS_WARP_SIZE;

TOPOS_FN int lane_index() {
  const unsigned lower_lanes = __builtin_amdgcn_mbcnt_lo(~0U, 0);
  return kWarpSize == 32 ? lower_lanes : __builtin_amdgcn_mbcnt_hi(~0U, lower_lanes);
}

/// A wave runs in lockstep, so only the compiler needs holding back.
TOPOS_FN void warp_barrier(Site) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

TOPOS_FN unsigned long long ballot(bool predicate, Site) {
  const unsigned long long mask = __ballot(predicate);
  return kWarpSize == 32 ? static_cast<unsigned>(mask) : mask;
}

TOPOS_FN int count_bits(unsigned long long mask) { return __builtin_popcountll(mask); }
TOPOS_FN int lowest_bit(unsigned long long mask) { return __builtin_ctzll(mask); }

template <Shuffle Kind, int Width, class Bits>
TOPOS_FN Bits shuffle(Bits bits, int operand, Site) {
  // The instruction takes the lane as a byte address, and moves 32 bits.
  const int address = 4 * source_lane<Kind, Width>(lane_index(), operand);
  const unsigned low = __builtin_amdgcn_ds_bpermute(address, static_cast<int>(bits));
  if constexpr (sizeof(Bits) == 4) {
    return low;
  } else {
    const unsigned high = __builtin_amdgcn_ds_bpermute(address, static_cast<int>(bits >> 32));
    return static_cast<Bits>(high) << 32 | low;
  }
}

template <class T>
TOPOS_FN T atomic_add(T* address, T value) {
  return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <class T>
TOPOS_FN T atomic_or(T* address, T value) {
  return __hip_atomic_fetch_or(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <class T>
TOPOS_FN T atomic_min(T* address, T value) {
  return __hip_atomic_fetch_min(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

}  // namespace hardware
}  // namespace topos::simt

#endif
