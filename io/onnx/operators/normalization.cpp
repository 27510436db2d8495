// Statistics are taken in f32, or in f64 for f64 inputs.

#include <cmath>

#include "core/ops/norms.hpp"
#include "core/ops/scaling.hpp"
#include "io/onnx/dtypes.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

using detail::rescaling;
using detail::standardize;
using detail::Standardized;

constexpr ReduceOptions kKeep{.keepdims = true};

double epsilon_of(Call& call) { return call.real("epsilon", 1e-5F); }

DType stash_type_of(Call& call) {
  const std::optional<std::int64_t> code = call.attribute<std::int64_t>("stash_type");
  const DType dtype = code ? dtype_of(*code) : DType::f32;
  if (!is_floating(dtype)) fail("expected a floating stash_type, found {}", dtype);
  return dtype;
}

/// The first input, at least as precise as `stash_type` asks.
Tensor stashed(Call& call) {
  const Tensor x = call.input(0);
  return stash_type_of(call) == DType::f64 ? cast(x, DType::f64) : widened(x);
}

/// Scales and shifts each position of axis 1 by the second and third inputs.
Tensor channel_affine(Call& call, const Tensor& x) {
  const auto per_channel = [&](std::size_t index) {
    check_count("values, one for each channel", call.input(index).shape().elements(), x.shape()[1]);
    return along_axis(call.input(index), 1, x.rank());
  };
  return x * per_channel(1) + per_channel(2);
}

Results lower_batch_normalization(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Tensor x = widened(call.input(0));
  const auto parameter = [&](std::size_t index) { return cast(call.input(index), x.dtype()); };
  const BatchNormOptions options{.epsilon = epsilon_of(call)};
  const double momentum = call.real("momentum", 0.9F);
  if (!call.flag("spatial", true)) fail("spatial = 0 is not supported");
  if (!call.flag("training_mode")) {
    return cast(batch_norm(x, parameter(1), parameter(2), parameter(3), parameter(4), options),
                dtype);
  }

  const BatchNormTraining batch = batch_norm_training(x, parameter(1), parameter(2), options);
  const auto running = [&](std::size_t index, const Tensor& current) {
    return cast(reshape(parameter(index), current.shape()) * momentum + current * (1 - momentum),
                call.input(index).dtype());
  };
  // Unlike PyTorch, ONNX defines the running variance by the biased one.
  return {cast(batch.output, dtype), running(3, batch.mean), running(4, batch.variance)};
}

Tensor lower_instance_normalization(Call& call) {
  const Tensor x = call.input(0);
  check_rank(x, 3);
  const Standardized each = standardize(widened(x), axes_between(2, x.rank()), epsilon_of(call));
  return channel_affine(call, cast(each.values, x.dtype()));
}

Tensor lower_group_normalization(Call& call) {
  const Tensor x = call.input(0);
  check_rank(x, 2);
  const std::int64_t groups = bounded("num_groups", call.required<std::int64_t>("num_groups"), 1);
  if (x.shape()[1] % groups != 0) fail("{} channels do not make {} groups", x.shape()[1], groups);
  const Shape grouped{x.shape()[0], groups, product_of(lengths_between(x, 1, x.rank())) / groups};
  const Tensor values =
      cast(standardize(reshape(stashed(call), grouped), {2}, epsilon_of(call)).values, x.dtype());
  // Before opset 21 there was a scale and a bias for each group, rather than for each channel.
  return call.opset() < 21 ? reshape(channel_affine(call, values), x.shape())
                           : channel_affine(call, reshape(values, x.shape()));
}

Axes trailing_axes(Call& call, const Tensor& x) {
  return axes_between(call.axis(-1, x.rank()), x.rank());
}

Results lower_layer_normalization(Call& call) {
  const Tensor x = call.input(0);
  const Standardized each = standardize(stashed(call), trailing_axes(call, x), epsilon_of(call));
  Tensor y = cast(each.values, x.dtype()) * broadcast_to(call.input(1), x.shape());
  if (const auto bias = call.optional_input(2)) y = y + broadcast_to(*bias, x.shape());
  const DType stash_type = stash_type_of(call);
  return {y, cast(each.mean, stash_type), cast(each.inverse_deviation, stash_type)};
}

