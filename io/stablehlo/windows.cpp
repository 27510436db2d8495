// Convolutions and pools. A matcher gives the strides at which a matrix reads a padded image. Those
// are sorted here onto the image's axes, so any product of windows is a convolution, whichever of
// them it sums over: a weight's gradient is one too.

#include <algorithm>
#include <tuple>

#include "core/plan/heavy.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/lists.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/names.hpp"
#include "io/stablehlo/scope.hpp"

namespace topos::io::stablehlo {

using namespace detail;

namespace {

/// A digit of a matrix's index: it takes `length` positions of one axis of the image, `step` apart.
struct Digit {
  int axis;
  std::int64_t length, step;
};

/// Slowest first. No two have one axis.
using Digits = std::vector<Digit>;

const Digit* digit_on(const Digits& digits, int axis) {
  const auto found = std::ranges::find(digits, axis, &Digit::axis);
  return found == digits.end() ? nullptr : &*found;
}

std::optional<Digits> digits_of(const Access& access, const Shape& shape) {
  const Numbers units = Strides::row_major(shape).strides;
  Digits digits;
  for (auto run = access.axes.rbegin(); run != access.axes.rend(); ++run) {
    // An access merges neighbouring axes, which are parted again here.
    for (auto [length, stride] = *run; length > 1;) {
      const auto unit = std::ranges::find_if(units, [at = stride](auto u) { return u <= at; });
      if (unit == units.end() || stride % *unit != 0) return std::nullopt;
      const auto axis = static_cast<int>(unit - units.begin());
      const std::int64_t step = stride / *unit;
      const bool fits = (length - 1) * step < shape[axis];
      const std::int64_t count = fits ? length : shape[axis] / step;
      if (count < 2 || length % count != 0 || digit_on(digits, axis) != nullptr)
        return std::nullopt;
      digits.insert(digits.begin(), {axis, count, step});
      length /= count;
      stride *= count;
    }
  }
  return digits;
}

/// An image, and how a stack of matrices reads it.
class Windows {
 public:
  Windows(const Scope& scope, ValueId operand, const Unfolded& unfolded)
      : scope_(scope), unfolded_(unfolded), image_(scope[unfolded.image]) {
    padding_.resize(image_.shape.rank());
    if (!unfolded.fill) return;
    const Equation* by = scope.graph.producer(operand);
    while (by->family() != Family::pad) by = scope.graph.producer(by->operands[0]);
    padding_ = std::get<Borders>(by->attributes).padding;
  }

  /// False unless each element lies at a position plus a tap on every axis.
  bool resolve(const Access& groups, const Access& positions, const Access& taps) {
    if (!digits_of(groups, padded_shape()) || !part_groups(*digits_of(groups, padded_shape())))
      return false;
    const Shape shape = padded_shape();
    const std::array found{digits_of(groups, shape), digits_of(positions, shape),
                           digits_of(taps, shape)};
    if (!found[0] || !found[1] || !found[2]) return false;
    groups_ = *found[0];
    positions_ = *found[1];
    taps_ = *found[2];

    const Numbers starts = coordinates_of(shape, groups.offset + positions.offset + taps.offset);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      WindowAxis& along = axes_.emplace_back();
      const Digit* position = digit_on(groups_, axis);
      if (position == nullptr) position = digit_on(positions_, axis);
      if (position != nullptr)
        std::tie(along.positions, along.slide.stride) = std::pair(position->length, position->step);
      if (const Digit* tap = digit_on(taps_, axis))
        std::tie(along.taps, along.slide.dilation) = std::pair(tap->length, tap->step);
      const std::int64_t unread = shape[axis] - starts[axis] - 1 -
                                  (along.positions - 1) * along.slide.stride -
                                  (along.taps - 1) * along.slide.dilation;
      if (unread < 0) return false;
      const auto [before, after] = padding_[axis];
      along.padding = {before - starts[axis], unread < along.slide.stride ? after : after - unread};
    }
    return std::ranges::all_of(groups_, [&](const Digit& group) {
      return is_whole(group) && digit_on(positions_, group.axis) == nullptr;
    });
  }

  /// The image in the dtype that is read. The padding that `axes` then have is never negative, and
  /// is of `neutral`: any other has been applied.
  Value image(double neutral) {
    const bool is_cropped = std::ranges::any_of(axes_, [](const WindowAxis& axis) {
      return std::min(axis.padding.before, axis.padding.after) < 0;
    });
    const bool keeps_fill = neutral == 0 || unfolded_.casts.empty();
    Value x = image_;
    if (is_cropped ||
        (unfolded_.fill && !(keeps_fill && scope_.number(*unfolded_.fill) == neutral))) {
      const std::vector<Padding> padding = map_to_vector(axes_, &WindowAxis::padding);
      for (WindowAxis& axis : axes_) axis.padding = {};
      x = padded(x, unfolded_.fill ? scope_[*unfolded_.fill] : filled(scope_.module, {x.dtype}, 0),
                 padding);
    }
    for (const DType dtype : unfolded_.casts) x = converted(x, dtype);
    return x;
  }

