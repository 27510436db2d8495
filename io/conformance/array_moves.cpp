// Views, joins, reductions, indexing and dense products.

#include <algorithm>

#include "io/conformance/generator.hpp"
#include "topos/nn.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

/// How many times larger a result may be than an operand of `shape`.
std::int64_t room_beside(const Generator& g, const Shape& shape) {
  return 2 * g.most_elements() / std::max<std::int64_t>(shape.elements(), 1);
}

Tensor play_transpose(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 2);
  return transpose(x, g.axes(x, x.rank()));
}

/// Merges two axes, or parts one.
Tensor play_reshape(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 1);
  const int axis = g.axis(x);
  const Shape& shape = x.shape();
  if (axis > 0 && (x.rank() > 4 || g.one_in(2)))
    return reshape(
        x, with_axis(with_axis(shape, axis, {}), axis - 1, {shape[axis - 1] * shape[axis]}));
  std::int64_t factor = g.integer(1, 8);
  while (shape[axis] % factor != 0) --factor;
  const Shape parts =
      g.one_in(2) ? Shape{factor, shape[axis] / factor} : Shape{shape[axis] / factor, factor};
  return reshape(x, with_axis(shape, axis, parts));
}

Tensor play_slice(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 1);
  const int axis = g.axis(x);
  if (g.one_in(3)) return flip(x, axis);
  const std::int64_t length = x.shape()[axis];
  const std::int64_t start = g.integer(0, length / 2);
  const std::int64_t stop = g.integer(std::min(start + 1, length), length);
  return slice(x, axis, start, stop, g.among({1, 1, 2, 3}));
}

Tensor play_broadcast(Generator& g) {
  const Tensor x = g.operand();
  std::vector<std::int64_t> lengths = x.shape().lengths();
  const auto place = lengths.insert(lengths.begin() + g.integer(0, x.rank()), 1);
  const Tensor aligned = reshape(x, lengths);
  *place = g.length(room_beside(g, x.shape()));
  return broadcast_to(aligned, lengths);
}

Tensor play_unfold(Generator& g) {
  Tensor x = g.operand(kNumbers, 1);
  const int axis = g.axis(x);
  const std::int64_t length = x.shape()[axis];
  const Slide slide{g.integer(1, 3), g.integer(1, 2)};
  if (length == 0) return x;
  const std::int64_t size =
      g.integer(1, std::min<std::int64_t>((length - 1) / slide.dilation + 1, 4));
  const Tensor windows = unfold(x, axis, size, slide);
  return g.one_in(2) ? windows : fold(windows * g.beside(windows), axis, length, slide);
}

Tensor play_join(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 1);
  if (g.one_in(2)) {
    std::vector<Padding> padding(x.rank());
    for (const int axis : g.axes(x, std::min(x.rank(), 2)))
      padding[axis] = {g.integer(0, 2), g.integer(0, 3)};
    return pad(x, padding, g.operand({}, x.dtype()));
  }
  const int axis = g.axis(x);
  std::vector pieces{x};
  for (std::int64_t more = g.integer(1, 3); more > 0; --more) {
    const Shape shape = with_axis(x.shape(), axis, {g.integer(0, x.shape()[axis] + 1)});
    const Tensor piece = g.operand(shape, x.dtype());
    pieces.insert(g.one_in(2) ? pieces.begin() : pieces.end(), piece);
  }
  return concatenate(pieces, axis);
}

Tensor play_reduce(Generator& g) {
  using Reduce = Tensor (*)(const Tensor&, const Axes&, ReduceOptions);
  const Tensor x = g.operand(kAnyDType, 1);
  const Axes axes = g.axes(x, static_cast<int>(g.integer(1, x.rank())));
  std::vector<Reduce> known{any, all};
  if (x.dtype() != DType::boolean) known = {sum, sum, sum, prod};
  if (x.shape().elements() > 0) known.insert(known.end(), {Reduce{max}, Reduce{min}});
  if (is_floating(x.dtype()))
    known.insert(known.end(), {Reduce{mean}, Reduce{variance}, Reduce{logsumexp}});
  const Reduce reduce = g.among(known);
  return reduce(x, axes, {.keepdims = g.one_in(2)});
}

