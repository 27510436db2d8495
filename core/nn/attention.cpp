#include <cmath>
#include <limits>

#include "core/ops/support.hpp"
#include "topos/nn.hpp"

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
    const DType wide = compute_dtype(queries.dtype());
    const Tensor turned = move_axis(cast(keys, wide), keys.rank() - 1, keys.rank() - 2);
    const auto depth = static_cast<double>(std::max<std::int64_t>(queries.shape()[-1], 1));
    const Tensor scores = matmul(cast(queries, wide), turned) * (1 / std::sqrt(depth));
    const std::optional<Tensor> mask = visible(scores.shape(), options);
    if (!mask) return cast(matmul(softmax(scores), cast(values, wide)), queries.dtype());
    // The lowest finite score keeps NaN out of a row that is all hidden, and out of its gradient.
    const double lowest = wide == DType::f32 ? std::numeric_limits<float>::lowest()
                                             : std::numeric_limits<double>::lowest();
    const Tensor weights = where(*mask, softmax(where(*mask, scores, lowest)), 0);
    return cast(matmul(weights, cast(values, wide)), queries.dtype());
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
