// Operators that reshape, slice, join and pad.

#include <algorithm>
#include <numeric>

#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

Tensor lower_reshape(Call& call) {
  const Tensor x = call.input(0);
  const Integers given = read_integers(call.input(1));
  const bool zero_is_length = call.flag("allowzero");
  Integers lengths = given;
  for (int axis = 0; axis < std::ssize(lengths); ++axis) {
    if (lengths[axis] == 0 && !zero_is_length) lengths[axis] = x.shape()[axis];
  }
  if (const auto open = std::ranges::find(lengths, -1); open != lengths.end()) {
    *open = 1;
    const std::int64_t others = product_of(lengths);
    if (others == 0 || x.shape().elements() % others != 0) {
      fail("the shape {} cannot become [{}]", x.shape(), fmt::join(given, ", "));
    }
    *open = x.shape().elements() / others;
  }
  return reshape(x, lengths);
}

Tensor lower_flatten(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t axis = call.integer("axis", 1);
  return as_matrix(x, axis == x.rank() ? x.rank() : to_axis(axis, x.rank()));
}

Tensor lower_squeeze(Call& call) {
  const Tensor x = call.input(0);
  const std::optional<Integers> given = call.list("axes", 13, 1);
  const Axes axes = to_axes(given.value_or(Integers()), x.rank());
  Integers lengths;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t length = x.shape()[axis];
    if (given ? std::ranges::count(axes, axis) == 0 : length != 1) {
      lengths.push_back(length);
    } else if (length != 1) {
      fail("expected axis {} to have length 1, found the shape {}", axis, x.shape());
    }
  }
  return reshape(x, lengths);
}

Tensor lower_unsqueeze(Call& call) {
  const Tensor x = call.input(0);
  const Integers given = call.required_list("axes", 13, 1);
  Axes axes = to_axes(given, x.rank() + std::ssize(given));
  std::ranges::sort(axes);
  Integers lengths = x.shape().lengths();
  for (const int axis : axes) lengths.insert(lengths.begin() + axis, 1);
  return reshape(x, lengths);
}

Tensor lower_transpose(Call& call) {
  const Tensor x = call.input(0);
  const std::optional<Integers> order = call.attribute<Integers>("perm");
  return order ? transpose(x, to_axes(*order, x.rank())) : transpose(x);
}

Tensor lower_expand(Call& call) {
  const Tensor x = call.input(0);
  Integers lengths = read_integers(call.input(1));
  if (std::ssize(lengths) < x.rank()) lengths.insert(lengths.begin(), x.rank() - lengths.size(), 1);
  for (int back = 1; back <= x.rank(); ++back) {
    std::int64_t& length = lengths[lengths.size() - back];
    if (length == 1) length = x.shape()[-back];
  }
  return broadcast_to(x, lengths);
}

Tensor lower_tile(Call& call) {
  const Tensor x = call.input(0);
  const Integers repeats = read_integers(call.input(1));
  check_count("repeats", repeats.size(), x.rank());
  Integers spaced;
  Integers repeated;
  Integers merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t length = x.shape()[axis];
    spaced.insert(spaced.end(), {1, length});
    repeated.insert(repeated.end(), {repeats[axis], length});
    merged.push_back(product_of({repeats[axis], length}));
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), merged);
}

Tensor lower_concat(Call& call) {
  const std::vector<Tensor> parts = call.inputs();
  return concatenate(parts, to_axis(call.required<std::int64_t>("axis"), parts.front().rank()));
}

Integers even_parts(Call& call, std::int64_t length) {
  const auto count = static_cast<std::int64_t>(call.output_count());
  if (call.opset() >= 18) check_count("outputs", count, call.required<std::int64_t>("num_outputs"));
  if (count == 0 || (call.opset() < 18 && length % count != 0)) {
    fail("a length of {} does not make {} equal parts", length, count);
  }
  Integers parts(count, (length + count - 1) / count);
  parts.back() = length - (count - 1) * parts.front();
  return parts;
}

