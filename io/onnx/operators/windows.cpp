// Convolutions and pools.

#include <algorithm>

#include "core/ops/norms.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

constexpr int kChannelAxis = 1;
constexpr int kFirstSpatialAxis = 2;

enum class AutoPad : std::uint8_t { none, valid, same_upper, same_lower };

constexpr auto kAutoPads = std::to_array<Meaning<AutoPad>>({{"NOTSET", AutoPad::none},
                                                            {"VALID", AutoPad::valid},
                                                            {"SAME_UPPER", AutoPad::same_upper},
                                                            {"SAME_LOWER", AutoPad::same_lower}});

/// The attributes that all these operators have, with an item for each spatial axis.
struct Windows {
  Integers sizes;
  std::vector<Slide> slides;
  std::vector<Padding> padding;
  AutoPad auto_pad = AutoPad::none;

  int count() const { return static_cast<int>(sizes.size()); }
  /// From a window's first element to its last.
  std::int64_t span(int axis) const { return (sizes[axis] - 1) * slides[axis].dilation + 1; }
  bool same() const { return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower; }

  Padding divide(std::int64_t total) const {
    const std::int64_t before = auto_pad == AutoPad::same_upper ? total / 2 : total - total / 2;
    return {before, total - before};
  }
};

/// A list of `count` numbers, none below `least`, which is also their default.
Integers per_axis(Call& call, std::string_view name, std::size_t count, std::int64_t least) {
  Integers values = call.attribute<Integers>(name).value_or(Integers(count, least));
  check_count(name, values.size(), count);
  for (const std::int64_t value : values) bounded(name, value, least);
  return values;
}

Windows read_windows(Call& call, const Tensor& x, const Integers& sizes) {
  check_rank(x, kFirstSpatialAxis + 1);
  const std::size_t count = x.rank() - kFirstSpatialAxis;
  check_count("axes in the kernel", sizes.size(), count);
  const Integers strides = per_axis(call, "strides", count, 1);
  const Integers dilations = per_axis(call, "dilations", count, 1);
  const Integers pads = per_axis(call, "pads", 2 * count, 0);
  Windows windows{.auto_pad = call.choice("auto_pad", kAutoPads)};
  if (windows.auto_pad != AutoPad::none && std::ranges::max(pads) > 0) {
    fail("expected pads or auto_pad, found both");
  }
  for (std::size_t axis = 0; axis < count; ++axis) {
    windows.sizes.push_back(bounded("a kernel's length", sizes[axis], 1));
    windows.slides.push_back({strides[axis], dilations[axis]});
    windows.padding.push_back({pads[axis], pads[count + axis]});
  }
  return windows;
}

/// Windows that slide over `x`, with any automatic padding worked out.
Windows windows_over(Call& call, const Tensor& x, const Integers& sizes) {
  Windows windows = read_windows(call, x, sizes);
  if (!windows.same()) return windows;
  for (int axis = 0; axis < windows.count(); ++axis) {
    const std::int64_t length = x.shape()[kFirstSpatialAxis + axis];
    const std::int64_t stride = windows.slides[axis].stride;
    const std::int64_t last_start = (length - 1) / stride * stride;
    windows.padding[axis] =
        windows.divide(std::max<std::int64_t>(last_start + windows.span(axis) - length, 0));
  }
  return windows;
}

Integers kernel_of(Call& call, const Tensor& weights) {
  Integers sizes = lengths_between(weights, kFirstSpatialAxis, weights.rank());
  if (const auto stated = call.attribute<Integers>("kernel_shape"); stated && *stated != sizes) {
    fail("kernel_shape is [{}], but the weights are {}", fmt::join(*stated, ", "), weights.shape());
  }
  return sizes;
}

ConvOptions conv_options(Call& call, const Windows& windows) {
  return {windows.slides, windows.padding, bounded("a group", call.integer("group", 1), 1)};
}

Tensor with_bias(Call& call, const Tensor& y) {
  const std::optional<Tensor> bias = call.optional_input(2);
  if (!bias) return y;
  check_count("biases", bias->shape().elements(), y.shape()[kChannelAxis]);
  return y + along_axis(*bias, kChannelAxis, y.rank());
}

