#include "io/stablehlo/ops.hpp"

#include <algorithm>
#include <limits>

#include "core/ops/primitives.hpp"
#include "core/ops/to_tensor.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::stablehlo {
namespace {

std::string axes_text(const Axes& axes) { return array_of({axes.begin(), axes.end()}); }

/// The axes of a gather's result, or of a scatter's updates, that are not those of the indices.
Axes slice_axes(const Value& x, const Value& indices, int axis) {
  Axes axes;
  for (int other = 0; other < x.shape.rank(); ++other) {
    if (other != axis) axes.push_back(other < axis ? other : other + indices.shape.rank() - 1);
  }
  return axes;
}

/// The region that combines two elements of `x`.
Block combining(const detail::Primitive& combine, const Value& x) {
  const Type element{x.dtype, {}};
  return x.module->block({element, element}, [&](const Values& pair) {
    return Values{elementwise(combine, pair, element)};
  });
}

}  // namespace

std::string array_of(const Numbers& numbers) {
  return numbers.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(numbers, ", "));
}

std::string padding_of(const std::vector<Padding>& padding) {
  const auto pairs = detail::map_to_vector(
      padding, [](Padding each) { return fmt::format("[{}, {}]", each.before, each.after); });
  return fmt::format("padding = dense<[{}]> : tensor<{}x2xi64>", fmt::join(pairs, ", "),
                     pairs.size());
}

Value emit(std::string name, const Values& operands, const Type& result, std::string attributes,
           std::vector<Block> regions) {
  return operands[0].module->add(
      {std::move(name), operands, std::move(attributes), std::move(regions)}, {result})[0];
}

Value emit(std::string name, const Values& operands) {
  return emit(std::move(name), operands, operands.back());
}

Value filled(Module& module, const Type& type, const Operand& number) {
  return broadcasted(module.constant(detail::to_tensor("stablehlo", number, type.dtype)),
                     type.shape, {});
}

Value compared(const Value& a, std::string_view direction, const Value& b) {
  return emit("compare", {a, b}, {DType::boolean, a.shape},
              fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction));
}

Value converted(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::boolean) return compared(x, "NE", filled(x, 0));
  return emit("convert", {x}, {dtype, x.shape});
}

Value reshaped(const Value& x, const Shape& shape) {
  return x.shape == shape ? x : emit("reshape", {x}, {x.dtype, shape});
}

Value transposed(const Value& x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  const Numbers lengths = detail::map_to_vector(order, [&](int axis) { return x.shape[axis]; });
  return emit("transpose", {x}, {x.dtype, lengths}, "permutation = " + axes_text(order));
}

Value broadcasted(const Value& x, const Shape& shape, const Axes& axes) {
  if (x.shape == shape) return x;
  return emit("broadcast_in_dim", {x}, {x.dtype, shape},
              "broadcast_dimensions = " + axes_text(axes));
}

Value reversed(const Value& x, const Axes& axes) {
  return emit("reverse", {x}, x, "dimensions = " + axes_text(axes));
}

Value sliced(const Value& x, const detail::Range& range) {
  const auto [axis, start, length, step] = range;
  if (length == x.shape[axis]) return x;
  Numbers starts(x.shape.rank(), 0);
  Numbers limits = x.shape.lengths();
  Numbers steps(x.shape.rank(), 1);
  starts[axis] = start;
  limits[axis] = start + (length - 1) * step + 1;
  steps[axis] = step;
  return emit("slice", {x}, {x.dtype, detail::with_axis(x.shape, axis, {length})},
              fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_of(starts),
                          array_of(limits), array_of(steps)));
}

Value padded(const Value& x, const Value& fill, const std::vector<Padding>& padding) {
  Numbers low, high, lengths;
  for (const auto [before, after] : padding) {
    lengths.push_back(before + x.shape.lengths()[low.size()] + after);
    low.push_back(before);
    high.push_back(after);
  }
  return emit("pad", {x, fill}, {x.dtype, lengths},
              fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                          array_of(low), array_of(high), array_of(Numbers(low.size()))));
}

Value coordinates(Module& module, const Shape& shape, int axis) {
  return module.add({"iota", {}, fmt::format("iota_dimension = {} : i64", axis)},
                    {{DType::i64, shape}})[0];
}

Tensor identity_of(const detail::Primitive& combine, DType dtype) {
  using namespace detail;
  const bool is_maximum = &combine == &kMaximum;
  if (&combine == &kAdd || &combine == &kMultiply || dtype == DType::boolean)
    return to_tensor("stablehlo", &combine == &kAdd || is_maximum ? 0 : 1, dtype);
  // The cast saturates to the extremes of an integer dtype.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return cast_on_host(scalar(is_maximum ? -kInfinity : kInfinity), dtype);
}

Value reduced(const Value& x, const Axes& axes, const detail::Primitive& combine) {
  return emit("reduce", {x, x.module->constant(identity_of(combine, x.dtype))},
              {x.dtype, detail::reduced_shape(x.shape, axes, false)},
              "dimensions = " + axes_text(axes), {combining(combine, x)});
}

Value reduced_windows(const Value& x, const std::vector<WindowAxis>& axes,
                      const detail::Primitive& combine) {
  Numbers lengths, taps, strides, dilations;
  std::vector<Padding> padding;
  for (const WindowAxis& axis : axes) {
    lengths.push_back(axis.positions);
    taps.push_back(axis.taps);
    strides.push_back(axis.slide.stride);
    dilations.push_back(axis.slide.dilation);
    padding.push_back(axis.padding);
  }
  return emit(
      "reduce_window", {x, x.module->constant(identity_of(combine, x.dtype))}, {x.dtype, lengths},
      fmt::format("window_dimensions = {}, window_strides = {}, window_dilations = {}, {}",
                  array_of(taps), array_of(strides), array_of(dilations), padding_of(padding)),
      {combining(combine, x)});
}

Value taken(const Value& x, const Value& indices, int axis) {
  return emit(
      "gather", {x, indices}, {x.dtype, detail::with_axis(x.shape, axis, indices.shape)},
      fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims "
                  "= [{1}], start_index_map = [{1}], index_vector_dim = {2}>, slice_sizes = {3}",
                  fmt::join(slice_axes(x, indices, axis), ", "), axis, indices.shape.rank(),
                  array_of(detail::with_axis(x.shape, axis, {1}).lengths())));
}

Value scattered(const Value& x, const Value& indices, const Value& updates, int axis,
                const detail::Primitive& combine) {
  return emit(
      "scatter", {x, indices, updates}, x,
      fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = "
                  "[{0}], inserted_window_dims = [{1}], scatter_dims_to_operand_dims = "
                  "[{1}], index_vector_dim = {2}>",
                  fmt::join(slice_axes(x, indices, axis), ", "), axis, indices.shape.rank()),
      {combining(combine, x)});
}

}  // namespace topos::io::stablehlo
