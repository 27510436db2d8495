#include "core/ops/norms.hpp"

#include <algorithm>
#include <cmath>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/moments.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"

namespace topos::detail {
namespace {

/// Reads `x` once more, to enlarge it where its squares would underflow.
Standardized standardize_rescaled(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor factor = rescaling(x, axes, std::sqrt(std::abs(epsilon)));
  const Tensor scaled = x * factor;
  const auto [centre, variances] = moments(scaled, axes, {.keepdims = true});
  const Tensor square = variances + factor * epsilon * factor;
  // Beside huge equal values, epsilon is all that there is, and its scaled value has underflowed.
  const Tensor is_flat = abs(square) < smallest_normal(x.dtype());
  const double if_flat = 1 / std::sqrt(epsilon);
  const Tensor inverse =
      where(is_flat, minimum(if_flat / factor, largest_finite(x.dtype())), 1 / sqrt(square));
  return {(scaled - centre) * inverse, centre / factor, where(is_flat, if_flat, inverse * factor)};
}

}  // namespace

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
  // Beside a usual epsilon, squares that underflow do not count.
  const bool has_floor = epsilon >= std::sqrt(smallest_normal(x.dtype())) && epsilon <= 1;
  if (!has_floor || axes.empty() || x.shape().elements() == 0)
    return standardize_rescaled(x, axes, epsilon);
  Axes ascending = resolve_axes("moments", axes, x.shape());
  std::ranges::sort(ascending);
  const Shape kept = reduced_shape(x.shape(), ascending, true);
  const auto row = [&](const Tensor& pair, int which) {
    return reshape(slice(pair, 0, which, which + 1), kept);
  };
  const Tensor both = shrunk_moments(x, ascending);

  // Halves are subtracted, which cannot overflow. One step prepares both of their operands.
  const Tensor twice = where(both < 0, full({}, 2 * shrink_of(x.dtype()), x.dtype()), 2);
  const Tensor gain = twice / sqrt(where(both < 0, -both, both + epsilon));
  const Tensor halved = where(along_axis(iota(2) == 0, 0, both.rank()), both * 0.5, gain);
  const Tensor values = (detach(x) * 0.5 - row(halved, 0)) * row(halved, 1);

  // The derivatives are taken at a scale where the variance is not large, lest they underflow.
  const Tensor factor = rescaling(maximum(2 / row(halved, 1), 1));
  const Tensor scaled = x * factor;
  const auto [centre, variances] =
      as_moments_of(scaled, axes, {row(both, 0) * factor, scaled_variance(row(both, 1), factor)});
  const Tensor inverse = 1 / sqrt(variances + factor * epsilon * factor);
  return {differentiated_as(values, (scaled - centre) * inverse),
          differentiated_as(row(both, 0), centre / factor),
          differentiated_as(row(halved, 1) * 0.5, inverse * factor)};
}

}  // namespace topos::detail
