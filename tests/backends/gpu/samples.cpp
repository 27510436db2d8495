#include "tests/backends/gpu/samples.hpp"

#include "tests/support/blocks.hpp"

namespace topos::test {
namespace {

/// Mostly short lines, some empty, and some of one, two and several chunks.
std::int64_t uneven(std::int64_t line) {
  constexpr std::array<std::int64_t, 6> kLong{256, 257, 1300, 512, 255, 513};
  return line % 11 == 3 ? kLong[line / 11 % kLong.size()] : line % 7 * 3;
}

/// Records whose magnitudes differ, so that they die at different layers.
Tensor fading(Random& random, std::int64_t records, std::int64_t width, DType dtype) {
  const Tensor scale = random.tensor({records, 1}, dtype).to("reference");
  const Tensor values = random.tensor({records, width}, dtype) * pow(1000, scale);
  return from_bytes(values.to_bytes(), dtype, values.shape());
}

/// A chain on each side, with shared and single bundles, long lines and two activations.
Sample chains(std::int64_t width, std::int64_t records) {
  Random random(5);
  const auto layers_in = [&](DType dtype) {
    const SparseTensor shared = layer_of(random, width, 6, 9, dtype);
    const SparseTensor single = layer_of(random, width, 3, 1, dtype);
    const auto some_long = [](std::int64_t line) { return line < 40 ? uneven(line) : 2; };
    const SparseTensor last = transposed(random.sparse({width + 3, width}, some_long, dtype));
    return Matrices{shared, single, single, shared, single, single, last};
  };
  const Matrices right = layers_in(DType::f32);
  Matrices left;
  for (const SparseTensor& layer : layers_in(DType::f64)) left.push_back(transposed(layer));
  const Tensor bias = random.tensor({width + 3});
  const auto function = [=](const Tensors& x, const Matrices& /*none*/) {
    Tensor y = x[0];
    for (const SparseTensor& layer : right) y = clamp(matmul(y, layer) - 2, 0, 500);
    Tensor z = transpose(x[1]);
    for (const SparseTensor& layer : left) z = relu(matmul(layer, z) - 2);
    return Tensors{y + bias, z};
  };
  return {function,
          {fading(random, records, width, DType::f32), fading(random, records, width, DType::f64)}};
}

}  // namespace

Sample map_sample() {
  Random random(1);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    require(abs(x[0]) <= 1, "values are small");
    return Tensors{
        tanh(x[0]) * x[1] + slice(x[0], 1, 0, 1),
        flip(x[0], 1) - transpose(reshape(x[0], {36, 1100})),
        cast(slice(x[0], 1, 1, 34), DType::f64),
        x[2] + x[2] > 3,
        transpose(reshape(x[0], {2, 550, 36}), {0, 2, 1}) * reshape(x[1], {36, 1}),
        transpose(reshape(slice(reshape(x[0], {39'600}), 0, 0, 128 * 300), {300, 128})) * 3,
    };
  };
  return {function,
          {random.tensor({1100, 36}), random.tensor({36}), random.tensor({4099}, DType::i8)}};
}

Sample reduce_sample() {
  Random random(2);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{
        sum(x[0] * x[0], {1}) * 2,
        sum(x[0], {0}),
        sum(x[1], {1}),
        max(x[2], {0}),
        prod(x[3], {1}),
        any(x[0] > 0.999, {1}),
        sum(reshape(x[0], {7, 75, 100}), {1}),
    };
  };
  return {function,
          {random.tensor({21, 2500}), random.tensor({2, 1025, 3}, DType::f64),
           random.tensor({1030, 41}), random.tensor({700, 5}, DType::i32)}};
}

Sample moments_sample() {
  Random random(8);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const auto both = [](const Tensor& y, const Axes& axes) {
      const auto [centre, variance] = moments(y, axes);
      return centre + variance;
    };
    return Tensors{both(x[0] + 100, {0, 2}),
                   both(x[0], {2}),
                   both(x[1], {0}),
                   both(x[2], {0}),
                   both(x[2], {1}),
                   both(slice(x[1], 0, 0, 2048), {0}),
                   both(slice(x[0], 2, 0, 512), {2})};
  };
  return {function,
          {random.tensor({3, 9, 700}), random.tensor({2100, 20}),
           random.tensor({1025, 9}, DType::f64)}};
}

Sample matmul_sample() {
  Random random(3);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const Tensor tangled = reshape(transpose(slice(x[0], 0, 0, 6)), {30, 103});
    return Tensors{
        relu(matmul(x[0], x[1]) + 1),
        matmul(transpose(x[2]), x[2]),
        matmul(x[0], x[3]),
        matmul(x[3], x[1]),
        matmul(x[3], x[3]) * 2,
        matmul(x[4], x[4]),
        matmul(x[5], transpose(x[5], {0, 2, 1})),
        matmul(tangled, transpose(tangled)),
        matmul(transpose(x[6]), x[6]),
    };
  };
  return {
      function,
      {random.tensor({250, 515}), random.tensor({515, 124}), random.tensor({300, 122}, DType::f64),
       random.tensor({515}), random.tensor({200, 3, 3}, DType::i64),
       random.tensor({2, 128, 264}, DType::f16), random.tensor({9000, 12})}};
}

Sample indexing_sample() {
  Random random(6);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const Tensor rows = remainder(x[1], 40);
    const Tensor picked = take(x[0], rows);
    return Tensors{
        concatenate({picked, x[0] * 2}),
        pad(flip(x[0], 1), {{1, 2}, {4, 0}}, 7),
        cumsum(x[0], 1),
        sort(picked, 0),
        scatter_add(x[0], rows, picked),
        scatter(x[0], rows, picked * 2),
        random::uniform(random::key(1), {999}),
    };
  };
  return {function, {random.tensor({40, 36}), random.tensor({600}, DType::i32)}};
}

Sample convolution_sample() {
  Random random(7);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const ConvOptions same{.padding = {{1, 1}, {1, 1}}};
    const Tensor y = relu(batch_norm(conv(x[0], x[1], same), x[2], x[2], x[2], abs(x[2])));
    const Tensor windows = unfold(pad(x[5], {{2, 1}, {0, 0}}, 3), 0, 4);
    return Tensors{
        conv(y, x[3], same),
        conv(x[0], x[4], {.slides = {{2, 1}, {1, 2}}, .padding = {{0, 1}, {3, 2}}, .groups = 3}),
        matmul(transpose(x[5]), reshape(transpose(windows, {0, 2, 1}), {40, 32})),
        matmul(x[5], reshape(slice(windows, 0, 0, 1), {8, 4})),
        matmul(reshape(windows, {40, 32}), slice(x[2], 0, 0, 32)),
    };
  };
  return {function,
          {random.tensor({2, 3, 11, 11}), random.tensor({32, 3, 3, 3}), random.tensor({32}),
           random.tensor({128, 32, 3, 3}), random.tensor({12, 1, 2, 3}), random.tensor({40, 8})}};
}