  /// Whether the digit alone reads all of its axis, and that has no padding.
  bool is_whole(const Digit& digit) const {
    const auto [before, after] = padding_[digit.axis];
    return before + after == 0 && digit.length == image_.shape[digit.axis];
  }

  const std::vector<WindowAxis>& axes() const { return axes_; }
  const Digits& groups() const { return groups_; }
  const Digits& positions() const { return positions_; }
  const Digits& taps() const { return taps_; }

 private:
  Shape padded_shape() const {
    Numbers lengths = image_.shape.lengths();
    for (std::size_t i = 0; i < lengths.size(); ++i)
      lengths[i] += padding_[i].before + padding_[i].after;
    return lengths;
  }

  /// Gives the groups of an axis an axis of their own.
  bool part_groups(Digits groups) {
    std::ranges::sort(groups, std::greater(), &Digit::axis);
    for (const Digit& group : groups) {
      if (!is_whole({group.axis, group.length * group.step})) return false;
      image_ = reshaped(image_, with_axis(image_.shape, group.axis, {group.length, group.step}));
      padding_.insert(padding_.begin() + group.axis, Padding{});
    }
    return true;
  }

  const Scope& scope_;
  const Unfolded& unfolded_;
  Value image_;
  std::vector<Padding> padding_;
  Digits groups_, positions_, taps_;
  std::vector<WindowAxis> axes_;
};

Shape shape_of(const Digits& digits) { return map_to_vector(digits, &Digit::length); }

/// `x`, whose elements are in the order of the digits `from`, in that of the same digits `to`.
Value rearranged(const Value& x, const Digits& from, const Digits& to, const Shape& shape) {
  Axes order;
  for (const Digit& digit : to)
    order.push_back(static_cast<int>(digit_on(from, digit.axis) - from.data()));
  return reshaped(
      std::ranges::is_sorted(order) ? x : transposed(reshaped(x, shape_of(from)), order), shape);
}

/// `image` is [batch, axes..., channels], and `kernel` [taps..., channels / groups, outputs].
/// `spacing` moves the image's positions apart.
Value convolution(const Value& image, const Value& kernel, const std::vector<WindowAxis>& axes,
                  const Numbers& spacing) {
  Numbers lengths{image.shape[0]};
  Numbers numbers, strides, dilations;
  std::vector<Padding> padding;
  for (const WindowAxis& axis : axes) {
    numbers.push_back(std::ssize(numbers));
    lengths.push_back(axis.positions);
    strides.push_back(axis.slide.stride);
    dilations.push_back(axis.slide.dilation);
    padding.push_back(axis.padding);
  }
  lengths.push_back(kernel.shape[-1]);
  return emit(
      "convolution", {image, kernel}, {image.dtype, lengths},
      fmt::format("dimension_numbers = #stablehlo.conv<[b, {0}, f]x[{0}, i, o]->[b, {0}, f]>, "
                  "window_strides = {1}, {2}, lhs_dilation = {3}, rhs_dilation = {4}, "
                  "feature_group_count = {5} : i64, batch_group_count = 1 : i64, {6}",
                  fmt::join(numbers, ", "), array_of(strides), padding_of(padding),
                  array_of(spacing), array_of(dilations), image.shape[-1] / kernel.shape[-2],
                  kFullPrecision));
}

/// The windows, as [groups, positions, taps], times `weights` of [groups, taps, outputs].
Value convolved(Windows& windows, const Value& weights) {
  const Value image = windows.image(0);
  Digits batch = windows.positions();
  std::erase_if(batch, [&](const Digit& digit) { return !windows.is_whole(digit); });
  Digits channels = windows.taps();
  std::erase_if(channels, [&](const Digit& digit) { return !windows.is_whole(digit); });
  const Digits plain = chain<Digit>(batch, windows.groups(), channels);

  Digits every, spatial, positions, taps;
  std::vector<WindowAxis> axes;
  Numbers image_lengths{shape_of(batch).elements()};
  Numbers kernel_lengths;
  for (int axis = 0; axis < image.shape.rank(); ++axis) {
    every.push_back({axis, image.shape[axis]});
    if (digit_on(plain, axis) != nullptr) continue;
    spatial.push_back(every.back());
    const WindowAxis& along = windows.axes()[axis];
    if (along.positions > 1) positions.push_back({axis, along.positions});
    if (along.taps > 1) taps.push_back({axis, along.taps});
    if (image.shape[axis] == 1 && along.padding.before + along.padding.after == 0) continue;
    axes.push_back(along);
    image_lengths.push_back(image.shape[axis]);
    kernel_lengths.push_back(along.taps);
  }
  if (axes.empty()) {
    axes.emplace_back();
    image_lengths.push_back(1);
    kernel_lengths.push_back(1);
  }
  // These two digits are on no axis of the image.
  const Digits group{{-1, weights.shape[0]}};
  const Digits output{{-2, weights.shape[2]}};
  image_lengths.push_back(weights.shape[0] * shape_of(channels).elements());
  kernel_lengths.insert(kernel_lengths.end(),
                        {shape_of(channels).elements(), weights.shape[0] * weights.shape[2]});
  const Value result =
      convolution(rearranged(image, every, chain<Digit>(batch, spatial, windows.groups(), channels),
                             image_lengths),
                  rearranged(weights, chain<Digit>(group, windows.taps(), output),
                             chain<Digit>(taps, channels, group, output), kernel_lengths),
                  axes, Numbers(axes.size(), 1));
  return rearranged(result, chain<Digit>(batch, positions, group, output),
                    chain<Digit>(group, windows.positions(), output),
                    {weights.shape[0], shape_of(windows.positions()).elements(), weights.shape[2]});
}

}  // namespace

