#include <cmath>

#include "core/ops/norms.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "topos/nn.hpp"

namespace topos::nn {

using namespace detail;

RunningStatistics RunningStatistics::make(std::int64_t channels, DType dtype) {
  return {zeros({channels}, dtype), ones({channels}, dtype)};
}

BatchNorm BatchNorm::make(std::int64_t channels, DType dtype) {
  return {ones({channels}, dtype), zeros({channels}, dtype)};
}

Tensor BatchNorm::operator()(const Tensor& x, const RunningStatistics& running,
                             BatchNormOptions options) const {
  return batch_norm(x, scale, shift, running.mean, running.variance, options);
}

std::pair<Tensor, RunningStatistics> BatchNorm::train(const Tensor& x,
                                                      const RunningStatistics& running,
                                                      double momentum,
                                                      BatchNormOptions options) const {
  if (!(momentum >= 0 && momentum <= 1))
    fail("BatchNorm: the momentum is {}; expected 0 to 1", momentum);
  const auto moved = [&](const Tensor& old, const Tensor& seen) {
    check_channel_vector("BatchNorm", x, options.channel_axis, old);
    const Tensor wide =
        strong_multiply(widened(old), 1 - momentum) + strong_multiply(detach(seen), momentum);
    Tensor next = cast(wide, old.dtype());
    if (old.dtype() == DType::f16) {
      require(is_finite(next) | ~is_finite(wide),
              "BatchNorm: a running statistic is too large for f16; keep them in f32, which f16 "
              "data also takes");
    }
    return next;
  };
  const std::vector<Tensor> all = as_one_operation_of_many([&] {
    // With a wide scale, the batch's statistics are not rounded to 16 bits.
    const Tensor wide_scale = scale.dtype() == x.dtype() ? widened(scale) : scale;
    const BatchNormTraining batch = batch_norm_training(x, wide_scale, shift, options);
    return std::vector{batch.output, moved(running.mean, batch.mean),
                       moved(running.variance, batch.unbiased_variance)};
  });
  return {all[0], {all[1], all[2]}};
}

LayerNorm LayerNorm::make(std::int64_t features, DType dtype) {
  return {ones({features}, dtype), zeros({features}, dtype)};
}

Tensor LayerNorm::operator()(const Tensor& x, double epsilon) const {
  for (const Tensor& vector : {scale, shift}) check_channel_vector("LayerNorm", x, -1, vector);
  return as_one_operation({"LayerNorm", x, scale, shift, epsilon}, [&] {
    const Tensor normal = standardize(widened(x), {-1}, epsilon).values;
    return cast(normal * widened(scale) + widened(shift), x.dtype());
  });
}

RmsNorm RmsNorm::make(std::int64_t features, DType dtype) { return {ones({features}, dtype)}; }

Tensor RmsNorm::operator()(const Tensor& x, double epsilon) const {
  check_channel_vector("RmsNorm", x, -1, scale);
  return as_one_operation({"RmsNorm", x, scale, epsilon}, [&] {
    const Tensor wide = widened(x);
    const Tensor factor = rescaling(wide, {-1}, std::sqrt(std::abs(epsilon)));
    const Tensor scaled = wide * factor;
    const Tensor square = sum(scaled * scaled, {-1}, {.keepdims = true}) / x.shape()[-1];
    const Tensor inverse = 1 / sqrt(square + factor * epsilon * factor);
    return cast(scaled * inverse * widened(scale), x.dtype());
  });
}

}  // namespace topos::nn