Sample pool_sample() {
  Random random(9);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const PoolOptions overlapping{.slides = {{2, 1}, {2, 1}}, .padding = {{1, 1}, {1, 1}}};
    return Tensors{
        max_pool(relu(batch_norm_training(x[0], x[1], x[1]).output), {2, 2}),
        max_pool(transpose(x[0], {0, 3, 1, 2}), {3, 3}, overlapping),
        avg_pool(tanh(x[0]), {7, 5}, overlapping),
        max_pool(x[2], {3}, {.ceil_mode = true}),
        avg_pool(x[0], {10, 12}),
    };
  };
  return {
      function,
      {random.tensor({2, 6, 10, 12}), random.tensor({6}), random.tensor({2, 3, 20}, DType::i8)}};
}

Sample fold_sample() {
  Random random(10);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{
        conv_transpose(x[0], x[1], {.slides = {{2, 1}, {1, 2}}, .padding = {{1, 1}, {0, 1}}}),
        conv_transpose(x[3], x[4], {.slides = {{2, 1}, {2, 2}}}),
        conv_transpose(slice(x[3], 1, 0, 44), slice(x[4], 0, 0, 44)),
        conv_transpose(reshape(x[2], {3, 33, 29}), reshape(x[2], {33, 29, 3}),
                       {.slides = {{4, 3}}}),
        fold(x[2] * 3, 1, 89, {3, 2}),
        fold(x[2], 1, 39, {1, 1}),
    };
  };
  return {function,
          {random.tensor({2, 5, 6, 7}), random.tensor({5, 8, 3, 3}),
           random.tensor({3, 11, 3, 29}, DType::f64), random.tensor({1, 260, 9, 20}),
           random.tensor({260, 64, 3, 3})}};
}

