#pragma once

// What convolutions and pools share.

#include "core/ops/support.hpp"

namespace topos::detail {

/// The positions that one window spans. Throws InputError unless its size, stride and dilation
/// are all at least 1.
std::int64_t window_span(std::string_view operation, std::int64_t size, Slide slide);

/// How windows cover the spatial axes of an image.
struct Geometry {
  /// Fills in the defaults. Throws InputError unless each list has one item for each spatial axis.
  Geometry(std::string_view operation_name, const Shape& image, const Shape& window_shape,
           std::vector<Slide> given_slides, std::vector<Padding> given_padding);

  int rank() const { return window.rank(); }
  std::int64_t span(int axis) const { return window_span(operation, window[axis], slides[axis]); }

  // The image's spatial axes start at `first_axis`.

  /// The image with its padding, as `fill`.
  Tensor padded(const Tensor& image, int first_axis, const Operand& fill) const;
  /// A padded image whose spatial axes count windows, with the taps as new last axes.
  Tensor windows(const Tensor& image, int first_axis) const;

  std::string_view operation;
  Shape window;
  std::vector<Slide> slides;
  std::vector<Padding> padding;
};

}  // namespace topos::detail
