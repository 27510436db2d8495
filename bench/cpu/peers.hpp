#pragma once

#include "bench/common/peer.hpp"

namespace topos::bench {

/// One row-major product a layer, which Eigen shares out among OpenMP's threads.
Peer eigen_peer();

/// Each thread takes a block of records that fits its cache through every layer.
Peer eigen_blocked_peer();

/// Keeps the activations sparse, so it skips zeros. It takes only networks whose bias is negative.
Peer graphblas_peer();

}  // namespace topos::bench
