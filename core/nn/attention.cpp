#include <bit>
#include <cmath>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "topos/nn.hpp"
#include "topos/random.hpp"

namespace topos::nn {

using namespace detail;

namespace {

/// Which keys each query sees, if any are hidden.
std::optional<Tensor> visible(const Shape& scores, const AttentionOptions& options) {
  std::optional<Tensor> mask = options.mask;
  if (mask &&
      (mask->dtype() != DType::boolean || broadcast_shapes(mask->shape(), scores) != scores))
    fail("attention: the mask is {}; expected bool that broadcasts to {}", form_of(*mask), scores);
  if (!options.causal) return mask;
  const Tensor position = along_axis(iota(scores[-2]), 0, 2) + (scores[-1] - scores[-2]);
  const Tensor earlier = iota(scores[-1]) <= position;
  return mask ? *mask & earlier : earlier;
}

constexpr ReduceOptions kKeepAxes{.keepdims = true};

Tensor scores_of(const Tensor& queries, const Tensor& keys) {
  const auto depth = static_cast<double>(std::max<std::int64_t>(queries.shape()[-1], 1));
  return matmul(queries, move_axis(keys, keys.rank() - 1, keys.rank() - 2)) *
         (1 / std::sqrt(depth));
}

/// For each query, a power of two by whose square it is multiplied so that no score, or difference
/// of two, overflows. It is 1 for all but huge queries and keys.
Tensor shrinking_of(const Tensor& queries, const Tensor& keys) {
  if (queries.shape()[-1] == 0) return ones({}, queries.dtype());
  const auto size = [](const Tensor& x) { return where(is_finite(x), abs(x), 0); };
  // The square root of a bound on each term of a score.
  const Tensor roots = sqrt(size(queries)) * sqrt(max(size(keys), {-2}, kKeepAxes));
  const int depth_bits = std::bit_width(static_cast<std::uint64_t>(queries.shape()[-1]));
  const double safe = std::ldexp(1.0, (overflow_exponent(queries.dtype()) - depth_bits) / 2 - 2);
  return rescaling(maximum(max(roots, {-1}, kKeepAxes) / safe, 1));
}

/// The softmax of the scores that `mask` shows. No value depends on the others.
Tensor weights_of(const Tensor& queries, const Tensor& keys, const std::optional<Tensor>& mask) {
  Tensor plain = scores_of(queries, keys);
  if (plain.shape().elements() == 0) return plain;
  const Tensor unit = 1 / shrinking_of(detach(queries), detach(keys));
  Tensor scores = scores_of(detach(queries) / unit / unit, detach(keys));
  // The lowest finite score keeps NaN out of a row that is all hidden.
  if (mask) scores = where(*mask, scores, -largest_finite(scores.dtype()));
  const Tensor gaps = below_largest(scores, max(scores, {-1}, kKeepAxes)) * unit * unit;
  const Tensor powers = exp(differentiated_as(gaps, plain));
  const Tensor weights = powers / sum(powers, {-1}, kKeepAxes);
  return mask ? where(*mask, weights, 0) : weights;
}

/// `x` with zeros for each position that `mask` hides along the whole of its axis `across`. Padding
/// may hold anything, and a matrix product propagates an infinity in it even at a weight of 0.
Tensor without_padding(const Tensor& x, Tensor mask, int across) {
  while (mask.rank() < 2) mask = reshape(mask, with_first_axis(mask.shape(), 1));
  const Tensor is_used = any(mask, {across});
  const Shape column = with_axis(is_used.shape(), is_used.rank() - 1, {is_used.shape()[-1], 1});
  return where(reshape(is_used, column), x, 0);
}

/// [..., length, features] x [features, heads, depth] gives [..., heads, length, depth].
Tensor split_heads(const Tensor& x, const Tensor& weight) {
  if (x.rank() < 2 || weight.rank() != 3) {
    fail("Attention: found {} and a weight of {}; expected [..., length, features] and three axes",
         x.shape(), weight.shape());
  }
  const Shape heads = with_axis(weight.shape(), 0, {});
  const Tensor flat = matmul(x, reshape(weight, {weight.shape()[0], heads.elements()}));
  return move_axis(reshape(flat, with_axis(x.shape(), x.rank() - 1, heads)), x.rank() - 1,
                   x.rank() - 2);
}

}  // namespace

Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  kFloats.check("attention", queries.dtype());
  for (const Tensor& x : {queries, keys, values}) {
    check_same_dtype("attention", queries.dtype(), x.dtype());
    if (x.rank() < 2) fail("attention: found {}; expected [..., length, depth]", x.shape());
  }
  if (queries.shape()[-1] != keys.shape()[-1] || keys.shape()[-2] != values.shape()[-2]) {
    fail("attention: the keys {} need the depth of the queries {} and the length of the values {}",
         keys.shape(), queries.shape(), values.shape());
  }
  return as_one_operation([&] {
    const std::optional<Tensor> mask = visible(scores_of(queries, keys).shape(), options);
    const auto used = [&](const Tensor& x, int across) {
      return options.mask ? without_padding(widened(x), *mask, across) : widened(x);
    };
    const Tensor asked = used(queries, -1);
    const Tensor weights = weights_of(asked, used(keys, -2), mask);
    return cast(matmul(weights, used(values, -2)), queries.dtype());
  });
}

Attention Attention::make(const Tensor& key, std::int64_t features, std::int64_t heads,
                          DType dtype) {
  if (heads < 1 || features % heads != 0)
    fail("Attention: {} features do not divide into {} heads", features, heads);
  const std::vector<Tensor> keys = random::split(key, 4);
  const auto drawn = [&](std::size_t i, const Shape& shape) {
    return glorot_uniform(keys[i], shape, {features, features}, dtype);
  };
  const Shape in{features, heads, features / heads};
  return {drawn(0, in), drawn(1, in), drawn(2, in), drawn(3, {heads, features / heads, features})};
}

Tensor Attention::operator()(const Tensor& x, const Tensor& context,
                             const AttentionOptions& options) const {
  return as_one_operation([&] {
    const Tensor queries = split_heads(x, query);
    const Tensor keys = split_heads(context, key);
    const Tensor heads = attention(queries, keys, split_heads(context, value), options);
    const int last = heads.rank() - 1;
    const Tensor beside = move_axis(heads, last - 2, last - 1);
    const std::int64_t width = beside.shape()[-2] * beside.shape()[-1];
    const Shape flat = with_axis(with_axis(beside.shape(), last, {}), last - 1, {width});
    return matmul(reshape(beside, flat), reshape(output, {width, output.shape()[-1]}));
  });
}

}  // namespace topos::nn
