// The structure of the Sparse DNN Graph Challenge's networks, and images that behave like its own.
//
// With m = width / 16, layers come in blocks of log2(m). Layer k of a block joins input i to output
// j when (p(i) - j) mod m is 0 or 2^k. The permutation p is the identity in the first block, and
// random in each later one. Every weight is 1/16.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "io/models/networks.hpp"
#include "io/models/parallel.hpp"

namespace topos::io {

namespace {

/// The neurons of a layer that are alike modulo m.
constexpr std::int32_t kCopies = 16;
constexpr float kWeight = 1.0F / kCopies;

int log2_of(std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

/// The challenge's -0.30 at 1024 neurons, and 0.05 less for each fourfold width.
float bias_for(std::int32_t width) {
  const int thousandths = 300 + 25 * (log2_of(width) - log2_of(1024));
  return -static_cast<float>(thousandths) / 1000;
}

std::vector<std::int32_t> permutation(std::int32_t width, std::int64_t block) {
  std::vector<std::int32_t> order(width);
  std::iota(order.begin(), order.end(), 0);
  if (block == 0) return order;
  Random random(Purpose::permutations, block);
  for (std::int32_t last = width - 1; last > 0; --last) {
    std::swap(order[last], order[random.below(last + 1)]);
  }
  return order;
}

SparseTensor make_layer(std::int32_t width, std::int64_t index) {
  const std::int32_t modulus = width / kCopies;
  const int block_length = log2_of(modulus);
  const std::int32_t stride = 1 << (index % block_length);

  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  columns.reserve(std::int64_t{width} * kFanIn);
  for (const std::int32_t input : permutation(width, index / block_length)) {
    const std::int32_t straight = input % modulus;
    const std::int32_t crossed = (input + modulus - stride) % modulus;
    for (std::int32_t base = 0; base < width; base += modulus) {
      columns.push_back(base + std::min(straight, crossed));
      columns.push_back(base + std::max(straight, crossed));
    }
    offsets.push_back(std::ssize(columns));
  }
  const std::vector<float> values(columns.size(), kWeight);
  return csr(std::move(offsets), std::move(columns), values, {width, width});
}

// An image is a zigzag from top to bottom, in a square of side 1. Whether it survives depends on
// its ink. These constants give the real images' tenth of inked pixels, and their pace of dying.

constexpr int kStrokes = 4;
constexpr float kTop = 0.2F;
constexpr float kStrokeHeight = 0.15F;
constexpr float kZigzagWidth = 0.6F;
/// How far one image's pen may be from the mean, as a share of it.
constexpr float kPenVariation = 0.4F;
/// The mean radius of the pen at each width from the narrowest, set so that about 2% survive.
constexpr std::array<float, 11> kPenRadii{0.0495F, 0.0570F, 0.0440F, 0.0405F, 0.0450F, 0.0415F,
                                          0.0445F, 0.0415F, 0.0450F, 0.0425F, 0.0460F};
static_assert(kNarrowestRadixnet << (kPenRadii.size() - 1) == kWidestRadixnet);

struct Point {
  float x;
  float y;
};

/// Inks the pixels whose centres are within `radius` of the line from `from` down to `to`.
void draw_stroke(std::span<float> image, Point from, Point to, float radius) {
  const int columns = 1 << ((log2_of(std::ssize(image)) + 1) / 2);
  const int rows = static_cast<int>(image.size()) / columns;
  const auto pixel = [](float position, int count) {
    return std::clamp(static_cast<int>(position * count), 0, count - 1);
  };
  const int left = pixel(std::min(from.x, to.x) - radius, columns);
  const int right = pixel(std::max(from.x, to.x) + radius, columns);
  const int bottom = pixel(to.y + radius, rows);
  const Point along{to.x - from.x, to.y - from.y};
  const float inverse_square = 1 / (along.x * along.x + along.y * along.y);
  const Point pitch{1.0F / columns, 1.0F / rows};

  for (int row = pixel(from.y - radius, rows); row <= bottom; ++row) {
    float* const line = &image[std::size_t{1} * row * columns];
    const float y = (row + 0.5F) * pitch.y - from.y;
    for (int column = left; column <= right; ++column) {
      const float x = (column + 0.5F) * pitch.x - from.x;
      const float nearest = std::clamp((x * along.x + y * along.y) * inverse_square, 0.0F, 1.0F);
      const Point gap{x - nearest * along.x, y - nearest * along.y};
      line[column] = gap.x * gap.x + gap.y * gap.y <= radius * radius ? 1 : line[column];
    }
  }
}

}  // namespace

SparseNetwork radixnet(std::int32_t width, std::int64_t depth) {
  SparseNetwork network{std::vector<SparseTensor>(depth), bias_for(width), kGeneratedCap};
  parallel_for(depth,
               [&](std::int64_t index) { network.layers[index] = make_layer(width, index); });
  return network;
}

void draw_image(Random& random, std::span<float> record) {
  // Two statements, since the order of two calls in one expression is unspecified.
  float deviation = random.uniform();
  deviation -= random.uniform();
  const float mean_radius = kPenRadii.at(log2_of(std::ssize(record) / kNarrowestRadixnet));
  const float radius = mean_radius * (1 + kPenVariation * deviation);
  const auto corner = [&random](int index) {
    return Point{0.5F + kZigzagWidth * (random.uniform() - 0.5F), kTop + kStrokeHeight * index};
  };

  std::ranges::fill(record, 0.0F);
  Point from = corner(0);
  for (int stroke = 1; stroke <= kStrokes; ++stroke) {
    const Point to = corner(stroke);
    draw_stroke(record, from, to, radius);
    from = to;
  }
}

}  // namespace topos::io