Tensor lower_rms_normalization(Call& call) {
  const Tensor x = stashed(call);
  const Tensor scale = broadcast_to(call.input(1), x.shape());
  const Axes axes = trailing_axes(call, x);
  const double epsilon = epsilon_of(call);
  const Tensor factor = rescaling(x, axes, std::sqrt(std::abs(epsilon)));
  const Tensor scaled = x * factor;
  const Tensor root = sqrt(mean(scaled * scaled, axes, kKeep) + factor * epsilon * factor);
  return cast(cast(scaled / root, call.input(0).dtype()), scale.dtype()) * scale;
}

Tensor mean_variance_normalization_of(Call& call, const Tensor& x) {
  constexpr double kDefinedEpsilon = 1e-9;
  const Axes axes = to_axes(call.attribute<Integers>("axes").value_or(Integers{0, 2, 3}), x.rank());
  // Equal values are divided by epsilon alone, which must not be scaled out of range.
  const Tensor vary = any(x != mean(x, axes, kKeep), axes, kKeep);
  const Tensor factor = where(vary, rescaling(x, axes), 1);
  const Tensor scaled = x * factor;
  const Moments both = moments(scaled, axes, kKeep);
  return (scaled - both.mean) / (sqrt(both.variance) + kDefinedEpsilon * factor);
}

Tensor lp_normalization_of(Call& call, const Tensor& x) {
  const Axes axes{call.axis(-1, x.rank())};
  const std::int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail("expected p to be 1 or 2, found {}", p);
  const Tensor scaled = x * rescaling(x, axes);
  // The signs are those of `x`, since a small element may have been scaled to 0.
  const Tensor norm =
      p == 1 ? sum(scaled * sign(x), axes, kKeep) : sqrt(sum(scaled * scaled, axes, kKeep));
  return where(norm == 0, 0, scaled / norm);
}

Tensor local_response_normalization_of(Call& call, const Tensor& x) {
  check_rank(x, 2);
  const std::int64_t size = bounded("a size", call.required<std::int64_t>("size"), 1);
  std::vector<Padding> padding(x.rank());
  padding[1] = {(size - 1) / 2, size / 2};
  const auto squares_of = [&](const Tensor& values) {
    return sum(unfold(pad(values * values, padding), 1, size), {-1});
  };
  const double bias = call.real("bias", 1);
  const double weight = call.real("alpha", 1e-4F) / size;
  const double beta = call.real("beta", 0.75F);
  // A window whose squares overflow is summed in a unit that holds those of the largest floats.
  const double factor = std::ldexp(1.0, -detail::overflow_exponent(x.dtype()) / 8 * 5);
  const Tensor plain = bias + weight * squares_of(x);
  const Tensor fits = detail::is_finite(plain);
  const Tensor base = where(fits, plain, bias * factor * factor + weight * squares_of(x * factor));
  const Tensor undoing = where(fits, 1, full({}, std::pow(factor, beta), x.dtype()));
  return x * undoing / pow(base, beta) * undoing;
}

}  // namespace

Operators normalization_operators() {
  const AttributeRule axis = takes::integer("axis");
  const AttributeRule epsilon = takes::real("epsilon");
  const AttributeRule stash_type = takes::dtype("stash_type");
  return {
      {"BatchNormalization",
       7,
       lower_batch_normalization,
       {epsilon, takes::real("momentum"), takes::flag("spatial").before(9),
        takes::flag("training_mode").since(14)}},
      {"GroupNormalization",
       18,
       lower_group_normalization,
       {epsilon, takes::integer("num_groups").required(), stash_type.since(21)}},
      {"InstanceNormalization", 1, lower_instance_normalization, {epsilon}},
      {"LRN",
       1,
       formula(local_response_normalization_of),
       {takes::real("alpha"), takes::real("beta"), takes::real("bias"),
        takes::integer("size").required()}},
      {"LayerNormalization", 17, lower_layer_normalization, {axis, epsilon, stash_type}},
      {"LpNormalization", 1, formula(lp_normalization_of), {axis, takes::integer("p")}},
      {"MeanVarianceNormalization",
       9,
       formula(mean_variance_normalization_of),
       {takes::integers("axes")}},
      {"RMSNormalization", 23, lower_rms_normalization, {axis, epsilon, stash_type}},
  };
}

}  // namespace topos::io::onnx