Results lower_split(Call& call) {
  const Tensor x = call.input(0);
  const int axis = call.axis(0, x.rank());
  const std::int64_t length = x.shape()[axis];
  const std::optional<Integers> given = call.list("split", 13, 1);
  const Integers lengths = given ? *given : even_parts(call, length);
  check_count("parts", lengths.size(), call.output_count());
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t part : lengths) {
    if (part < 0 || part > length - start) break;
    parts.push_back(slice(x, axis, start, start + part));
    start += part;
  }
  if (parts.size() != lengths.size() || start != length) {
    fail("the parts [{}] do not make up a length of {}", fmt::join(lengths, ", "), length);
  }
  return parts;
}

Tensor slice_either_way(const Tensor& x, int axis, std::int64_t start, std::int64_t end,
                        std::int64_t step) {
  if (step == 0) fail("expected a step other than 0");
  const std::int64_t length = x.shape()[axis];
  if (length == 0) return x;
  if (start < 0) start += length;
  if (end < 0) end += length;
  step = std::clamp(step, -length, length);
  if (step > 0) {
    return slice(x, axis, std::clamp<std::int64_t>(start, 0, length),
                 std::clamp<std::int64_t>(end, 0, length), step);
  }
  const std::int64_t last = length - 1;
  return slice(flip(x, axis), axis, last - std::clamp<std::int64_t>(start, 0, last),
               last - std::clamp<std::int64_t>(end, -1, last), -step);
}

Tensor lower_slice(Call& call) {
  Tensor x = call.input(0);
  const Integers starts = call.required_list("starts", 10, 1);
  const Integers ends = call.required_list("ends", 10, 2);
  Integers leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  const Axes axes = to_axes(call.list("axes", 10, 3).value_or(leading), x.rank());
  const std::optional<Tensor> given = call.opset() >= 10 ? call.optional_input(4) : std::nullopt;
  const Integers steps = given ? read_integers(*given) : Integers(starts.size(), 1);
  check_count("ends", ends.size(), starts.size());
  check_count("axes", axes.size(), starts.size());
  check_count("steps", steps.size(), starts.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = slice_either_way(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };

constexpr auto kPadModes = std::to_array<Meaning<PadMode>>({{"constant", PadMode::constant},
                                                            {"reflect", PadMode::reflect},
                                                            {"edge", PadMode::edge},
                                                            {"wrap", PadMode::wrap}});

/// Pads one axis with its own elements. A negative pad drops positions from the result.
Tensor extend(const Tensor& x, int axis, Padding padding, PadMode mode) {
  const std::int64_t length = x.shape()[axis];
  if (length == 0) fail("axis {} has no element to pad with", axis);
  Tensor source = iota(padding.before + length + padding.after) - padding.before;
  if (mode == PadMode::wrap) source = remainder(source, length);
  if (mode == PadMode::reflect && length > 1) {
    const std::int64_t period = 2 * (length - 1);
    source = remainder(source, period);
    source = minimum(source, period - source);
  }
  return take(x, source, axis, OutOfRange::clamp);
}

/// Removes the elements that negative pads ask for, and gives the padding that is then left. If
/// they want more than there are, they take the other end's padding.
Padding crop(Tensor& x, int axis, Padding padding) {
  const std::int64_t length = x.shape()[axis];
  const std::int64_t total = padding.before + length + padding.after;
  const std::int64_t start = std::clamp<std::int64_t>(-padding.before, 0, length);
  const std::int64_t stop = std::clamp(length + padding.after, start, length);
  if (stop - start < length) x = slice(x, axis, start, stop);
  const std::int64_t leading = std::clamp<std::int64_t>(padding.before, 0, total);
  return {leading, total - leading - (stop - start)};
}

Tensor lower_pad(Call& call) {
  Tensor x = call.input(0);
  const Integers pads = call.required_list("pads", 11, 1);
  const auto mode = call.choice("mode", kPadModes);
  const Tensor value = call.opset() < 11
                           ? cast(scalar(call.real("value", 0)), x.dtype())
                           : as_scalar(call.optional_input(2).value_or(zeros({}, x.dtype())));
  const std::optional<Tensor> given = call.opset() >= 18 ? call.optional_input(3) : std::nullopt;
  const Axes axes = given ? to_axes(read_integers(*given), x.rank()) : axes_between(0, x.rank());
  check_count("pads", pads.size(), 2 * axes.size());

  std::vector<Padding> padding(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const std::int64_t before = bounded("a pad", pads[i], -kLargestArgument);
    const std::int64_t after = bounded("a pad", pads[axes.size() + i], -x.shape()[axis] - before);
    // A reflection or an edge is that of the whole axis, as in PyTorch. A wrap is of what remains.
    const bool reads_whole_axis =
        (mode == PadMode::reflect || mode == PadMode::edge) && std::max(before, after) > 0;
    padding[axis] = reads_whole_axis ? Padding{before, after} : crop(x, axis, {before, after});
    if (mode != PadMode::constant && std::max(padding[axis].before, padding[axis].after) > 0)
      x = extend(x, axis, padding[axis], mode);
  }
  return mode == PadMode::constant ? pad(x, padding, value) : x;
}

struct Blocks {
  std::int64_t side, batch, channels, height, width;
};

Blocks blocks_of(Call& call) {
  const Tensor x = call.input(0);
  check_rank(x, 4, 4);
  const Shape& shape = x.shape();
  return {bounded("a blocksize", call.required<std::int64_t>("blocksize"), 1), shape[0], shape[1],
          shape[2], shape[3]};
}

constexpr auto kDepthComesLast = std::to_array<Meaning<bool>>({{"DCR", true}, {"CRD", false}});

Tensor lower_depth_to_space(Call& call) {
  const auto [side, batch, channels, height, width] = blocks_of(call);
  const Tensor x = call.input(0);
  const std::int64_t depth = channels / side / side;
  const Tensor blocks =
      call.choice("mode", kDepthComesLast)
          ? transpose(reshape(x, {batch, side, side, depth, height, width}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, depth, side, side, height, width}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, depth, product_of({height, side}), product_of({width, side})});
}

Tensor lower_space_to_depth(Call& call) {
  const auto [side, batch, channels, height, width] = blocks_of(call);
  const Tensor blocks =
      reshape(call.input(0), {batch, channels, height / side, side, width / side, side});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {batch, product_of({channels, side, side}), height / side, width / side});
}

}  // namespace

