#pragma once

// Neural networks. A layer is a tree of its parameters, so a struct of layers with TOPOS_FIELDS is
// a model, and its gradient is another of that struct. Settings are given at each call. Pooling is
// in windows.hpp, and checkpoints are in <topos/checkpoint.hpp>.

#include <cstdint>
#include <optional>
#include <utility>

#include "topos/api.hpp"
#include "topos/optimizers.hpp"
#include "topos/topos.hpp"

namespace topos::nn {

// Initialisers. `key` is from random.hpp.

/// How many inputs each output reads, and how many outputs read each input.
struct Fans {
  std::int64_t in, out;
};

/// Uniform, with the variance 2 / (in + out).
TOPOS_API Tensor glorot_uniform(const Tensor& key, const Shape& shape, Fans fans,
                                DType dtype = DType::f32);
/// Normal, with the variance 2 / `fan_in`.
TOPOS_API Tensor he_normal(const Tensor& key, const Shape& shape, std::int64_t fan_in,
                           DType dtype = DType::f32);
/// Normal, with the variance 1 / `fan_in`.
TOPOS_API Tensor lecun_normal(const Tensor& key, const Shape& shape, std::int64_t fan_in,
                              DType dtype = DType::f32);

// Layers. `make` gives biases and shifts of 0, and scales of 1.

/// `matmul(x, weight) + bias`, with a weight of [inputs, outputs].
struct TOPOS_API Linear {
  Tensor weight, bias;
  TOPOS_FIELDS(weight, bias)

  /// With `glorot_uniform`.
  static Linear make(const Tensor& key, std::int64_t inputs, std::int64_t outputs,
                     DType dtype = DType::f32);
  Tensor operator()(const Tensor& x) const;
};

/// The same with a sparse weight, whose gradient has its pattern.
struct TOPOS_API SparseLinear {
  SparseTensor weight;
  Tensor bias;
  TOPOS_FIELDS(weight, bias)

  Tensor operator()(const Tensor& x) const;
};

/// Keeps the share `density` of the weights that is largest in magnitude; of equal ones, the first.
/// It reads the weights, so it cannot be traced.
TOPOS_API SparseLinear prune(const Linear& layer, double density);

/// `conv`, and a bias for each output channel.
struct TOPOS_API Conv {
  Tensor weight, bias;
  TOPOS_FIELDS(weight, bias)

  /// With `he_normal`. `shape` is [outputs, channels / groups, taps...].
  static Conv make(const Tensor& key, const Shape& shape, DType dtype = DType::f32);
  Tensor operator()(const Tensor& x, const ConvOptions& options = {}) const;
};

/// What batch norm has seen in training. They are not parameters: keep them beside the model.
struct TOPOS_API RunningStatistics {
  Tensor mean, variance;
  TOPOS_FIELDS(mean, variance)

  /// A mean of 0 and a variance of 1. f32 also suits f16 and bf16 data.
  static RunningStatistics make(std::int64_t channels, DType dtype = DType::f32);
};

/// `batch_norm`, with a scale and a shift for each channel.
struct TOPOS_API BatchNorm {
  Tensor scale, shift;
  TOPOS_FIELDS(scale, shift)

  static BatchNorm make(std::int64_t channels, DType dtype = DType::f32);
  /// Normalises by the running statistics.
  Tensor operator()(const Tensor& x, const RunningStatistics& running,
                    BatchNormOptions options = {}) const;
  /// Normalises by the batch's own. Also gives `running`, moved by the share `momentum` towards the
  /// batch's mean and unbiased variance, which no derivative passes through. One that outgrows
  /// f16 statistics is a RequireError.
  std::pair<Tensor, RunningStatistics> train(const Tensor& x, const RunningStatistics& running,
                                             double momentum = 0.1,
                                             BatchNormOptions options = {}) const;
};

/// Normalises the last axis by its mean and biased variance.
struct TOPOS_API LayerNorm {
  Tensor scale, shift;
  TOPOS_FIELDS(scale, shift)

  static LayerNorm make(std::int64_t features, DType dtype = DType::f32);
  Tensor operator()(const Tensor& x, double epsilon = 1e-5) const;
};

/// Divides the last axis by its root mean square.
struct TOPOS_API RmsNorm {
  Tensor scale;
  TOPOS_FIELDS(scale)

  static RmsNorm make(std::int64_t features, DType dtype = DType::f32);
  Tensor operator()(const Tensor& x, double epsilon = 1e-6) const;
};

/// A row of `table` for each index.
struct TOPOS_API Embedding {
  Tensor table;
  TOPOS_FIELDS(table)

  /// With the variance 1 / `features`.
  static Embedding make(const Tensor& key, std::int64_t count, std::int64_t features,
                        DType dtype = DType::f32);
  Tensor operator()(const Tensor& indices) const;
};

struct AttentionOptions {
  /// A query sees no key after its own position. The last query is at the last key's position.
  bool causal = false;
  /// True where a query may see a key. It broadcasts to [..., queries, keys].
  std::optional<Tensor> mask;
};

/// `softmax(queries · keys / sqrt(depth)) · values`, each of [..., length, depth]. A query that
/// sees no key gives zeros, and a position that `mask` hides from every query may hold anything.
TOPOS_API Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const AttentionOptions& options = {});

/// Multi-head attention from [..., queries, features] to a context of [..., keys, features]. A mask
/// broadcasts to [..., heads, queries, keys].
struct TOPOS_API Attention {
  /// [features, heads, depth].
  Tensor query, key, value;
  /// [heads, depth, features].
  Tensor output;
  TOPOS_FIELDS(query, key, value, output)

  /// With `glorot_uniform`. `heads` divides `features`.
  static Attention make(const Tensor& key, std::int64_t features, std::int64_t heads,
                        DType dtype = DType::f32);
  Tensor operator()(const Tensor& x, const Tensor& context,
                    const AttentionOptions& options = {}) const;
};

/// Makes each element 0 with the probability `rate`, and divides the rest by 1 - `rate`.
TOPOS_API Tensor dropout(const Tensor& key, const Tensor& x, double rate);

// Losses. Each gives one value for an example: take their `mean`, or weigh them first.

/// `logits` is [..., classes], and the integer `labels` are [...]. The share `smoothing` of each
/// target is distributed over all classes. A label that is no class is a RequireError.
TOPOS_API Tensor cross_entropy(const Tensor& logits, const Tensor& labels, double smoothing = 0);

// In these, the two tensors have one shape, since a broadcast here is nearly always a mistake.

/// `targets` are probabilities.
TOPOS_API Tensor binary_cross_entropy(const Tensor& logits, const Tensor& targets);
TOPOS_API Tensor squared_error(const Tensor& predictions, const Tensor& targets);
/// Half the squared error up to a distance of `delta`, and a straight line beyond.
TOPOS_API Tensor huber(const Tensor& predictions, const Tensor& targets, double delta = 1);

}  // namespace topos::nn