Tensor lower_conv(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  const Windows windows = windows_over(call, x, kernel_of(call, weights));
  return with_bias(call, conv(x, weights, conv_options(call, windows)));
}

Tensor lower_conv_transpose(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  Windows windows = read_windows(call, x, kernel_of(call, weights));
  const Integers extra = per_axis(call, "output_padding", windows.count(), 0);
  const std::optional<Integers> wanted = call.attribute<Integers>("output_shape");
  if (wanted) check_count("lengths in output_shape", wanted->size(), windows.count());

  for (int axis = 0; axis < windows.count(); ++axis) {
    Padding& padding = windows.padding[axis];
    if (wanted || windows.same()) {
      const std::int64_t stride = windows.slides[axis].stride;
      const std::int64_t upsampled = product_of({x.shape()[kFirstSpatialAxis + axis], stride});
      const std::int64_t whole = upsampled - stride + windows.span(axis) + extra[axis];
      const std::int64_t excess =
          whole - (wanted ? bounded("output_shape", (*wanted)[axis], 0) : upsampled);
      padding = excess < 0 ? Padding{0, excess} : windows.divide(excess);
    }
    padding.after -= extra[axis];
  }
  return with_bias(call, conv_transpose(x, weights, conv_options(call, windows)));
}

Windows pool_windows(Call& call) {
  return windows_over(call, call.input(0), call.required<Integers>("kernel_shape"));
}

/// With automatic padding, both modes of rounding are defined to give the same lengths.
PoolOptions pool_options(Call& call, const Windows& windows) {
  const bool ceil_mode = call.flag("ceil_mode");
  return {windows.slides, windows.padding, ceil_mode && windows.auto_pad == AutoPad::none};
}

/// The windows of `x` that gave a pool of the shape `pooled`, with a last axis for each spatial
/// one.
Tensor windows_of(const Tensor& x, const Windows& windows, const Shape& pooled,
                  const Operand& outside) {
  std::vector<Padding> padding(kFirstSpatialAxis);
  for (int axis = 0; axis < windows.count(); ++axis) {
    // ceil_mode adds at most one window.
    const auto [before, after] = windows.padding[axis];
    padding.push_back({before, after + windows.slides[axis].stride});
  }
  Tensor result = pad(x, padding, outside);
  for (int axis = 0; axis < windows.count(); ++axis) {
    const int spatial = kFirstSpatialAxis + axis;
    result = unfold(result, spatial, windows.sizes[axis], windows.slides[axis]);
    result = slice(result, spatial, 0, pooled[spatial]);
  }
  return result;
}

/// The row-major offset in `x` of the first element of each window that is its maximum.
Tensor offsets_of_maxima(const Tensor& x, const Tensor& maxima, const Windows& windows) {
  const std::int64_t nowhere = x.shape().elements();
  const Tensor offsets =
      windows_of(reshape(iota(nowhere), x.shape()), windows, maxima.shape(), nowhere);
  const Tensor values = windows_of(x, windows, maxima.shape(), 0);
  const Tensor best =
      reshape(maxima, joined({maxima.shape().lengths(), Integers(windows.count(), 1)}));
  const Tensor is_nan = ~(values <= highest_of(x.dtype()));
  return min(where((values == best) | is_nan, offsets, nowhere),
             axes_between(x.rank(), values.rank()));
}

/// Each element's offset if the spatial axes were stored in reverse order, as a vector.
Tensor column_major_offsets(const Shape& shape) {
  Axes order = axes_between(0, shape.rank());
  std::reverse(order.begin() + kFirstSpatialAxis, order.end());
  const Integers reversed = map_to_vector(order, [&](int axis) { return shape[axis]; });
  return reshape(transpose(reshape(iota(shape.elements()), reversed), order), {shape.elements()});
}

Results lower_max_pool(Call& call) {
  const Tensor x = call.input(0);
  const Windows windows = pool_windows(call);
  const bool column_major = call.flag("storage_order");
  const Tensor maxima = max_pool(x, windows.sizes, pool_options(call, windows));
  if (!call.wants_output(1)) return maxima;
  const Tensor offsets = offsets_of_maxima(x, maxima, windows);
  return {maxima, column_major ? take(column_major_offsets(x.shape()), offsets) : offsets};
}

