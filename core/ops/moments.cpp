#include "core/ops/moments.hpp"

#include <algorithm>
#include <limits>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "kernels/math/moments.hpp"

namespace topos {

using namespace detail;

namespace {

std::vector<Form> moment_forms(const Application& at) {
  const Shape kept = reduced_shape(at.x[0].shape, at.attribute<Reduction>().axes, false);
  return {{at.x[0].dtype, with_first_axis(kept, 2)}};
}

/// The first row of `both`, with a length of 1 for each axis that was reduced from `shape`.
Tensor kept_means(const Tensor& both, const Shape& shape, const Axes& axes) {
  return reshape(slice(both, 0, 0, 1), reduced_shape(shape, axes, true));
}

/// How many elements of `shape` each of `both` is made from.
std::int64_t sample_size(const Tensor& both, const Shape& shape) {
  return shape.elements() / (both.shape().elements() / 2);
}

/// One of the two rows of `both`.
Tensor moment_row(const Tensor& both, std::int64_t row) {
  return reshape(slice(both, 0, row, row + 1), with_axis(both.shape(), 0, {}));
}

/// The standard deviation that a shrunk variance stands for. It is always in range.
Tensor deviation_of(const Tensor& shrunk) {
  const DType dtype = shrunk.dtype();
  const Tensor value = minimum(sqrt(-detach(shrunk)) / shrink_of(dtype), largest_finite(dtype));
  return differentiated_as(value, shrunk * 0.5);
}

/// A power of two near one over that deviation, or 1 if the variance is not shrunk.
Tensor unit_of(const Tensor& kept) { return where(kept < 0, rescaling(deviation_of(kept)), 1); }

/// A shrunk variance's deviation times its unit.
Tensor scaled_deviation(const Tensor& shrunk) {
  const Tensor deviation = deviation_of(shrunk);
  return deviation * rescaling(deviation);
}

/// The slopes of a shrunk variance are out of range, so it has those of twice its deviation.
template <bool kMayBeShrunk>
Tangent moments_jvp(const Evaluated& at, Tangents dx) {
  const Axes& axes = at.attribute<Reduction>().axes;
  const Shape& shape = at.x[0].shape();
  Tensor x = at.x[0], means = kept_means(at.y, shape, axes);
  Operand factor = 2;
  if constexpr (kMayBeShrunk) {
    // A distance may overflow, and a cotangent over the deviation may underflow.
    const Tensor kept = moment_row(at.y, 1);
    const Tensor unit = reshape(unit_of(kept), means.shape());
    x = x * unit;
    means = means * unit;
    factor = where(kept < 0, 2 / scaled_deviation(kept), 2);
  }
  const Tensor centred = x - means;
  return stack({sum(dx[0].value(), axes), sum((dx[0] * centred).value(), axes) * factor}) /
         sample_size(at.y, shape);
}

Tensor means_transpose(const Transposing& at, std::size_t, const Tensor& dy) {
  const Shape& shape = at.forms[0].shape;
  const Tensor means = kept_means(dy, shape, at.attribute<Reduction>().axes);
  return broadcast_to(means / sample_size(dy, shape), shape);
}

void check_moments(const Application& at) {
  const auto& [combine, axes, ties, taps] = at.attribute<Reduction>();
  expect_reduced_axes(axes, at.x[0].shape);
  expect_elements(at.x[0]);
  expect_compute_dtype(at.x[0]);
  expect(combine == nullptr && taps.empty(), "axes and nothing else");
}

constexpr Primitive moments_primitive(std::string_view name, JvpRule* jvp,
                                      TransposeRule* transpose = nullptr) {
  return {.name = name,
          .family = Family::moments,
          .takes = {1, kFloats, kKind<Reduction>},
          .check = check_moments,
          .forms = moment_forms,
          .jvp = jvp,
          .transpose = transpose,
          .vmap = [](const Batched& at) { return move_axis(reduction_vmap(at), 1, 0); },
          .sharding = reduction_sharding};
}

/// `moments` along a first axis, for a split `x`. The variance of one device's window may be out of
/// range when that of the whole is not.
Tensor split_moments(const Tensor& x, const Axes& axes) {
  const Tensor both = shrunk_moments(x, axes);
  const Tensor shrunk = reshape(slice(both, 0, 1, 2), reduced_shape(x.shape(), axes, true));
  const Moments whole = as_moments_of(
      x, axes, {kept_means(both, x.shape(), axes), scaled_variance(shrunk, ones({}, x.dtype()))});
  const Shape row = with_axis(both.shape(), 0, {1});
  return concatenate({reshape(whole.mean, row), reshape(whole.variance, row)}, 0);
}

enum class Moment : std::uint8_t { mean, variance };

/// The `wanted` moments, from one reading of `x`.
std::vector<Tensor> some_moments(std::string_view operation, const Tensor& x, const Axes& given,
                                 ReduceOptions options, std::initializer_list<Moment> wanted) {
  kMoments.takes.dtypes.check(operation, x.dtype());
  Axes axes = resolve_axes(operation, given, x.shape());
  std::ranges::sort(axes);
  const Shape shape = reduced_shape(x.shape(), axes, options.keepdims);
  if (x.shape().elements() == 0) {
    const Tensor undefined = full(shape, std::numeric_limits<double>::quiet_NaN(), x.dtype());
    return {wanted.size(), placed_like(x, undefined)};
  }
  return as_one_operation_of_many({operation, x, axes, options, wanted}, [&] {
    Tensor wide = cast(x, compute_dtype(x.dtype()));
    if (axes.empty()) {
      wide = reshape(wide, {1, x.shape().elements()});
      axes = {0};
    }
    const bool only_mean = std::ranges::count(wanted, Moment::variance) == 0;
    const Tensor both = !only_mean && is_split_along(wide, axes)
                            ? split_moments(wide, axes)
                            : bind(only_mean ? kMeans : kMoments, Reduction{nullptr, axes}, {wide});
    return map_to_vector(wanted, [&](Moment moment) {
      const auto row = static_cast<std::int64_t>(moment);
      return cast(reshape(slice(both, 0, row, row + 1), shape), x.dtype());
    });
  });
}

}  // namespace

constexpr Primitive detail::kShrunkMoments = moments_primitive("shrunk_moments", moments_jvp<true>);
constexpr Primitive detail::kMoments = moments_primitive("moments", moments_jvp<false>);
/// The same where nothing reads the variance. It is then linear, so its gradient reads no element.
constexpr Primitive detail::kMeans = moments_primitive("means", linear_jvp, means_transpose);

double detail::shrink_of(DType dtype) {
  return dtype == DType::f32 ? math::kShrink<float> : math::kShrink<double>;
}

Tensor detail::shrunk_moments(const Tensor& x, const Axes& axes) {
  return bind(kShrunkMoments, Reduction{nullptr, axes}, {detach(x)});
}

Dispersion detail::dispersion(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor both = bind(kShrunkMoments, Reduction{nullptr, axes}, {x});
  const Tensor kept = moment_row(both, 1);
  // Each factor halves its own cotangent, since their sum might overflow first.
  const Tensor square = deviation_of(kept) * deviation_of(kept);
  const Tensor variance = differentiated_as(scaled_variance(detach(kept), ones({}, x.dtype())),
                                            where(kept < 0, square, kept));
  return {moment_row(both, 0), variance, unit_of(kept),
          where(kept < 0, scaled_deviation(kept), sqrt(kept + epsilon))};
}

Tensor detail::scaled_variance(const Tensor& variance, const Tensor& factor) {
  const Tensor unit = where(variance < 0, factor / shrink_of(variance.dtype()), factor);
  return abs(variance) * unit * unit;
}

// About any fixed point, the mean square is the variance plus the square of the mean's distance.
Moments detail::as_moments_of(const Tensor& x, const Axes& axes, const Moments& known) {
  constexpr ReduceOptions kKeepAxes{.keepdims = true};
  const Tensor centre = differentiated_as(known.mean, mean(x, axes, kKeepAxes));
  // Negated, these have a cotangent of their own, so that of `x` rounds as it does in `moments`.
  const Tensor distances = known.mean - x;
  const Tensor drift = centre - known.mean;
  const std::int64_t count = x.shape().elements() / centre.shape().elements();
  const Tensor mean_square = sum(distances * distances, axes, kKeepAxes) / count;
  return {centre, differentiated_as(known.variance, mean_square - drift * drift)};
}

Tensor mean(const Tensor& x) { return mean(x, all_axes(x)); }
Tensor variance(const Tensor& x) { return variance(x, all_axes(x)); }

Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return some_moments("mean", x, axes, options, {Moment::mean})[0];
}

Tensor variance(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return some_moments("variance", x, axes, options, {Moment::variance})[0];
}

Moments moments(const Tensor& x, const Axes& axes, ReduceOptions options) {
  const auto both = some_moments("moments", x, axes, options, {Moment::mean, Moment::variance});
  return {both[0], both[1]};
}

}  // namespace topos
