// The dense product [batch, rows, depth] x [batch, depth, columns], and so convolution. With
// `kSplit`, each chunk of the depth has its own blocks, and `add_chunks` then adds what they wrote.

#pragma once

#include "kernels/tile.hpp"

namespace topos::kernels {

template <class Config>
TOPOS_FN void matmul_tiled(const Memory& memory, const DenseOperands& operands) {
  using Index = typename Config::Index;
  using Block = Tile<Config>;
  constexpr Index kRows = Config::kRows;
  constexpr Index kTilesEach = Block::kRowTiles * Block::kColumnTiles;
  constexpr Index kTiles = ChunkRange<Config>::kLayers * Config::kBatch * kTilesEach;

  for (Index tile = block_in_grid(); tile < kTiles; tile += grid_blocks()) {
    // Which matrix of the result: the batch, and above it the chunk if they are split.
    const Index matrix = tile / kTilesEach;
    const Index batch = matrix % Config::kBatch;
    const Index first_row = tile / Block::kColumnTiles % Block::kRowTiles * Block::kRows;
    const Index first_column = tile % Block::kColumnTiles * Block::kColumns;
    Block block(
        memory,
        [&](u32 row) { return batch * kRows + line_within<kRows, Block::kRows>(first_row, row); },
        [&](u32 column) {
          return line_within<Config::kColumns, Block::kColumns>(first_column, column);
        },
        batch * Config::kDepth);
    const auto find_row = [&](int row, Index& start) {
      start = (matrix * kRows + first_row + row) * Config::kColumns;
      return kRows % Block::kRows == 0 || first_row + row < kRows;
    };
    const Index position = Config::kSplit ? matrix / Config::kBatch * Config::kChunk : 0;
    Block::write(memory, operands.result, block.sum(position), find_row, first_column);
  }
}

/// One thread an output, for matrices too small to fill a tile.
template <class Config>
TOPOS_FN void matmul_direct(const Memory& memory, const DenseOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Chunks = ChunkRange<Config>;
  constexpr Index kDepth = Config::kDepth;
  constexpr Index kColumns = Config::kColumns;
  constexpr Index kOutputs = Config::kBatch * Config::kRows * kColumns;
  const Result<Config> result(memory, operands.result);

  for (Index item = thread_in_grid(); item < Chunks::kLayers * kOutputs; item += grid_threads()) {
    const Index row = item % kOutputs / kColumns;
    const Line<Config, typename Config::Left> left(memory, row);
    const Line<Config, typename Config::Right> right(memory, item % kColumns);
    const Index first_of_matrix = row / Config::kRows * kDepth;
    Index position = item / kOutputs * Config::kChunk;
    T total = kNeutral<T>;
    for (Index chunk = 0; chunk < Chunks::kEach; ++chunk) {
      T sum = 0;
      const Index stop = lesser<Index>(position + Config::kChunk, kDepth);
      TOPOS_UNROLL_BY(8)
      for (; position < stop; ++position) {
        sum = math::fma(left[position], right[first_of_matrix + position], sum);
      }
      total = math::add(total, sum);
    }
    result.write(item, total);
  }
}

}  // namespace topos::kernels