Sample sampled_sample() {
  Random random(6);
  const auto function = [](const Tensors& x, const Matrices& given) {
    return Tensors{sampled_matmul(given[0], x[0], x[1]).values(),
                   sampled_matmul(given[0], x[2], x[3]).values()};
  };
  return {function,
          {random.tensor({20, 36}), random.tensor({36, 9}), random.tensor({20, 19}, DType::f64),
           random.tensor({19, 9}, DType::f64)},
          {random.sparse({20, 9}, uneven)}};
}

Sample sparse_sample() {
  Random random(4);
  const auto function = [](const Tensors& x, const Matrices& w) {
    return Tensors{
        relu(matmul(w[0], x[0])),
        matmul(w[0], x[1]),
        matmul(x[2], w[1]) + 1,
        matmul(x[3], w[1]),
    };
  };
  return {
      function,
      {random.tensor({50, 140}), random.tensor({50}), random.tensor({37, 50}, DType::f64),
       random.tensor({3, 50}, DType::f64)},
      {random.sparse({70, 50}, uneven), transposed(random.sparse({70, 50}, uneven, DType::f64))}};
}

Sample block_sparse_sample() {
  Random random(12);
  const auto function = [](const Tensors& x, const Matrices& w) {
    Tensors all = every_product(w[0], x[0], x[1]);
    for (const Tensor& product : every_product(w[1], x[2], x[3])) all.push_back(product);
    return all;
  };
  // Both have lines of more than one chunk. No tile divides the second's blocks.
  return {function,
          {random.tensor({48, 132}), random.tensor({288, 132}), random.tensor({333, 3}, DType::f64),
           random.tensor({9, 3}, DType::f64)},
          {random_blocks(random, {3, 18}, {16, 16}),
           random_blocks(random, {9, 3}, {37, 3}, DType::f64)}};
}

Sample loops_sample() {
  Random random(6);
  const auto function = [](const Tensors& x, const Matrices& /*none*/) {
    const auto by_columns = [&](const Tensor& c, const Tensor& row) {
      return std::pair{sin(c) * row + flip(c, 1), sum(c, {1})};
    };
    const auto checked = [](const Tensor& c, const Tensor& row) {
      require(row < 2, "in range");
      return std::pair{c + row * sum(c), c};
    };
    const auto [last, all] = scan(by_columns, x[0], x[1], {.reverse = true, .count = x[2]});
    const auto [total, rows] = scan(checked, x[0], x[1]);
    return Tensors{last, all, total, rows};
  };
  // More columns than a shrunk grid has threads.
  return {function,
          {random.tensor({8201, 2}), random.tensor({3, 8201, 2}), scalar<std::int64_t>(2)}};
}

Sample on_chip_sample() { return chains(600, 90); }

Sample wide_sample() { return chains(2100, 150); }

}  // namespace topos::test
