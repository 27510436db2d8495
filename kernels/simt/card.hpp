#pragma once

// The part of kernels/simt.hpp that CUDA and HIP spell alike.

#if defined(__CUDACC__) || defined(__HIP__)

#include "kernels/simt/types.hpp"

#define TOPOS_UNROLL TOPOS_PRAGMA(unroll)
#define TOPOS_UNROLL_BY(count) TOPOS_PRAGMA(unroll(count))

namespace topos::simt {

/// Only the emulator records where a call came from.
struct Site {
  TOPOS_FN static Site here() { return {}; }
};

namespace hardware {

TOPOS_FN Index thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
TOPOS_FN Index block_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
TOPOS_FN Index block_size() { return {blockDim.x, blockDim.y, blockDim.z}; }
TOPOS_FN Index grid_size() { return {gridDim.x, gridDim.y, gridDim.z}; }

TOPOS_FN void* dynamic_shared() {
  extern __shared__ __attribute__((aligned(16))) unsigned char dynamic_bytes[];
  return dynamic_bytes;
}

template <class T, int Id>
TOPOS_FN T& static_shared() {
  __shared__ T storage;
  return storage;
}

TOPOS_FN void barrier(Site) { __syncthreads(); }
TOPOS_FN bool barrier_or(bool predicate, Site) { return __syncthreads_or(predicate) != 0; }

template <int Bytes>
TOPOS_FN typename Word<Bytes>::Type load(const void* address, Site) {
  return *static_cast<const typename Word<Bytes>::Type*>(address);
}

template <class Bits>
TOPOS_FN void store(void* address, Bits bits, Site) {
  *static_cast<Bits*>(address) = bits;
}

}  // namespace hardware
}  // namespace topos::simt

#endif
