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

/// The product of two square matrices modulo `prime` to the power `precision`. Each element is its
/// limbs of `limb_digits` digits, the lowest first.
struct PadicProblem {
  /// The answer is each element's first limb modulo this, so that any error in it shows in f32.
  static constexpr std::int64_t kSampleModulus = 1024;

  std::int64_t prime = 0;
  int precision = 0;
  int limb_digits = 0;
  std::int64_t size = 0;
  std::vector<std::int64_t> left;
  std::vector<std::int64_t> right;
};
using PadicPeer = Peer<PadicProblem>;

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

/// `matrix` reads the sources and the outputs of every earlier layer. It has a row for each output,
/// and then those of the gates.
struct CircuitLayer {
  static constexpr std::int32_t kAffine = -1;
  static constexpr std::int32_t kBoolean = -2;

  Csr matrix;
  std::vector<float> biases;
  /// For each output: the row of its gate, or one of the two above.
  std::vector<std::int32_t> gates;
};

/// The sources and the answer have a column for each record.
struct CircuitProblem {
  std::int64_t batch = 0;
  std::vector<float> sources;
  std::vector<CircuitLayer> layers;
  std::vector<std::int32_t> roots;
  /// The same layers in plain loops, one record at a time.
  std::function<std::unique_ptr<Solver>()> scalar_layers;
};
using CircuitPeer = Peer<CircuitProblem>;

/// Its answer is the values themselves.
using CopyPeer = Peer<std::vector<float>>;

}  // namespace topos::bench