std::optional<Value> fused(const Scope& scope, const Candidate& candidate,
                           const WindowProduct& product) {
  const Equation& equation = scope.graph.equation(candidate.equations.back());
  const bool is_left = product.left.has_value();
  const Unfolded& unfolded = is_left ? *product.left : *product.right;
  const SplitAccess& access = unfolded.patches.padded;
  const Shape& left = scope.graph.form(equation.operands[0]).shape;
  const auto rows = split_at(access.rows, left[is_left ? 1 : 2]);
  Windows windows(scope, equation.operands[is_left ? 0 : 1], unfolded);
  if (!rows || !windows.resolve(rows->rows, is_left ? rows->columns : access.columns,
                                is_left ? access.columns : rows->columns)) {
    return std::nullopt;
  }
  if (is_left) return convolved(windows, scope[equation.operands[1]]);
  const Axes swap{0, 2, 1};
  return transposed(convolved(windows, transposed(scope[equation.operands[0]], swap)), swap);
}

std::optional<Value> fused(const Scope& scope, const Candidate& candidate,
                           const ReduceWindow& reduction) {
  const Equation& equation = scope.graph.equation(candidate.equations.back());
  const SplitAccess& access = reduction.windows.patches.padded;
  Windows windows(scope, equation.operands[0], reduction.windows);
  if (!windows.resolve({}, access.rows, access.columns)) return std::nullopt;
  const Primitive& combine = *reduction.combine;
  const Form& form = scope.graph.form(candidate.root);
  const Value image = windows.image(number_in(identity_of(combine, form.dtype)));
  Digits by_axis = windows.positions();
  std::ranges::sort(by_axis, {}, &Digit::axis);
  return rearranged(reduced_windows(image, windows.axes(), combine), by_axis, windows.positions(),
                    form.shape);
}

/// A convolution with the taps reversed, over an image whose positions are spaced apart.
std::optional<Value> fused(const Scope& scope, const Candidate& candidate, const WindowFold& fold) {
  if (fold.product == nullptr) return std::nullopt;
  const FoldStep step = fold_step(scope.graph, fold.folds);
  const Value& left = scope[fold.product->operands[0]];
  const Value& right = scope[fold.product->operands[1]];
  const std::int64_t groups = left.shape[0];
  const std::int64_t depth = left.shape[2];

  Numbers image_lengths{step.outer};
  Numbers kernel_lengths, spacing;
  Axes flipped;
  std::vector<WindowAxis> axes;
  for (const auto& [length, windows, taps, slide] : step.axes) {
    flipped.push_back(static_cast<int>(axes.size()));
    axes.push_back({length,
                    taps,
                    {1, slide.dilation},
                    {(taps - 1) * slide.dilation, length - 1 - (windows - 1) * slide.stride}});
    image_lengths.push_back(windows);
    kernel_lengths.push_back(taps);
    spacing.push_back(slide.stride);
  }
  const std::int64_t taps = Shape(kernel_lengths).elements();
  image_lengths.push_back(groups * depth);
  kernel_lengths.insert(kernel_lengths.end(), {depth, step.inner});
  const Value kernel =
      transposed(reshaped(right, {groups, depth, taps, step.inner / groups}), {2, 1, 0, 3});
  return reshaped(convolution(reshaped(transposed(left, {1, 0, 2}), image_lengths),
                              reversed(reshaped(kernel, kernel_lengths), flipped), axes, spacing),
                  scope.graph.form(candidate.root).shape);
}

}  // namespace topos::io::stablehlo
