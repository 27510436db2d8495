// A pool is a reduction over a view of the padded image. The planner chooses its layout.

#include <algorithm>
#include <bit>
#include <limits>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/unfold.hpp"

namespace topos {

using namespace detail;

namespace {

constexpr int kFirstSpatialAxis = 2;

class Pooling {
 public:
  Pooling(std::string_view operation, const Tensor& x, const Shape& window,
          const PoolOptions& options)
      : given_(operation, x.shape(), window, options.slides, options.padding), extended_(given_) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      if (options.slides.empty()) extended_.slides[axis].stride = window[axis];
      Padding& padding = extended_.padding[axis];
      const std::int64_t span = extended_.span(axis);
      if (std::min(padding.before, padding.after) < 0 ||
          std::max(padding.before, padding.after) >= span) {
        fail("{}: the padding is ({}, {}); expected 0 up to the {} positions that a window spans",
             operation, padding.before, padding.after, span);
      }
      if (!options.ceil_mode) continue;
      const std::int64_t stride = extended_.slides[axis].stride;
      const std::int64_t before_end = padding.before + x.shape()[kFirstSpatialAxis + axis];
      const std::int64_t room = std::max<std::int64_t>(before_end + padding.after - span, 0);
      const std::int64_t last_start = (room + stride - 1) / stride * stride;
      if (last_start < before_end) padding.after = last_start + span - before_end;
    }
  }

  /// The image padded with `fill`. Its spatial axes count windows, and the taps are new last axes.
  Tensor windows(const Tensor& image, const Operand& fill) const {
    return extended_.windows(extended_.padded(image, kFirstSpatialAxis, fill), kFirstSpatialAxis);
  }

  Axes tap_axes() const {
    const int first = kFirstSpatialAxis + given_.rank();
    return tabulate(given_.rank(), [&](int axis) { return first + axis; });
  }

  /// How many elements each window of an image of `shape` has. What `ceil_mode` adds never counts.
  Tensor counts(const Shape& shape, DType dtype, bool count_padding) const {
    const Tensor inside = ones(with_axis(with_axis(shape, 0, {1}), 1, {1}), dtype);
    Geometry beyond = extended_;
    for (int axis = 0; axis < beyond.rank(); ++axis) {
      beyond.padding[axis] = {0, extended_.padding[axis].after - given_.padding[axis].after};
    }
    const Tensor counted = given_.padded(inside, kFirstSpatialAxis, count_padding);
    const Tensor padded = beyond.padded(counted, kFirstSpatialAxis, 0);
    return sum(extended_.windows(padded, kFirstSpatialAxis), tap_axes());
  }

  /// Where the windows lie in an image of `shape`, if any of them reads padding.
  std::vector<Taps> taps(const Shape& shape) const {
    std::vector<Taps> all;
    bool is_padded = false;
    for (int axis = 0; axis < extended_.rank(); ++axis) {
      const auto [before, after] = extended_.padding[axis];
      all.push_back({extended_.slides[axis], before, shape[axis + 2]});
      is_padded |= before + after > 0;
    }
    return is_padded ? all : std::vector<Taps>();
  }

  /// False if the taps of a window might all fall on padding.
  bool always_sees(const Shape& image) const {
    return image.elements() > 0 &&
           std::ranges::all_of(extended_.slides, [](Slide slide) { return slide.dilation == 1; });
  }

 private:
  Geometry given_;
  Geometry extended_;
};

/// What `x` is the relu of, if the open trace has just recorded that.
std::optional<Tensor> operand_of_relu(const Tensor& x) {
  const Trace& trace = *Trace::current();
  const Equation* last = trace.last_equation_giving(x);
  if (last == nullptr || last->primitive != &kMaximum ||
      !std::holds_alternative<Ties>(last->attributes)) {
    return std::nullopt;
  }
  return trace.variable(last->operands[0]);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Shape& window, const PoolOptions& options) {
  kNumbers.check("max_pool", x.dtype());
  const Pooling pooling("max_pool", x, window, options);
  return as_one_operation(
      {"max_pool", x, window, options.slides, options.padding, options.ceil_mode}, [&] {
        // A relu keeps the order of values, so it can wait for the pool, with the same values and
        // derivatives. It then sees fewer elements, and a backward pass needs none of the others.
        if (const auto before = operand_of_relu(x); before && pooling.always_sees(x.shape()))
          return relu(max_pool(*before, window, options));
        // The cast saturates to the lowest value of an integer dtype.
        const Tensor lowest = cast(scalar(-std::numeric_limits<float>::infinity()), x.dtype());
        return first_maximum(pooling.windows(x, lowest), pooling.tap_axes(),
                             pooling.taps(x.shape()));
      });
}

Tensor avg_pool(const Tensor& x, const Shape& window, const PoolOptions& options) {
  kFloats.check("avg_pool", x.dtype());
  const Pooling pooling("avg_pool", x, window, options);
  return as_one_operation(
      {"avg_pool", x, window, options.slides, options.padding, options.ceil_mode,
       options.count_padding},
      [&] {
        const Tensor image = cast(x, compute_dtype(x.dtype()));
        const Tensor counts = pooling.counts(image.shape(), image.dtype(), options.count_padding);
        const Tensor plain = sum(pooling.windows(image, 0), pooling.tap_axes()) / counts;
        if (x.dtype() == DType::f16) return cast(plain, x.dtype());
        // In this unit no window's sum can overflow.
        const auto unit = static_cast<double>(std::bit_ceil<std::uint64_t>(window.elements()));
        const Tensor total = sum(pooling.windows(image * (1 / unit), 0), pooling.tap_axes());
        return cast(differentiated_as(total / (counts / unit), plain), x.dtype());
      });
}

}  // namespace topos
