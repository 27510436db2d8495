// The product that skips vanishing tiles.
//
// Each block of the result gathers the positions of the inner axis that do not vanish, and
// multiplies those alone. Shapes are static, so their number is rounded up to whole chunks, with
// positions that do vanish, and a switch picks the product of that depth. Blocks with about as many
// chunks go together as one batched product, so that a GPU has enough to do. No kernel depends on
// the data.

#include <algorithm>

#include "core/domains/multiplier.hpp"
#include "core/domains/wide.hpp"
#include "topos/control.hpp"

namespace topos {
namespace detail::modular {
namespace {

/// An axis in `count` parts of `length`, the last of which may be filled up with zeros.
struct Parts {
  Parts(std::int64_t all, std::int64_t longest)
      : total(all), count(parts_of(all, longest)), length(parts_of(all, count)) {}

  std::int64_t padded() const { return count * length; }
  Padding padding() const { return {0, padded() - total}; }
  /// The true length of each of `parts`.
  Tensor lengths_of(const Tensor& parts) const { return clamp(total - parts * length, 0, length); }

  std::int64_t total, count, length;
};

class SkippingPlan {
 public:
  /// Takes planar [m, k] and [k, n], neither of them empty.
  SkippingPlan(const PadicRing& ring, const Tensor& left, const Tensor& right, std::int64_t block)
      : ring_(ring),
        rows_(left.shape()[1], std::min(block, left.shape()[1])),
        columns_(right.shape()[2], std::min(block, right.shape()[2])),
        depth_(left.shape()[2], chunk_length(left.shape()[2])),
        blocks_(rows_.count * columns_.count),
        groups_(blocks_, std::min(kLargestGroup, parts_of(blocks_, kLeastGroups))),
        multiplier_(ring, depth_.padded()) {
    const std::int64_t limbs = ring.limbs(), depth = depth_.padded();
    const Tensor a = reshape(pad(left, {{}, rows_.padding(), depth_.padding()}),
                             {limbs, rows_.count, rows_.length, depth});
    const Tensor b = reshape(pad(right, {{}, depth_.padding(), columns_.padding()}),
                             {limbs, depth, columns_.count, columns_.length});
    left_ = reshape(transpose(a, {0, 2, 1, 3}), {limbs, rows_.length, rows_.count * depth});
    right_ = reshape(b, {limbs, depth * columns_.count, columns_.length});

    const Tensor least = min(valuations(ring, a), {1}, {.keepdims = true}) +
                         transpose(min(valuations(ring, b), {2}));
    const Tensor vanishes = cast(reshape(least, {blocks_, depth}) >= ring.precision(), DType::i32);
    const Tensor live = depth - cast(sum(vanishes, {1}), DType::i64);
    const Tensor chunks = (live + (depth_.length - 1)) / depth_.length;
    const Tensor order = groups_.length == 1 ? iota(blocks_) : argsort(chunks);
    members_ = reshape(pick(order, iota(groups_.padded()), 0), {groups_.count, groups_.length});
    places_ = argsort(order);
    chunks_ = max(pick(chunks, members_, 0), {1});
    positions_ = argsort(vanishes);
  }

  /// Planar [m, n].
  Tensor product() const {
    const auto step = [&](const std::tuple<>& none, const std::pair<Tensor, Tensor>& group) {
      return std::pair{none, move_axis(group_product(group.first, group.second), 1, 0)};
    };
    const std::int64_t limbs = ring_.limbs();
    const Tensor sorted = reshape(scan(step, std::tuple{}, std::pair{members_, chunks_}).second,
                                  {groups_.padded(), limbs, rows_.length, columns_.length});
    const Tensor blocks =
        reshape(groups_.length == 1 ? sorted : pick(sorted, places_, 0),
                {rows_.count, columns_.count, limbs, rows_.length, columns_.length});
    const Tensor whole =
        reshape(transpose(blocks, {2, 0, 3, 1, 4}), {limbs, rows_.padded(), columns_.padded()});
    return slice(slice(whole, 1, 0, rows_.total), 2, 0, columns_.total);
  }

