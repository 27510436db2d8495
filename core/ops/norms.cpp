#include "core/ops/norms.hpp"

#include <cmath>

#include "core/ops/scaling.hpp"
#include "topos/statistics.hpp"

namespace topos::detail {

Tensor p_norm(const Tensor& x, std::int64_t p, const Axes& axes, ReduceOptions options) {
  if (p == 1 || x.shape().elements() == 0) return sum(abs(x), axes, options);
  if (p == 2) {
    const Tensor factor = rescaling(x, axes);
    const Tensor scaled = x * factor;
    const Tensor root = sqrt(sum(scaled * scaled, axes, options));
    return root / reshape(factor, root.shape());
  }
  // Only 1 stays in range at every power, so no power of two will do.
  const Tensor largest = max(abs(detach(x)), axes, {.keepdims = true});
  const Tensor unit = clamp(largest, smallest_normal(x.dtype()), largest_finite(x.dtype()));
  const Tensor root = pow(sum(pow(abs(x) / unit, p), axes, options), 1.0 / p);
  return root * reshape(unit, root.shape());
}

Standardized standardize(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor factor = rescaling(x, axes, std::sqrt(std::abs(epsilon)));
  const Tensor scaled = x * factor;
  const auto [centre, spread] = moments(scaled, axes, {.keepdims = true});
  const Tensor square = spread + factor * epsilon * factor;
  // Beside huge equal values, epsilon is all that there is, and its scaled value has underflowed.
  const Tensor is_flat = abs(square) < smallest_normal(x.dtype());
  const double if_flat = 1 / std::sqrt(epsilon);
  const Tensor inverse =
      where(is_flat, minimum(if_flat / factor, largest_finite(x.dtype())), 1 / sqrt(square));
  return {(scaled - centre) * inverse, centre / factor, where(is_flat, if_flat, inverse * factor)};
}

}  // namespace topos::detail