Operators layout_operators() {
  const std::vector second_known{Use::data, Use::known};
  return {
      {"Concat", 4, lower_concat, {takes::integer("axis").required()}},
      {"DepthToSpace",
       1,
       lower_depth_to_space,
       {takes::integer("blocksize").required(), takes::word("mode", kDepthComesLast).since(11)}},
      {"Expand", 8, lower_expand, {}, second_known},
      {"Flatten", 1, lower_flatten, {takes::integer("axis")}},
      {"Pad",
       2,
       lower_pad,
       {takes::word("mode", kPadModes), takes::integers("pads").before(11).required(),
        takes::real("value").before(11)},
       {Use::data, Use::known, Use::data, Use::known}},
      {"Reshape", 5, lower_reshape, {takes::flag("allowzero").since(14)}, second_known},
      {"Slice",
       1,
       lower_slice,
       {takes::integers("starts").before(10).required(),
        takes::integers("ends").before(10).required(), takes::integers("axes").before(10)},
       {Use::data, Use::known, Use::known, Use::known, Use::known}},
      {"SpaceToDepth", 1, lower_space_to_depth, {takes::integer("blocksize").required()}},
      {"Split",
       2,
       lower_split,
       {takes::integer("axis"), takes::integers("split").before(13),
        takes::integer("num_outputs").since(18)},
       second_known},
      {"Squeeze", 1, lower_squeeze, {takes::integers("axes").before(13)}, second_known},
      {"Tile", 6, lower_tile, {}, second_known},
      {"Transpose", 1, lower_transpose, {takes::integers("perm")}},
      {"Unsqueeze",
       1,
       lower_unsqueeze,
       {takes::integers("axes").before(13).required()},
       second_known},
  };
}

}  // namespace topos::io::onnx
