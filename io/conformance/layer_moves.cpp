// What the planner looks for: convolutions, pools, batch norms and sparse layers. And circuits.

#include <algorithm>

#include "io/conformance/generator.hpp"
#include "topos/block_sparse.hpp"
#include "topos/circuit.hpp"
#include "topos/sparse_ops.hpp"
#include "topos/statistics.hpp"

namespace topos::io::conformance {

using namespace detail;

namespace {

/// The latest value if it is a small image, or else one that is made from it.
Tensor image_operand(Generator& g, const Accepts& accepts) {
  const std::int64_t most_channels = 33 * g.scale();
  Tensor x = g.operand(accepts);
  const bool is_image = (x.rank() == 3 || x.rank() == 4) && x.shape().elements() > 0;
  if (is_image && x.shape()[1] <= most_channels) return x;
  std::vector lengths{g.integer(1, 3), g.length(most_channels)};
  for (int axes = g.among({1, 2, 2, 2, 3}); axes > 0; --axes)
    lengths.push_back(g.length(
        std::min<std::int64_t>(g.most_elements() / 4 / Shape(lengths).elements(), 17 * g.scale())));
  return fitted(x, lengths, x.dtype());
}

/// Windows that fit an image.
struct Sliding {
  Sliding(Generator& g, const Shape& image) {
    for (int axis = 2; axis < image.rank(); ++axis) {
      const Slide slide{g.among({1, 1, 2, 3}), g.among({1, 1, 1, 2})};
      const std::int64_t taps = g.integer(1, 3);
      const std::int64_t span = (taps - 1) * slide.dilation + 1;
      const std::int64_t before = g.integer(0, span - 1);
      const std::int64_t least = std::max<std::int64_t>(span - before - image[axis], 0);
      window.push_back(taps);
      slides.push_back(slide);
      padding.push_back({before, g.integer(least, span - 1)});
    }
  }