  /// The tiles that `product` leaves out, and their terms.
  std::vector<Tensor> skipped() const {
    const Tensor tiles =
        maximum(depth_.total - pick(chunks_, places_ / groups_.length, 0) * depth_.length, 0);
    const Tensor block = iota(blocks_);
    const Tensor area = rows_.lengths_of(block / columns_.count) *
                        columns_.lengths_of(remainder(block, columns_.count));
    return {sum(tiles), sum(tiles * area)};
  }

 private:
  // A large group fills a device, and a small one has members that are more alike.
  static constexpr std::int64_t kLargestGroup = 32, kLeastGroups = 16;

  /// More chunks waste less in the last one, but each adds kernels to compile.
  static std::int64_t chunk_length(std::int64_t depth) {
    constexpr std::int64_t kUsualLength = 128, kLeastChunks = 4, kMostChunks = 16;
    return parts_of(depth, std::clamp(depth / kUsualLength, kLeastChunks, kMostChunks));
  }

  /// Planar [members, rows, columns].
  Tensor group_product(const Tensor& members, const Tensor& chunks) const {
    const Tensor row = along_axis(members / columns_.count, 0, 2);
    const Tensor column = along_axis(remainder(members, columns_.count), 0, 2);
    const Tensor positions = pick(positions_, members, 0);
    const Tensor in_left = row * depth_.padded() + positions;
    const Tensor in_right = positions * columns_.count + column;
    std::vector<std::function<std::vector<Tensor>()>> by_chunks{[&] {
      return multiplier_.empty_sums({ring_.limbs(), groups_.length, rows_.length, columns_.length});
    }};
    for (std::int64_t count = 1; count <= depth_.count; ++count) {
      by_chunks.emplace_back([&, depth = count * depth_.length] {
        return multiplier_.sums(move_axis(pick(left_, slice(in_left, 1, 0, depth), 2), 2, 1),
                                pick(right_, slice(in_right, 1, 0, depth), 1),
                                matrix_contraction(columns_.length));
      });
    }
    return multiplier_.reduced(switch_on(chunks, by_chunks));
  }

  PadicRing ring_;
  Parts rows_, columns_, depth_;
  std::int64_t blocks_;
  Parts groups_;
  Multiplier multiplier_;
  /// The factors, each with one axis that runs over its blocks and the inner axis together.
  Tensor left_, right_;
  /// For each block: the inner axis with the positions that vanish last, and its place among the
  /// members of all groups.
  Tensor positions_, places_;
  /// For each group: its blocks, and the chunks that it multiplies.
  Tensor members_, chunks_;
};

}  // namespace
}  // namespace detail::modular

SkippingProduct skipping_matmul(const PadicTensor& left, const PadicTensor& right,
                                const SkipOptions& options) {
  using namespace detail;
  using namespace detail::modular;
  const PadicRing& ring = common_ring("skipping_matmul", left.ring(), right.ring());
  const Shape first = left.shape(), second = right.shape();
  if (first.rank() > 2 || second.rank() > 2)
    fail("skipping_matmul: the shapes are {} x {}; expected matrices or vectors", first, second);
  if (options.block < 1)
    fail("skipping_matmul: the block is {}; expected 1 or more", options.block);
  const Shape shape = product_shape(first, second);
  if (first.elements() == 0 || second.elements() == 0) {
    const PadicTensor product = matmul(left, right);
    const Tensor none = placed_like(product.limbs(), scalar(std::int64_t{0}));
    return {product, none, none};
  }

  const std::int64_t depth = first[-1];
  const std::int64_t rows = first.elements() / depth, columns = second.elements() / depth;
  std::vector<Tensor> skipped;
  const auto body = [&] {
    const Planar a = PadicHandles::planar(left).reshaped({1, rows, depth});
    const Planar b = PadicHandles::planar(right).reshaped({1, depth, columns});
    const SkippingPlan plan(ring, reshape(a.limbs, {ring.limbs(), rows, depth}),
                            reshape(b.limbs, {ring.limbs(), depth, columns}), options.block);
    skipped = plan.skipped();
    return Planar{plan.product(), matmul_precision(ring, a, b)}.reshaped(shape);
  };
  const PadicTensor product = computed(ring, body, &skipped);
  return {product, skipped[0], skipped[1]};
}

}  // namespace topos