Tensor play_along_axis(Generator& g) {
  const Tensor x = g.operand(kNumbers, 1);
  const int axis = g.axis(x);
  const SortOrder order = g.among({SortOrder::ascending, SortOrder::descending});
  switch (g.integer(0, 5)) {
    case 0:
      return argsort(x, axis, order);
    case 1:
      return top_k(x, g.integer(0, x.shape()[axis]), axis, order).values;
    case 2:
      return x.shape().elements() > 0 ? argmax(x, axis) : x;
    case 3:
      return is_floating(x.dtype()) ? softmax(x, axis) : sort(x, axis, order);
    case 4:
      return is_floating(x.dtype()) ? nn::LayerNorm::make(x.shape()[-1], x.dtype())(x) : x;
    default:
      return cumsum(x, axis);
  }
}

Tensor play_indexing(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 1);
  const int axis = g.axis(x);
  const std::int64_t length = x.shape()[axis];
  const OutOfRange policy = length == 0
                                ? OutOfRange::zero
                                : g.among({OutOfRange::error, OutOfRange::clamp, OutOfRange::zero});
  // Now and then a check fails, and every device must then say the same.
  const bool strays = policy != OutOfRange::error || g.one_in(20);
  const std::int64_t most = room_beside(g, with_axis(x.shape(), axis, {}));
  if (g.one_in(4)) {
    const Shape shape = with_axis(x.shape(), axis, {g.length(most)});
    return take_along_axis(x, g.indices(shape, length, strays), axis, policy);
  }
  const Shape shape = g.shape(static_cast<int>(g.integer(0, 2)), most);
  const Tensor indices = g.indices(shape, length, strays);
  if (g.one_in(2)) return take(x, indices, axis, policy);
  const Tensor updates = g.operand(with_axis(x.shape(), axis, shape), x.dtype());
  const bool adds = x.dtype() != DType::boolean && !g.one_in(3);
  return (adds ? scatter_add : scatter)(x, indices, updates, axis, policy);
}

Tensor play_dynamic_slice(Generator& g) {
  const Tensor x = g.operand(kAnyDType, 1);
  const int axis = g.axis(x);
  const std::int64_t length = g.integer(0, x.shape()[axis]);
  const Tensor start = g.indices({}, x.shape()[axis] - length + 1, false);
  if (g.one_in(2)) return dynamic_slice(x, axis, start, length);
  return dynamic_update(x, axis, start, g.operand(with_axis(x.shape(), axis, {length}), x.dtype()));
}

Tensor play_matmul(Generator& g) {
  const Tensor x = g.operand(kNumbers, 1);
  const std::int64_t depth = x.shape()[-1];
  const Shape rows = with_axis(x.shape(), x.rank() - 1, {});
  const std::int64_t columns = g.length(std::min(room_beside(g, rows), room_beside(g, {depth})));
  Shape shape{depth, columns};
  if (x.rank() > 2 && g.one_in(2)) {
    const Shape batch = with_axis(rows, x.rank() - 2, {});
    if (room_beside(g, batch) > shape.elements())
      shape = with_axis(with_first_axis(shape, 1), 0, batch);
  }
  if (shape.rank() == 2 && g.one_in(3))
    return matmul(x, transpose(g.operand({columns, depth}, x.dtype())));
  return matmul(x, g.operand(g.one_in(8) ? Shape{depth} : shape, x.dtype()));
}

/// What is made of positions or of a key alone.
Tensor play_source(Generator& g) {
  const Tensor x = g.operand(kNumbers, 1);
  if (g.one_in(2)) {
    const int axis = g.axis(x);
    return x + along_axis(iota(x.shape()[axis], x.dtype()), axis, x.rank());
  }
  const Tensor key = g.operand({}, DType::u64);
  if (!is_floating(x.dtype())) return x ^ cast(random::bits(key, x.shape()), x.dtype());
  return x * (g.one_in(2) ? random::normal : random::uniform)(key, x.shape(), x.dtype());
}

}  // namespace

constexpr Moves kArrayMoves{
    {play_transpose, 5}, {play_reshape, 4},       {play_slice, 4},  {play_broadcast, 2},
    {play_unfold, 2},    {play_join, 4},          {play_reduce, 7}, {play_along_axis, 4},
    {play_indexing, 5},  {play_dynamic_slice, 1}, {play_matmul, 6}, {play_source, 2},
};

}  // namespace topos::io::conformance
