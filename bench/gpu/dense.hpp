#pragma once

#include <vector>

#include "bench/common/cases.hpp"

namespace topos::bench {

/// Kernels that memory bounds, and the vendor's own copy, whose rate is their yardstick.
std::vector<Case> memory_bound_kernels(bool smoke, int device_index);

// These exist only under CUDA.

/// SGEMM, without TF32.
MatmulPeer cublas_peer(int device_index);

/// Three calls: batch norm, ReLU and pooling. There is no peer if cuDNN is absent.
std::vector<BatchNormPoolPeer> cudnn_peers(int device_index);

}  // namespace topos::bench