/// True if a last window passes the end of `x`, which has no padding.
bool overhangs(const Tensor& x, const Windows& windows, const Shape& pooled) {
  return std::ranges::any_of(axes_between(0, windows.count()), [&](int axis) {
    const std::int64_t last_start =
        (pooled[kFirstSpatialAxis + axis] - 1) * windows.slides[axis].stride;
    return last_start + windows.span(axis) > x.shape()[kFirstSpatialAxis + axis];
  });
}

Tensor lower_average_pool(Call& call) {
  const Windows windows = pool_windows(call);
  PoolOptions options = pool_options(call, windows);
  options.count_padding = call.flag("count_include_pad");
  const Tensor pooled = avg_pool(call.input(0), windows.sizes, options);
  // ONNX's reference counts the overhang as padding; PyTorch and ONNX Runtime count only `pads`.
  // A node that asks for padding to be counted, and states none, may mean either.
  if (options.ceil_mode && options.count_padding && !call.attribute<Integers>("pads") &&
      overhangs(call.input(0), windows, pooled.shape())) {
    fail(
        "count_include_pad with a window that ceil_mode lets hang over is not supported without "
        "pads; give pads of 0 to count only the elements");
  }
  return pooled;
}

Tensor norm_over(Call& call, const Tensor& x, const Axes& axes, ReduceOptions options) {
  return detail::p_norm(x, bounded("p", call.integer("p", 2), 1), axes, options);
}

Tensor lp_pool_of(Call& call, const Tensor& x) {
  const Windows windows = pool_windows(call);
  const Shape pooled = max_pool(x, windows.sizes, pool_options(call, windows)).shape();
  const Tensor values = windows_of(x, windows, pooled, 0);
  return norm_over(call, values, axes_between(x.rank(), values.rank()), {});
}

Axes spatial_axes(const Tensor& x) {
  check_rank(x, kFirstSpatialAxis + 1);
  return axes_between(kFirstSpatialAxis, x.rank());
}

Tensor global_average(const Tensor& x) { return mean(x, spatial_axes(x), {.keepdims = true}); }

Tensor global_max(const Tensor& x) { return max(x, spatial_axes(x), {.keepdims = true}); }

Tensor global_lp_of(Call& call, const Tensor& x) {
  return norm_over(call, x, spatial_axes(x), {.keepdims = true});
}

AttributeRules window_rules(AttributeRules more) {
  more.insert(more.end(), {takes::word("auto_pad", kAutoPads), takes::integers("pads"),
                           takes::integers("strides")});
  return more;
}

}  // namespace

Operators window_operators() {
  const AttributeRule kernel = takes::integers("kernel_shape");
  const AttributeRule dilations = takes::integers("dilations");
  const AttributeRule ceil_mode = takes::flag("ceil_mode");
  const AttributeRule group = takes::integer("group");
  return {
      {"AveragePool", 1, lower_average_pool,
       window_rules({kernel.required(), ceil_mode.since(10), dilations.since(19),
                     takes::flag("count_include_pad").since(7)})},
      {"Conv", 1, lower_conv, window_rules({kernel, dilations, group})},
      {"ConvTranspose", 1, lower_conv_transpose,
       window_rules({kernel, dilations, group, takes::integers("output_padding"),
                     takes::integers("output_shape")})},
      {"GlobalAveragePool", 1, unary(global_average)},
      {"GlobalLpPool", 2, formula(global_lp_of), {takes::integer("p")}},
      {"GlobalMaxPool", 1, unary(global_max)},
      {"LpPool", 2, formula(lp_pool_of),
       window_rules(
           {kernel.required(), ceil_mode.since(18), dilations.since(18), takes::integer("p")})},
      {"MaxPool", 1, lower_max_pool,
       window_rules({kernel.required(), ceil_mode.since(10), dilations.since(10),
                     takes::flag("storage_order").since(8)})},
  };
}

}  // namespace topos::io::onnx
