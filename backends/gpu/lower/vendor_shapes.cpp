#include "backends/gpu/lower/vendor_shapes.hpp"

#include <limits>
#include <numeric>

#include "backends/gpu/lower/patches.hpp"

namespace topos::detail::gpu {
namespace {

/// The part of `access` that moves by `pitch` or more but by less than `limit`, in units of
/// `pitch`. It is a guess, which the caller must check.
Access::Axis level_of(const Access& access, std::int64_t pitch, std::int64_t limit) {
  for (const auto& [length, stride] : access.axes) {
    if (stride >= pitch && stride < limit) {
      return {stride * length > limit && limit % stride == 0 ? limit / stride : length,
              stride / pitch};
    }
    // Neighbours that merged with the level below.
    if (stride > 0 && stride < pitch && stride * length > pitch && pitch % stride == 0) {
      return {std::min(stride * length, limit) / pitch, 1};
    }
  }
  return {1, 1};
}

}  // namespace

std::optional<abi::MatrixLayout> matrix_layout(const Access& access, const Shape& shape) {
  const auto strides = strides_over(access, shape);
  if (!strides || (*strides)[0] < 0) return std::nullopt;
  for (const auto& [order, near, far] :
       {std::tuple{Order::row_major, 2, 1}, std::tuple{Order::column_major, 1, 2}}) {
    const std::int64_t leading = shape[far] == 1 ? shape[near] : (*strides)[far];
    if ((shape[near] == 1 || (*strides)[near] == 1) && leading >= shape[near] &&
        leading <= std::numeric_limits<std::int32_t>::max()) {
      return abi::MatrixLayout{order, leading, (*strides)[0]};
    }
  }
  return std::nullopt;
}

// Accesses keep no shapes, so this guesses a geometry from the strides, and then checks that it
// gives the same accesses. Any that does is the same product.
std::optional<abi::ConvolutionShape> as_convolution(const MatmulStep& step) {
  if (!step.left_patches || step.right_patches || step.batch != 1) return std::nullopt;
  std::vector<PaddedAxis> axes = step.left_patches->axes;
  if (axes.size() == 2) axes.insert(axes.begin() + 1, {0, 1, 0});
  const std::int64_t largest = std::max(
      {padded_elements(*step.left_patches), step.rows * step.columns, step.depth * step.columns});
  const auto is_even = [](const PaddedAxis& axis) { return axis.before == axis.after; };
  if (axes.size() != 3 || axes[0].before != 0 || !std::ranges::all_of(axes, is_even) ||
      largest > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }

  const auto& [rows, columns] = step.left_patches->padded;
  std::int64_t channels = std::gcd(std::gcd(axes[2].before, axes[2].length), axes[2].after);
  for (const Access* access : {&rows, &columns}) {
    for (const auto& [length, stride] : access->axes) {
      channels = std::gcd(channels, stride == 1 && access == &columns ? length : stride);
    }
  }
  if (columns.axes.empty() || columns.axes.back().stride != 1) channels = 1;

  const std::int64_t line = axes[2].padded();
  const std::int64_t image = axes[1].padded() * line;
  const auto axis_of = [&](const PaddedAxis& axis, std::int64_t unit, std::int64_t pitch) {
    const std::int64_t limit = axis.padded() / unit * pitch;
    const Access::Axis taps = level_of(step.left_patches->padded.columns, pitch, limit);
    const Access::Axis positions = level_of(step.left_patches->padded.rows, pitch, limit);
    const auto narrow = [](std::int64_t number) { return static_cast<std::int32_t>(number); };
    return abi::ConvolutionAxis{
        narrow(axis.length / unit), narrow(taps.length), narrow(axis.before / unit),
        narrow(positions.length == 1 ? axis.padded() / unit : positions.stride),
        narrow(taps.stride)};
  };
  const abi::ConvolutionAxis height = axis_of(axes[1], 1, line);
  const abi::ConvolutionAxis width = axis_of(axes[2], channels, channels);
  const auto spans = [](const abi::ConvolutionAxis& axis) {
    return (axis.taps - 1) * std::int64_t{axis.dilation} <
           axis.length + std::int64_t{2} * axis.padding;
  };
  const Access expected_rows = Access::of({{axes[0].length, image},
                                           {height.positions(), height.stride * line},
                                           {width.positions(), width.stride * channels}});
  const Access expected_columns = Access::of({{height.taps, height.dilation * line},
                                              {width.taps, width.dilation * channels},
                                              {channels, 1}});
  if (!spans(height) || !spans(width) || rows != expected_rows || columns != expected_columns) {
    return std::nullopt;
  }
  return abi::ConvolutionShape{static_cast<std::int32_t>(axes[0].length),
                               static_cast<std::int32_t>(channels),
                               static_cast<std::int32_t>(step.columns), height, width};
}

}  // namespace topos::detail::gpu
