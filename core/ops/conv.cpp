// A convolution is a matrix product whose left factor is a view of the padded image, so the patch
// matrix never exists.

#include "core/ops/differentiated_as.hpp"
#include "core/ops/unfold.hpp"
#include "core/tensor/order.hpp"

namespace topos {

using namespace detail;

namespace {

Tensor channels_last(const Tensor& image) { return move_axis(image, 1, image.rank() - 1); }
Tensor channels_first(const Tensor& image) { return move_axis(image, image.rank() - 1, 1); }

/// The image as [batch, positions..., taps..., channels].
Tensor image_patches(const Geometry& geometry, const Tensor& image) {
  const Tensor windows = geometry.windows(geometry.padded(channels_last(image), 1, 0), 1);
  return move_axis(windows, geometry.rank() + 1, windows.rank() - 1);
}

Geometry conv_geometry(std::string_view operation, const Tensor& x, const Tensor& weights,
                       const ConvOptions& options) {
  kNumbers.check(operation, x.dtype());
  check_same_dtype(operation, x.dtype(), weights.dtype());
  if (weights.rank() < 3)
    fail("{}: the weights have the shape {}; expected three axes or more", operation,
         weights.shape());
  if (options.groups < 1 || weights.shape()[0] % options.groups != 0) {
    fail("{}: the first axis of the weights {} does not divide into {} groups", operation,
         weights.shape(), options.groups);
  }
  return {operation, x.shape(), std::vector(weights.shape().begin() + 2, weights.shape().end()),
          options.slides, options.padding};
}

/// With one channel in and out of each group, a sum is one short chain for each element. Written
/// out, it is elementwise work along the channels, with the bits that the matrix product has.
Tensor depthwise(const Tensor& patches, const Tensor& weights, const Shape& result) {
  const int taps_axis = result.rank() - 1;
  const std::int64_t taps = weights.shape().elements() / result[-1];
  const Tensor by_tap = reshape(patches, with_axis(result, taps_axis, {taps, result[-1]}));
  const Tensor weights_by_tap = transpose(reshape(weights, {result[-1], taps}));
  Tensor total = zeros(result, patches.dtype());
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    total = fma(reshape(slice(by_tap, taps_axis, tap, tap + 1), result),
                slice(weights_by_tap, 0, tap, tap + 1), total);
  }
  // Taken tap by tap, a gradient would store the patches.
  return differentiated_as(total, sum(by_tap * weights_by_tap, {taps_axis}));
}

/// Crops `padding` from the two ends of `axis`; a negative amount adds zeros.
Tensor cropped(const Tensor& x, int axis, Padding padding) {
  const std::int64_t length = x.shape()[axis];
  if (std::max(std::abs(padding.before), std::abs(padding.after)) > kLongestAxis ||
      padding.before + padding.after > length) {
    fail("conv_transpose: the padding ({}, {}) does not fit a result of {}", padding.before,
         padding.after, length);
  }
  const Padding added{std::max<std::int64_t>(-padding.before, 0),
                      std::max<std::int64_t>(-padding.after, 0)};
  const std::int64_t start = padding.before + added.before;
  return slice(pad_axis(x, axis, added), axis, start,
               start + length - padding.before - padding.after);
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options) {
  const Geometry geometry = conv_geometry("conv", x, weights, options);
  const std::int64_t groups = options.groups;
  const std::int64_t outputs = weights.shape()[0] / groups;
  const std::int64_t channels = weights.shape()[1];
  if (x.shape()[1] % groups != 0 || x.shape()[1] / groups != channels) {
    fail("conv: the image {} has {} channels, but the weights {} take {} in each of {} groups",
         x.shape(), x.shape()[1], weights.shape(), channels, groups);
  }
  return as_one_operation({"conv", x, weights, options.slides, options.padding, groups}, [&] {
    const DType dtype = accumulator_dtype(x.dtype());
    const Tensor patches = cast(image_patches(geometry, x), dtype);
    const Tensor wide_weights = cast(weights, dtype);
    std::vector<std::int64_t> lengths(patches.shape().begin(),
                                      patches.shape().begin() + 1 + geometry.rank());
    const std::int64_t positions = Shape(lengths).elements();
    const std::int64_t taps = geometry.window.elements();
    lengths.push_back(groups * outputs);

    Tensor result;
    if (channels == 1 && outputs == 1 && taps <= kDotChunk) {
      result = depthwise(patches, wide_weights, lengths);
    } else {
      const Tensor left =
          transpose(reshape(patches, {positions, taps, groups, channels}), {2, 0, 1, 3});
      const Tensor right =
          transpose(reshape(wide_weights, {groups, outputs, channels, taps}), {0, 3, 2, 1});
      const Tensor product = matmul(reshape(left, {groups, positions, taps * channels}),
                                    reshape(right, {groups, taps * channels, outputs}));
      result = reshape(transpose(product, {1, 0, 2}), lengths);
    }
    return channels_first(cast(result, x.dtype()));
  });
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options) {
  const Geometry geometry = conv_geometry("conv_transpose", x, weights, options);
  if (x.shape()[1] != weights.shape()[0]) {
    fail("conv_transpose: the image {} has {} channels, but the weights {} take {}", x.shape(),
         x.shape()[1], weights.shape(), weights.shape()[0]);
  }
  const std::int64_t groups = options.groups;
  const std::int64_t channels = weights.shape()[0] / groups;
  const std::int64_t outputs = weights.shape()[1];
  const std::int64_t taps = geometry.window.elements();
  return as_one_operation(
      {"conv_transpose", x, weights, options.slides, options.padding, groups}, [&] {
        const DType dtype = accumulator_dtype(x.dtype());
        const Tensor image = cast(channels_last(x), dtype);
        const std::int64_t positions = with_axis(x.shape(), 1, {}).elements();
        const Tensor by_tap = transpose(
            reshape(cast(weights, dtype), {groups, channels, outputs, taps}), {0, 1, 3, 2});
        const Tensor left = transpose(reshape(image, {positions, groups, channels}), {1, 0, 2});
        const Tensor right = reshape(by_tap, {groups, channels, taps * outputs});
        // A sum of one term is elementwise work, which the folds compute as they read it.
        const Tensor product =
            channels == 1 && outputs == 1 ? fma(left, right, 0) : matmul(left, right);
        // [batch, positions..., outputs, taps...], whose last axis each fold takes.
        const Shape by_output = with_axis(image.shape(), x.rank() - 1, {groups * outputs, taps});
        Tensor result =
            reshape(transpose(reshape(product, {groups, positions, taps, outputs}), {1, 0, 3, 2}),
                    with_axis(by_output, x.rank(), geometry.window));
        for (int axis = geometry.rank(); axis > 0; --axis) {
          const Slide slide = geometry.slides[axis - 1];
          const std::int64_t reach =
              Shape{std::max<std::int64_t>(image.shape()[axis] - 1, 0), slide.stride}.elements();
          result = fold(result, axis, reach + geometry.span(axis - 1), slide);
        }
        for (int axis = 1; axis <= geometry.rank(); ++axis)
          result = cropped(result, axis, geometry.padding[axis - 1]);
        return channels_first(cast(result, x.dtype()));
      });
}

}  // namespace topos
