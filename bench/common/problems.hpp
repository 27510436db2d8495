#pragma once

// What a peer library is given, as row-major arrays on the host. Nothing here depends on topos.

#include <cstdint>
#include <optional>
#include <vector>

#include "bench/common/peer.hpp"

namespace topos::bench {

/// Compressed sparse rows with 32-bit indices, which every peer takes and is fastest with.
struct Csr {
  std::int32_t height = 0;
  std::int32_t width = 0;
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
};

/// `clamp(y + bias, 0, cap)`.
struct Activation {
  float bias = 0;
  float cap = 0;
};

/// `y = activation(matrix * y)` for each matrix in turn. `y` has a column for each record, the
/// layout in which every CSR library is fastest.
struct SparseProblem {
  std::vector<Csr> matrices;
  std::optional<Activation> activation;
  std::int64_t batch = 0;
  std::vector<float> input;

  /// Records times stored weights.
  std::int64_t nominal_edges() const;
  /// The most rows that `y` has after any matrix.
  std::int64_t tallest() const;
};
using SparsePeer = Peer<SparseProblem>;

struct MatmulShape {
  std::int32_t rows = 0;
  std::int32_t inner = 0;
  std::int32_t columns = 0;
};

/// `left` of [rows, inner] times `right` of [inner, columns].
struct MatmulProblem {
  MatmulShape shape;
  std::vector<float> left;
  std::vector<float> right;
};
using MatmulPeer = Peer<MatmulProblem>;

struct ImageShape {
  std::int32_t batch = 0;
  std::int32_t channels = 0;
  std::int32_t height = 0;
  std::int32_t width = 0;
};

/// Batch norm with the statistics of `x` itself, then ReLU, then a 2x2 max pool with stride 2.
/// `x` and the answer are [batch, channels, height, width].
struct BatchNormPoolProblem {
  static constexpr double kEpsilon = 1e-5;

  ImageShape shape;
  std::vector<float> x;
  std::vector<float> scale;
  std::vector<float> shift;
};
using BatchNormPoolPeer = Peer<BatchNormPoolProblem>;

}  // namespace topos::bench
