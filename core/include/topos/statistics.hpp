#pragma once

// Operations that are built on reductions.

#include <string_view>
#include <vector>

#include "topos/api.hpp"
#include "topos/ops.hpp"
#include "topos/tree.hpp"

namespace topos {

// These take floating point, read `x` once and use no cancelling formula: equal values have exactly
// their own mean, and a variance of exactly 0. The variance is the biased one. Both are NaN for no
// elements.

TOPOS_API Tensor mean(const Tensor& x);
TOPOS_API Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API Tensor variance(const Tensor& x);
TOPOS_API Tensor variance(const Tensor& x, const Axes& axes, ReduceOptions options = {});

struct Moments {
  Tensor mean, variance;
  TOPOS_FIELDS(mean, variance)
};

/// Both at the cost of one.
TOPOS_API Moments moments(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// The i64 position of the first element that is a NaN or, with none, equals the extreme.
TOPOS_API Tensor argmax(const Tensor& x, int axis, ReduceOptions options = {});
TOPOS_API Tensor argmin(const Tensor& x, int axis, ReduceOptions options = {});

// These three shift by the maximum, so that large values do not overflow. Elements of +infinity
// share all the weight.

TOPOS_API Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API Tensor softmax(const Tensor& x, int axis = -1);
TOPOS_API Tensor log_softmax(const Tensor& x, int axis = -1);

/// The sums of the elements up to and including each position of `axis`.
TOPOS_API Tensor cumsum(const Tensor& x, int axis = -1);

/// Sums of products in NumPy's notation, such as "bij,bjk->bik", "ii" or "...i,i". The operands are
/// multiplied from left to right.
TOPOS_API Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);

struct BatchNormOptions {
  int channel_axis = 1;
  double epsilon = 1e-5;
};

/// `(x - mean) * (scale / sqrt(variance + epsilon)) + shift`, with one element of each for a
/// channel. With f16 or bf16 data, they may be f32.
TOPOS_API Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& shift,
                            const Tensor& mean, const Tensor& variance,
                            BatchNormOptions options = {});

struct BatchNormTraining {
  Tensor output;
  /// The batch's statistics, in the dtype of the scale. The output uses the biased variance;
  /// running values take the other.
  Tensor mean, variance, unbiased_variance;
  TOPOS_FIELDS(output, mean, variance, unbiased_variance)
};

/// `batch_norm` with the statistics of `x` itself. A channel needs more than one value.
TOPOS_API BatchNormTraining batch_norm_training(const Tensor& x, const Tensor& scale,
                                                const Tensor& shift, BatchNormOptions options = {});

}  // namespace topos
