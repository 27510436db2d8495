#pragma once

// Sliding windows, and the convolutions and pools that are built on them. Images are
// [batch, channels, spatial axes...], with one spatial axis or more.

#include <cstdint>
#include <vector>

#include "topos/api.hpp"
#include "topos/indexing.hpp"

namespace topos {

/// A view in which `axis` counts the windows of `size` that fit, and a new last axis runs over
/// each.
TOPOS_API Tensor unfold(const Tensor& x, int axis, std::int64_t size, Slide slide = {});

/// The transpose of `unfold`: each of the `length` positions of `axis` adds, from +0 and window by
/// window, the elements that `unfold` would have read from it. `axis` is one of the result's.
/// Windows that lie end to end are only rearranged.
TOPOS_API Tensor fold(const Tensor& windows, int axis, std::int64_t length, Slide slide = {});

// In these options, a list has one item for each spatial axis, or none for the default.

struct ConvOptions {
  std::vector<Slide> slides;
  std::vector<Padding> padding;
  std::int64_t groups = 1;
};

/// Cross-correlation with `weights` of [outputs, channels / groups, taps...]. Each sum runs over
/// the taps in row-major order, with the channels innermost.
TOPOS_API Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options = {});

/// The transpose of `conv` in its image, with `weights` of [channels, outputs / groups, taps...].
/// Padding is cropped from the result; negative padding extends it with zeros.
TOPOS_API Tensor conv_transpose(const Tensor& x, const Tensor& weights,
                                const ConvOptions& options = {});

struct PoolOptions {
  /// By default the stride is the window's length.
  std::vector<Slide> slides;
  std::vector<Padding> padding;
  /// Keeps a last window that runs over the end, provided that it starts before the padding there.
  bool ceil_mode = false;
  /// For `avg_pool`: whether padding counts among the elements that a sum is divided by.
  bool count_padding = true;
};

/// NaN propagates, and padding never wins.
TOPOS_API Tensor max_pool(const Tensor& x, const Shape& window, const PoolOptions& options = {});
/// The mean of each window, in floating point.
TOPOS_API Tensor avg_pool(const Tensor& x, const Shape& window, const PoolOptions& options = {});

}  // namespace topos
