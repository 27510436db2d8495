// A dense product at the entries of block CSR. It is bound by its loads from L1.
//
// `kLanes` neighbouring threads take `kTileRows` x `kTileColumns` entries of one block, and each
// keeps its share of every entry's chains. Together they read whole sectors, and each load serves a
// row or column of the tile. The chains are halved across the threads first and then within each,
// which is the reference's order.

#pragma once

#include "kernels/sampled.hpp"

namespace topos::kernels {

/// The terms that `kOwn` neighbouring chains take from `row`, from `first` on.
template <class Config, int kOwn, class T, class Index>
TOPOS_FN Pack<T, kOwn> chain_terms(const T* row, Index first) {
  constexpr int kPack = Config::kPack;
  Pack<T, kOwn> terms;
  TOPOS_UNROLL
  for (int chain = 0; chain < kOwn; chain += kPack) {
    const auto some =
        first + chain < Config::kDepth ? read_pack<kPack>(row + first + chain) : Pack<T, kPack>{};
    TOPOS_UNROLL
    for (int element = 0; element < kPack; ++element) {
      terms[chain + element] = some[element];
    }
  }
  return terms;
}

template <class Config>
TOPOS_FN void block_sampled(const Memory& memory, const SampledOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  constexpr int kLanes = Config::kLanes;
  constexpr int kOwn = Config::kChains / kLanes;
  constexpr int kTileRows = Config::kTileRows;
  constexpr int kTileColumns = Config::kTileColumns;
  constexpr Index kHeight = Config::kBlockRows;
  constexpr Index kWidth = Config::kBlockColumns;
  constexpr Index kTilesInRow = parts<Index>(kWidth, kTileColumns);
  constexpr Index kTilesInBlock = parts<Index>(kHeight, kTileRows) * kTilesInRow;
  constexpr int kTeams = Config::kThreads / kLanes;
  const i64* offsets = memory.at<const i64>(operands.offsets);
  T* result = memory.at<T>(operands.result);
  const auto blocks = static_cast<Index>(offsets[Config::kRows]);
  const Index tiles = blocks * kTilesInBlock;
  const int lane = thread_in_block() % kLanes;

  for (Index first = block_in_grid() * kTeams; first < tiles; first += grid_blocks() * kTeams) {
    // Threads past the end repeat the last tile, since a shuffle needs the whole warp.
    const Index own_tile = first + thread_in_block() / kLanes;
    const Index tile = lesser<Index>(own_tile, tiles - 1);
    const Index block = tile / kTilesInBlock;
    const Index top = tile % kTilesInBlock / kTilesInRow * kTileRows;
    const Index edge = tile % kTilesInRow * kTileColumns;
    const Index line = row_of<Config>(block, offsets, memory.at<const i32>(operands.owners));
    const auto column = static_cast<Index>(memory.at<const i32>(operands.columns)[block]);
    const T* left = memory.at<const T>(operands.left) + line * kHeight * Config::kDepth;
    const T* right = memory.at<const T>(operands.right) + column * kWidth * Config::kDepth;

    Pack<T, kOwn> sums[kTileRows][kTileColumns] = {};
    TOPOS_UNROLL_BY(1)
    for (Index done = 0; done < Config::kDepth; done += Config::kChains) {
      Pack<T, kOwn> others[kTileColumns];
      TOPOS_UNROLL
      for (int j = 0; j < kTileColumns; ++j) {
        others[j] = chain_terms<Config, kOwn>(
            right + lesser<Index>(edge + j, kWidth - 1) * Config::kDepth, done + lane * kOwn);
      }
      TOPOS_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        const auto terms = chain_terms<Config, kOwn>(
            left + lesser<Index>(top + i, kHeight - 1) * Config::kDepth, done + lane * kOwn);
        TOPOS_UNROLL
        for (int j = 0; j < kTileColumns; ++j) {
          TOPOS_UNROLL
          for (int chain = 0; chain < kOwn; ++chain) {
            sums[i][j][chain] = math::fma(terms[chain], others[j][chain], sums[i][j][chain]);
          }
        }
      }
    }

    const auto start = static_cast<Index>(offsets[line]);
    const Index length = static_cast<Index>(offsets[line + 1]) - start;
    TOPOS_UNROLL
    for (int entry = 0; entry < kTileRows * kTileColumns; ++entry) {
      const int i = entry / kTileColumns;
      const int j = entry % kTileColumns;
      TOPOS_UNROLL
      for (int half = kLanes / 2; half > 0; half /= 2) {
        TOPOS_UNROLL
        for (int chain = 0; chain < kOwn; ++chain) {
          T& sum = sums[i][j][chain];
          sum = math::add(sum, simt::shuffle_xor(sum, half));
        }
      }
      if (entry % kLanes == lane && own_tile < tiles && top + i < kHeight && edge + j < kWidth) {
        const Index strip = start * (kHeight - 1) + block + (top + i) * length;
        result[strip * kWidth + edge + j] = reduce_chains(sums[i][j]);
      }
    }
  }
  for (Index entry = blocks * kHeight * kWidth + thread_in_grid(); entry < Config::kCapacity;
       entry += grid_threads()) {
    result[entry] = T{};
  }
}

}  // namespace topos::kernels
