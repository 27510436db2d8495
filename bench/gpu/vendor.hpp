#pragma once

// CUDA and cuSPARSE, or HIP and hipSPARSE, whose names differ only in their prefixes.

#include <cstdint>

#include "bench/common/problems.hpp"

#ifdef TOPOS_BENCH_HIP
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define GPU_CONSTANT(name) HIP_##name
#define SPARSE(name) hipsparse##name
#define SPARSE_CONSTANT(name) HIPSPARSE_##name
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define GPU_CONSTANT(name) CUDA_##name
#define SPARSE(name) cusparse##name
#define SPARSE_CONSTANT(name) CUSPARSE_##name
#endif

namespace topos::bench {

/// One product of the vendor's library and one activation kernel a layer, replayed as one graph.
SparsePeer vendor_peer(int device_index);

/// The runtime's own copy within the card.
CopyPeer vendor_copy_peer(int device_index);

/// Starts a kernel that applies `activation` in place. It moves whole vectors, so `values` must be
/// aligned to, and have room for, a multiple of kActivationVector elements.
void launch_activation(float* values, std::int64_t count, Activation activation,
                       GPU(Stream_t) stream);
inline constexpr int kActivationVector = 4;

/// One product and one kernel for each layer of a circuit, replayed as one graph.
CircuitPeer vendor_circuit_peer(int device_index);

/// From a layer's `rows` to its `values`, each with a column for each record. All lie on the card.
struct LayerEnd {
  const float* rows;
  const float* biases;
  const std::int32_t* gates;
  float* values;
  std::int64_t outputs, batch;
};

void launch_layer_end(const LayerEnd& layer, GPU(Stream_t) stream);

}  // namespace topos::bench
