#include "core/ops/arrangements.hpp"

#include <algorithm>
#include <numeric>

#include "core/ops/support.hpp"

namespace topos::detail {
namespace {

void check_strided(const Application& at) {
  const auto& [shape, strides, offset] = at.attribute<Strided>();
  expect(std::ssize(strides) == shape.rank(), "a stride for each axis");
  const auto [lowest, highest] = reach_of(shape, strides);
  expect(shape.elements() == 0 ||
             (offset + lowest >= 0 && offset + highest < at.x[0].shape.elements()),
         "positions within the operand");
}

}  // namespace

constexpr Primitive kStrided{
    .name = "strided",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<Strided>},
    .check = check_strided,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[0].dtype, at.attribute<Strided>().shape}};
    },
    .strides = [](const Attributes& attributes, const Shape&) -> Strides {
      const auto& strided = std::get<Strided>(attributes);
      return {strided.strides, strided.offset};
    },
    .jvp = [](const Evaluated&, Tangents) -> Tangent { fail<Error>("jvp: a layout is traced"); },
    .vmap = [](const Batched&) -> Tensor { fail<Error>("vmap: a layout is traced"); },
};

namespace {

/// Reads the axes in the order of memory, then transposes and broadcasts them. The planner knows
/// those two, so a view gets the kernels that it would have got had it been taken in the trace.
Tensor read_strided(const Tensor& base, const Shape& shape, const Arrangement& arrangement) {
  const std::vector<std::int64_t>& strides = arrangement.strides;
  Axes moving;
  std::vector<std::int64_t> unrepeated(shape.rank(), 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] == 0) continue;
    moving.push_back(axis);
    unrepeated[axis] = shape[axis];
  }
  Axes stored = moving;
  std::ranges::stable_sort(stored, std::greater(),
                           [&](int axis) { return std::abs(strides[axis]); });

  std::vector<std::int64_t> lengths;
  Arrangement in_memory;
  Axes order;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    lengths.push_back(shape[stored[i]]);
    in_memory.strides.push_back(strides[stored[i]]);
    order.push_back(static_cast<int>(std::ranges::find(stored, moving[i]) - stored.begin()));
  }
  const Tensor read =
      arrangement.offset == 0 && in_memory.is_row_major(lengths)
          ? reshape(base, lengths)
          : bind(kStrided, Strided{lengths, in_memory.strides, arrangement.offset}, {base});
  return broadcast_to(reshape(transpose(read, order), unrepeated), shape);
}

/// A shape whose last axes are divided into whole tiles.
struct Tiled {
  Tiled(const Shape& shape, const std::vector<std::int64_t>& tile)
      : first(shape.rank() - static_cast<int>(tile.size())),
        padded(shape.lengths()),
        stored(shape.lengths()),
        paired(shape.begin(), shape.begin() + first),
        to_paired(first) {
    std::iota(to_paired.begin(), to_paired.end(), 0);
    for (int axis = first; axis < shape.rank(); ++axis) {
      const std::int64_t length = tile[axis - first];
      stored[axis] = (shape[axis] + length - 1) / length;
      padded[axis] = stored[axis] * length;
      paired.insert(paired.end(), {stored[axis], length});
      to_paired.insert(to_paired.end(), {axis, static_cast<int>(stored.size())});
      stored.push_back(length);
    }
  }

  /// The first axis that is divided.
  int first;
  std::vector<std::int64_t> padded;
  /// The axes that count tiles, then those of a tile; and the same with each pair side by side.
  std::vector<std::int64_t> stored, paired;
  Axes to_paired;
};

Tensor read_blocked(const Tensor& base, const Shape& shape, const std::vector<std::int64_t>& tile) {
  const Tiled tiled(shape, tile);
  Tensor x = reshape(transpose(reshape(base, tiled.stored), tiled.to_paired), tiled.padded);
  for (int axis = tiled.first; axis < shape.rank(); ++axis) x = slice(x, axis, 0, shape[axis]);
  return x;
}

}  // namespace

Tensor read_arranged(const Tensor& base, const Shape& shape, const Arrangement& arrangement) {
  return arrangement.is_blocked() ? read_blocked(base, shape, arrangement.tile)
                                  : read_strided(base, shape, arrangement);
}

Tensor in_tiles(const Tensor& x, const std::vector<std::int64_t>& tile) {
  const Tiled tiled(x.shape(), tile);
  std::vector<Padding> edges(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    edges[axis].after = tiled.padded[axis] - x.shape()[axis];
  const Tensor stored =
      transpose(reshape(pad(x, edges), tiled.paired), inverse_of(tiled.to_paired));
  return reshape(stored, {stored.shape().elements()});
}

}  // namespace topos::detail
