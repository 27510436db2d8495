#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "topos/indexing.hpp"
#include "topos/nn.hpp"
#include "topos/sparse.hpp"

namespace topos::nn {

using namespace detail;

SparseLinear prune(const Linear& layer, double density) {
  const Shape& shape = layer.weight.shape();
  if (shape.rank() != 2) fail("prune: the weight has the shape {}; expected a matrix", shape);
  if (!(density >= 0 && density <= 1)) fail("prune: the density is {}; expected 0 to 1", density);
  const IeeeMode mode;
  std::vector<double> sizes = cast(layer.weight, DType::f64).to_vector<double>();
  // A NaN is kept, so that pruning hides no fault.
  for (double& size : sizes)
    size = std::isnan(size) ? std::numeric_limits<double>::infinity() : std::abs(size);

  const std::int64_t count = std::llround(density * static_cast<double>(shape.elements()));
  std::vector<std::int64_t> kept(sizes.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::nth_element(kept, kept.begin() + count, {},
                           [&](std::int64_t i) { return std::pair{-sizes[i], i}; });
  kept.resize(count);
  std::ranges::sort(kept);

  std::vector<std::int64_t> offsets(shape[0] + 1);
  std::vector<std::int32_t> columns;
  for (const std::int64_t position : kept) {
    ++offsets[position / shape[1] + 1];
    columns.push_back(static_cast<std::int32_t>(position % shape[1]));
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const Tensor values = take(reshape(layer.weight, {shape.elements()}), tensor(kept, {count}));
  return {csr(std::move(offsets), std::move(columns), values, shape), layer.bias};
}

}  // namespace topos::nn
