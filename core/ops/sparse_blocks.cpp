// Conversions to and from block CSR. Patterns are made on the host, and values move on their
// device.

#include <algorithm>
#include <ranges>

#include "core/ops/support.hpp"
#include "core/tensor/block_place.hpp"
#include "core/tensor/sparse.hpp"
#include "topos/block_sparse.hpp"

namespace topos {

using namespace detail;

namespace {

BlockSides checked_block(std::string_view operation, const Shape& block, const Shape& shape) {
  if (block.rank() != 2 || block.elements() == 0)
    fail("{}: the block is {}; expected two lengths of 1 or more", operation, block);
  check_sparse_sides(operation, block);
  if (shape[0] % block[0] != 0 || shape[1] % block[1] != 0) {
    fail("{}: blocks of {} do not tile a matrix of {}; pad it to multiples of their sides",
         operation, block, shape);
  }
  return {static_cast<std::int32_t>(block[0]), static_cast<std::int32_t>(block[1])};
}

/// The squares of `sides` that hold an entry of a pattern.
struct Covering {
  Covering(const Pattern& pattern, BlockSides sides) : square_of(pattern.entries()) {
    const std::vector<std::int32_t>& fine = pattern.columns();
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> columns;
    // The latest square in each column of squares.
    std::vector<std::int64_t> latest(pattern.width() / sides.columns, -1);
    for (std::int32_t row = 0; row < pattern.height(); row += sides.rows) {
      const std::int64_t first = offsets.back();
      const std::int64_t begin = pattern.offsets()[row];
      const std::int64_t end = pattern.offsets()[row + sides.rows];
      for (std::int64_t entry = begin; entry < end; ++entry) {
        const std::int32_t column = fine[entry] / sides.columns;
        if (std::exchange(latest[column], first) < first) columns.push_back(column);
      }
      std::sort(columns.begin() + first, columns.end());
      for (std::int64_t square = first; square < std::ssize(columns); ++square)
        latest[columns[square]] = square;
      for (std::int64_t entry = begin; entry < end; ++entry)
        square_of[entry] = latest[fine[entry] / sides.columns];
      offsets.push_back(std::ssize(columns));
    }
    squares = std::make_shared<const Pattern>(pattern.width() / sides.columns, std::move(offsets),
                                              std::move(columns));
  }

  PatternRef squares;
  /// For each entry of the pattern.
  std::vector<std::int64_t> square_of;
};

/// A strip is one row of one block. These are the places, among all the values' strips, of those of
/// each entry of `listed` in turn. `block_of` says which entry of `blocks` that is.
template <class BlockOf>
std::vector<std::int64_t> strips_by_block(const Pattern& listed, const Pattern& blocks,
                                          BlockSides sides, BlockOf block_of) {
  std::vector<std::int64_t> strips;
  strips.reserve(listed.entries() * sides.rows);
  for (std::int64_t line = 0; line < listed.height(); ++line) {
    for (auto entry = listed.offsets()[line]; entry < listed.offsets()[line + 1]; ++entry) {
      const BlockPlace place = place_of_block(blocks, sides, line, block_of(entry));
      for (std::int64_t row = 0; row < sides.rows; ++row)
        strips.push_back((place.first + row * place.row_stride) / sides.columns);
    }
  }
  return strips;
}

/// A vector of `slots` pieces of `length`. Each is the sum of the pieces of `values` that `targets`
/// sends to it, or else +0.
Tensor placed_pieces(const Tensor& values, const std::vector<std::int64_t>& targets,
                     std::int64_t slots, std::int64_t length) {
  const std::int64_t count = std::ssize(targets);
  if (count == slots && std::ranges::equal(targets, std::views::iota(std::int64_t{0}, slots)))
    return reshape(values, {slots * length});
  std::vector<bool> is_taken(slots);
  for (const std::int64_t target : targets) is_taken[target] = true;
  return as_one_operation([&] {
    // A sum that starts from -0 leaves a lone value's bits alone.
    const Tensor start = where(tensor(is_taken, {slots, 1}),
                               additive_identity({values.dtype(), {slots, length}}), 0);
    return reshape(scatter_add(start, tensor(targets, {count}), reshape(values, {count, length}), 0,
                               OutOfRange::clamp),
                   {slots * length});
  });
}

}  // namespace

SparseTensor block_csr(BlockArrays arrays, const Shape& shape) {
  check_sparse_sides("block_csr", shape);
  const Shape& given = arrays.blocks.shape();
  kNumbers.check("block_csr", arrays.blocks.dtype());
  if (given.rank() != 3 || given[0] != std::ssize(arrays.columns)) {
    fail(
        "block_csr: the blocks have the shape {}; expected [{}, rows, columns], one for each index",
        given, arrays.columns.size());
  }
  const BlockSides sides = checked_block("block_csr", {given[1], given[2]}, shape);
  const PatternRef listed =
      checked_pattern("block_csr, counting in blocks", std::move(arrays.offsets),
                      std::move(arrays.columns), {shape[0] / sides.rows, shape[1] / sides.columns});
  const Covering sorted(*listed, {1, 1});
  const std::vector<std::int64_t> strips = strips_by_block(
      *listed, *sorted.squares, sides, [&](std::int64_t entry) { return sorted.square_of[entry]; });
  return sparse_of(
      std::make_shared<const Pattern>(sorted.squares, sides),
      placed_pieces(arrays.blocks, strips, sorted.squares->entries() * sides.rows, sides.columns));
}

BlockArrays block_arrays(const SparseTensor& matrix) {
  const Pattern& pattern = *known_pattern("block_arrays", matrix);
  if (!pattern.block())
    fail("block_arrays: the matrix is in plain CSR; convert it with to_block_csr");
  const Pattern& blocks = *pattern.blocks();
  const BlockSides sides = *pattern.block();
  const std::vector<std::int64_t> strips = strips_by_block(blocks, blocks, sides, std::identity());
  return {blocks.offsets(), blocks.columns(), as_one_operation([&] {
            return pick(reshape(matrix.values(), {std::ssize(strips), sides.columns}),
                        tensor(strips, {blocks.entries(), sides.rows}));
          })};
}

SparseTensor to_block_csr(const SparseTensor& matrix, const Shape& block) {
  const Pattern& pattern = *known_pattern("to_block_csr", matrix);
  kNumbers.check("to_block_csr", matrix.dtype());
  const BlockSides sides = checked_block("to_block_csr", block, matrix.shape());
  if (pattern.block() == sides) return matrix;
  const Covering covering(pattern, sides);
  std::vector<std::int64_t> targets(pattern.entries());
  for (std::int32_t row = 0; row < pattern.height(); ++row) {
    for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
      const BlockPlace place =
          place_of_block(*covering.squares, sides, row / sides.rows, covering.square_of[entry]);
      targets[entry] = place.first + row % sides.rows * place.row_stride +
                       pattern.columns()[entry] % sides.columns;
    }
  }
  auto blocked = std::make_shared<const Pattern>(covering.squares, sides);
  return sparse_of(blocked, placed_pieces(matrix.values(), targets, blocked->entries(), 1));
}

SparseTensor to_csr(const SparseTensor& matrix) {
  if (!form_of(Handles::pattern(matrix)).block) return matrix;
  const Pattern& pattern = *known_pattern("to_csr", matrix);
  return sparse_of(
      std::make_shared<const Pattern>(pattern.width(), pattern.offsets(), pattern.columns()),
      matrix.values());
}

}  // namespace topos
