#include "topos/statistics.hpp"

#include "core/ops/differentiated_as.hpp"
#include "core/ops/moments.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

constexpr ReduceOptions kKeep{.keepdims = true};

/// Runs `body` on floating `x` in its compute dtype, and rounds the result once.
Tensor in_compute_dtype(std::string_view operation, const Tensor& x, const Axes& axes,
                        ReduceOptions options, FunctionRef<Tensor(const Tensor&)> body) {
  kFloats.check(operation, x.dtype());
  resolve_axes(operation, axes, x.shape());
  return as_one_operation({operation, x, axes, options},
                          [&] { return cast(body(cast(x, compute_dtype(x.dtype()))), x.dtype()); });
}

std::int64_t count_over(const Shape& shape, const Axes& axes) {
  std::int64_t count = 1;
  for (const int axis : axes) count *= shape[axis];
  return count;
}

Tensor first_extreme(std::string_view operation, const Tensor& x, int axis, ReduceOptions options,
                     bool highest) {
  axis = resolve_axis(operation, axis, x.shape());
  const std::int64_t length = x.shape()[axis];
  if (length == 0)
    fail("{}: axis {} of {} is empty, so there is no position", operation, axis, x.shape());
  return as_one_operation({operation, x, axis, options}, [&] {
    const Tensor extreme = highest ? max(x, {axis}, kKeep) : min(x, {axis}, kKeep);
    const Tensor is_nan = x != x;  // NOLINT(misc-redundant-expression)
    return min(where((x == extreme) | is_nan, along_axis(iota(length), axis, x.rank()), length),
               {axis}, options);
  });
}

/// The channel axis counted from the first, once each of `vectors` is known to fit it.
int checked_channel_axis(const Tensor& x, std::initializer_list<Tensor> vectors,
                         BatchNormOptions options) {
  for (const Tensor& vector : vectors)
    check_channel_vector("batch_norm", x, options.channel_axis, vector);
  return resolve_axis("batch_norm", options.channel_axis, x.shape());
}

/// All but `x` are vectors, and any of them may already be in the compute dtype.
Tensor normalised(const Tensor& x, int axis, const Tensor& mean, const Tensor& gain,
                  const Tensor& shift) {
  const auto by_channel = [&](const Tensor& vector) {
    return along_axis(widened(vector), axis, x.rank());
  };
  return cast((widened(x) - by_channel(mean)) * by_channel(gain) + by_channel(shift), x.dtype());
}

/// The members of BatchNormTraining. `others` are the axes that are not the channels'.
std::vector<Tensor> trained(const Tensor& x, const Tensor& scale, const Tensor& shift, int axis,
                            const Axes& others, double epsilon) {
  const auto [centre, variances, unit, deviation] = dispersion(widened(x), others, epsilon);
  const Tensor gain = widened(scale) / deviation;
  // The mean moves the result as the shift does, so their gradients share one sum over `x`.
  const Tensor fixed = detach(centre);
  const Tensor offset =
      differentiated_as(widened(shift), widened(shift) - (centre - fixed) * unit * gain);
  const Tensor scaled = widened(x) * along_axis(unit, axis, x.rank());
  const Tensor output = cast(normalised(scaled, axis, fixed * unit, gain, offset), x.dtype());
  const auto count = static_cast<double>(count_over(x.shape(), others));
  return {output, cast(centre, scale.dtype()), cast(variances, scale.dtype()),
          cast(variances * (count / (count - 1)), scale.dtype())};
}

/// Among halves, the greatest float is as good as infinity.
Tensor bounded_half(const Tensor& largest) {
  return minimum(detach(largest) * 0.5, largest_finite(largest.dtype()));
}

/// Unlike a selection of the infinities, this is one loop in the CPU's registers.
Tensor below_twice(const Tensor& x, const Tensor& half) {
  return differentiated_as(minimum(x * 0.5 - half, 0) * 2, x);
}

}  // namespace

Tensor detail::below_largest(const Tensor& x, const Tensor& largest) {
  return below_twice(x, bounded_half(largest));
}

Tensor argmax(const Tensor& x, int axis, ReduceOptions options) {
  return first_extreme("argmax", x, axis, options, true);
}
Tensor argmin(const Tensor& x, int axis, ReduceOptions options) {
  return first_extreme("argmin", x, axis, options, false);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return in_compute_dtype("logsumexp", x, axes, options, [&](const Tensor& wide) {
    if (count_over(x.shape(), axes) == 0) return log(sum(wide, axes, options));
    const Tensor largest = maximum(max(detach(wide), axes, kKeep), -largest_finite(wide.dtype()));
    const Tensor half = bounded_half(largest);
    const Tensor shifted = log(sum(exp(below_twice(wide, half)), axes, options));
    return shifted + reshape(half, shifted.shape()) * 2;
  });
}

Tensor softmax(const Tensor& x, int axis) {
  return in_compute_dtype("softmax", x, {axis}, {}, [&](const Tensor& wide) {
    if (x.shape().elements() == 0) return wide;
    const Tensor weights = exp(below_largest(wide, max(detach(wide), {axis}, kKeep)));
    return weights / sum(weights, {axis}, kKeep);
  });
}

Tensor log_softmax(const Tensor& x, int axis) {
  return in_compute_dtype("log_softmax", x, {axis}, {}, [&](const Tensor& wide) {
    if (x.shape().elements() == 0) return wide;
    const Tensor shifted = below_largest(wide, max(detach(wide), {axis}, kKeep));
    // The largest term is 1, beside which small ones would be lost, so it is left to `log1p`.
    const Tensor largest = cast(shifted == 0, wide.dtype());
    const Tensor ties = sum(largest, {axis}, kKeep) - 1;
    return shifted - log1p(sum(exp(shifted) - largest, {axis}, kKeep) + ties);
  });
}

Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& shift, const Tensor& mean,
                  const Tensor& variance, BatchNormOptions options) {
  const int axis = checked_channel_axis(x, {scale, shift, mean, variance}, options);
  return as_one_operation(
      {"batch_norm", x, scale, shift, mean, variance, axis, options.epsilon}, [&] {
        const Tensor gain = widened(scale) / sqrt(widened(variance) + options.epsilon);
        return normalised(x, axis, mean, gain, shift);
      });
}

BatchNormTraining batch_norm_training(const Tensor& x, const Tensor& scale, const Tensor& shift,
                                      BatchNormOptions options) {
  const int axis = checked_channel_axis(x, {scale, shift}, options);
  Axes others = all_axes(x);
  others.erase(others.begin() + axis);
  const std::int64_t count = count_over(x.shape(), others);
  if (count < 2) {
    fail("batch_norm: training needs more than one value a channel, but {} has {}", x.shape(),
         count);
  }
  const std::vector<Tensor> all = as_one_operation_of_many(
      {"batch_norm_training", x, scale, shift, axis, options.epsilon},
      [&] { return trained(x, scale, shift, axis, others, options.epsilon); });
  return {all[0], all[1], all[2], all[3]};
}

}  // namespace topos