  std::vector<std::int64_t> window;
  std::vector<Slide> slides;
  std::vector<Padding> padding;
};

Tensor pooled(Generator& g, const Tensor& x) {
  const Sliding sliding(g, x.shape());
  const PoolOptions options{sliding.slides, sliding.padding, g.one_in(3), g.one_in(2)};
  const bool averages = is_floating(x.dtype()) && g.one_in(3);
  return (averages ? avg_pool : max_pool)(x, sliding.window, options);
}

Tensor normalised(Generator& g, const Tensor& x) {
  const Shape line{x.shape()[1]};
  const Tensor scale = g.operand(line, x.dtype());
  const Tensor shift = g.operand(line, x.dtype());
  if (x.shape().elements() > line[0] && g.one_in(2))
    return batch_norm_training(x, scale, shift).output;
  const Tensor centre = g.weights(line, x.dtype());
  return batch_norm(x, scale, shift, centre, abs(g.weights(line, x.dtype())));
}

Tensor play_convolution(Generator& g) {
  const Tensor x = image_operand(g, kNumbers);
  const std::int64_t channels = x.shape()[1];
  std::int64_t groups = g.among<std::int64_t>({1, 1, 1, 2, 3, channels});
  while (channels % groups != 0) --groups;
  const std::int64_t outputs =
      groups == channels && g.one_in(2) ? 1 : g.length(17 * g.scale() / groups);
  Sliding sliding(g, x.shape());
  const bool is_transposed = g.one_in(4);
  if (is_transposed) {
    for (Padding& padding : sliding.padding)
      padding = {padding.before / 2, padding.after / 2 - g.integer(0, 1)};
  }
  Shape shape =
      is_transposed ? Shape{channels, outputs, 1} : Shape{groups * outputs, channels / groups, 1};
  shape = with_axis(shape, 2, sliding.window);
  const Tensor weights = g.one_in(2) ? g.weights(shape, x.dtype()) : g.operand(shape, x.dtype());
  Tensor y = (is_transposed ? conv_transpose : conv)(x, weights,
                                                     {sliding.slides, sliding.padding, groups});
  if (is_floating(y.dtype()) && g.one_in(2)) y = normalised(g, y);
  if (g.one_in(2)) y = relu(y);
  return g.one_in(3) ? pooled(g, y) : y;
}

Tensor play_pool(Generator& g) { return pooled(g, image_operand(g, kNumbers)); }
Tensor play_batch_norm(Generator& g) { return normalised(g, image_operand(g, kFloats)); }

/// Rows may be empty, long, unsorted, or the same as the one before.
SparseTensor sparse_matrix(Generator& g, const Shape& shape, DType dtype, bool is_constant) {
  const auto side = [&](int axis) {
    std::int64_t length = g.among({1, 2, 3, 4, 8, 16});
    while (shape[axis] % length != 0) --length;
    return length;
  };
  const Shape block = g.one_in(4) ? Shape{side(0), side(1)} : Shape{1, 1};
  const std::int64_t width = shape[1] / block[1];
  const std::int64_t usual = g.among({1, 3, 8, 33});
  const bool is_even = g.one_in(2);
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<std::int32_t> row;
  for (std::int64_t i = 0; i < shape[0] / block[0]; ++i) {
    if (width > 0 && (i == 0 || !g.one_in(4))) {
      const std::int64_t count = is_even ? usual : g.one_in(50) ? 300 : g.integer(0, usual);
      row.resize(block.elements() > 1 ? std::min(count, width) : count);
      for (std::int32_t& column : row) column = static_cast<std::int32_t>(g.integer(0, width - 1));
    }
    columns.insert(columns.end(), row.begin(), row.end());
    offsets.push_back(std::ssize(columns));
  }
  const Shape stored = block.elements() > 1 ? with_first_axis(block, std::ssize(columns))
                                            : Shape{std::ssize(columns)};
  const Tensor values = is_constant ? g.weights(stored, dtype) : g.operand(stored, dtype);
  if (block.elements() > 1) return block_csr({offsets, columns, values}, shape);
  return csr(offsets, columns, values, shape);
}

Tensor matrix_operand(Generator& g, const Accepts& accepts) {
  const std::int64_t longest = 257 * g.scale();
  Tensor x = g.operand(accepts);
  if (x.rank() == 2 && std::max(x.shape()[0], x.shape()[1]) <= longest) return x;
  const std::int64_t rows = g.length(longest);
  return fitted(x, {rows, g.length(std::min(longest, g.most_elements() / rows))}, x.dtype());
}

Tensor play_sparse(Generator& g) {
  const Tensor x = matrix_operand(g, kNumbers);
  const std::int64_t other = g.length(129 * g.scale());
  const auto matrix = [&](const Shape& shape) {
    const bool is_constant = g.one_in(2);
    return sparse_matrix(g, shape, x.dtype(), is_constant);
  };
  switch (g.integer(0, 4)) {
    case 0:
      return matmul(x, matrix({x.shape()[1], other}));
    case 1:
      return matmul(matrix({other, x.shape()[0]}), x);
    case 2:
      return transposed_matmul(matrix({x.shape()[0], other}), x);
    case 3: {
      const SparseTensor pattern = matrix({x.shape()[0], other});
      return sampled_matmul(pattern, x, g.operand({x.shape()[1], other}, x.dtype())).values();
    }
    default: {
      const SparseTensor rows = matrix({other, x.shape()[0]});
      if (is_floating(x.dtype()) && g.one_in(2)) return matmul(row_softmax(rows), x);
      return g.one_in(2) ? row_sum(rows) : row_max(rows);
    }
  }
}

/// A negative bias lets records die, and so be dropped.
Tensor play_sparse_chain(Generator& g) {
  Tensor y = matrix_operand(g, kFloats);
  if (!g.one_in(4)) y = cast(y, DType::f32);
  const double bias = g.among({0.0, -0.3, -2.0, 0.25});
  for (std::int64_t layers = g.integer(1, 4); layers > 0; --layers) {
    const std::int64_t width = g.one_in(2) ? y.shape()[1] : g.length(129 * g.scale());
    y = matmul(y, sparse_matrix(g, {y.shape()[1], width}, y.dtype(), true));
    y = g.one_in(4) ? y + g.weights({width}, y.dtype()) : y + bias;
    y = g.one_in(6) ? tanh(y) : g.one_in(2) ? relu(y) : clamp(y, 0, 4);
  }
  return y;
}

Tensor play_circuit(Generator& g) {
  constexpr std::int64_t kLargest = 7;
  const bool is_exact = g.one_in(2);
  const std::int64_t sources = g.length(33);
  Circuit circuit;
  std::vector<Wire> wires;
  wires.reserve(sources);
  for (std::int64_t i = 0; i < sources; ++i)
    wires.push_back(circuit.source(is_exact ? WireRange{0, kLargest, 1} : WireRange{}));
  const auto form = [&] {
    LinearForm sum = g.among({0.0, 1.0, -0.5});
    for (std::int64_t terms = g.integer(1, 5); terms > 0; --terms) {
      const Wire wire = g.among(wires);
      sum += wire * g.among({1.0, -1.0, 0.5, 0.3, 2.0});
    }
    return sum;
  };
  for (std::int64_t operations = g.length(65); operations > 0; --operations) {
    const LinearForm left = form();
    const std::vector table{g.among(wires), g.among(wires), g.among(wires)};
    const Wire source = wires[g.integer(0, sources - 1)];
    switch (g.integer(0, is_exact ? 4 : 2)) {
      case 0:
        wires.push_back(circuit.affine(left, g.among({Rounding::free, Rounding::kept})));
        break;
      case 1:
        wires.push_back(circuit.reglu(left, is_exact ? source * 0.125 : form()));
        break;
      case 2:
        wires.push_back(
            circuit.read(table, left,
                         {g.among({TableEdge::clamp, TableEdge::zero}), TableEdge::clamp,
                          g.among({StepSlope::zero, StepSlope::straight_through})}));
        break;
      case 3:
        wires.push_back(circuit.boolean(source * 0.125));
        break;
      default: {
        // A masked sum over a group, which becomes a gather read.
        LinearForm chosen;
        for (const Wire bit : circuit.one_hot(source, kLargest + 1))
          chosen += circuit.reglu(wires[g.integer(0, sources - 1)], bit);
        wires.push_back(circuit.affine(chosen));
      }
    }
  }
  std::vector roots{wires.back()};
  for (std::int64_t more = g.length(17); more > 1; --more) roots.push_back(g.among(wires));
  const Tensor x = g.operand();
  const Tensor records = fitted(x, {g.length(257 * g.scale()), sources}, DType::f32);
  return circuit.compile(roots)(
      is_exact ? cast(cast(records * 4, DType::i32) & kLargest, DType::f32) : records);
}

}  // namespace

constexpr Moves kLayerMoves{
    {play_convolution, 5}, {play_pool, 2},         {play_batch_norm, 1},
    {play_sparse, 5},      {play_sparse_chain, 3}, {play_circuit, 1},
};

}  // namespace topos::io::conformance
