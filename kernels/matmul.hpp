// The dense product [batch, rows, depth] x [batch, depth, columns], and so convolution.
//
// A block computes one tile of the result, and a thread a patch of it in registers. Both factors
// pass through two buffers of shared memory, `kStep` positions at a time. While a step is
// multiplied the next is on its way from memory, and while a position is multiplied the next is on
// its way from the buffer, so there is one barrier a step and nothing waits behind it. Large
// products are bound by the multiply-add rate, and skinny ones by memory.
//
// Each sum runs in ascending position and starts afresh at each chunk, as the reference's does.
// With `kSplit`, each chunk has its own blocks, and `add_chunks` then adds what they wrote.

#pragma once

#include "kernels/panel.hpp"

namespace topos::kernels {

/// The chunks that one thread sums, and where its result goes.
template <class Config>
struct ChunkRange {
  using Index = typename Config::Index;

  static constexpr Index kAll = parts<Index>(Config::kDepth, Config::kChunk);
  /// How many results each output has.
  static constexpr Index kLayers = Config::kSplit ? kAll : 1;
  static constexpr Index kEach = kAll / kLayers;
};

template <class Config>
class MatmulTile {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Chunks = ChunkRange<Config>;
  using Left = Panel<Config, typename Config::Left, Config::kRowThreads, Config::kThreadRows>;
  using Right =
      Panel<Config, typename Config::Right, Config::kColumnThreads, Config::kThreadColumns>;
  using Patch = Pack<T, Right::kPack>[Config::kThreadRows][Right::kPacks];

  static constexpr int kStep = Config::kStep;
  static constexpr Index kRows = Config::kRows;
  static constexpr Index kDepth = Config::kDepth;
  static constexpr Index kColumns = Config::kColumns;
  static constexpr Index kRowTiles = parts<Index>(kRows, Left::kLength);
  static constexpr Index kColumnTiles = parts<Index>(kColumns, Right::kLength);

  struct Buffer {
    typename Left::Shared left;
    typename Right::Shared right;
  };

  struct Fragments {
    typename Left::Fragment left;
    typename Right::Fragment right;
  };

 public:
  static constexpr Index kTiles = Chunks::kLayers * Config::kBatch * kRowTiles * kColumnTiles;

  TOPOS_FN MatmulTile(const Memory& memory, Index tile)
      : matrix_(tile / (kRowTiles * kColumnTiles)),
        first_row_(tile / kColumnTiles % kRowTiles * Left::kLength),
        first_column_(tile % kColumnTiles * Right::kLength),
        left_(memory, batch() * kRows + first_row_, (batch() + 1) * kRows, 0),
        right_(memory, first_column_, kColumns, batch() * kDepth) {}

  TOPOS_FN void run(const Memory& memory, Reference result) {
    Index position = Config::kSplit ? matrix_ / Config::kBatch * Config::kChunk : 0;
    const Index end = lesser<Index>(position + Chunks::kEach * Config::kChunk, kDepth);
    fetch(position);
    Fragments next = advance(position, end);

    Patch totals;
    for_each_pack(
        [&](int row, int pack) { totals[row][pack] = repeated<Right::kPack, T>(kNeutral<T>); });
    TOPOS_UNROLL_BY(1)
    for (Index chunk = 0; chunk < Chunks::kEach; ++chunk) {
      Patch sums = {};
      const Index stop = lesser<Index>(position + Config::kChunk, end);
      TOPOS_UNROLL_BY(1)
      for (; position < stop; position += kStep) {
        multiply_step(position, end, next, sums);
      }
      for_each_pack([&](int row, int pack) {
        totals[row][pack] = add_packs(totals[row][pack], sums[row][pack]);
      });
    }
    write(memory, result, totals);
  }

 private:
  // Threads go down in pairs. Each then shares its columns with one neighbour and its rows with
  // another, which lets shared memory serve 16 threads' packs at once and not 8.
  static constexpr u32 kPair = lesser(Config::kRowThreads, 2);

  TOPOS_FN static int row_thread() {
    const u32 thread = thread_in_block();
    return thread / (kPair * Config::kColumnThreads) * kPair + thread % kPair;
  }
  TOPOS_FN static int column_thread() {
    return static_cast<u32>(thread_in_block()) / kPair % Config::kColumnThreads;
  }

  TOPOS_FN Index batch() const { return matrix_ % Config::kBatch; }

  /// That of the step from `first` on.
  TOPOS_FN static Buffer& buffer(Index first) {
    return simt::static_shared<Pack<Buffer, 2>>()[static_cast<u32>(first) / kStep % 2];
  }

  template <class Body>
  TOPOS_FN static void for_each_pack(const Body& body) {
    TOPOS_UNROLL
    for (int row = 0; row < Config::kThreadRows; ++row) {
      TOPOS_UNROLL
      for (int pack = 0; pack < Right::kPacks; ++pack) {
        body(row, pack);
      }
    }
  }

  TOPOS_FN void fetch(Index first) {
    left_.fetch(first);
    right_.fetch(first);
  }

  /// Past the depth the factors are -0 and +0, whose product leaves every sum as it is.
  TOPOS_FN void publish(Index first) const {
    left_.publish(buffer(first).left, first, kNeutral<T>);
    right_.publish(buffer(first).right, first, T{0});
  }

  TOPOS_FN static Fragments fragments(Index first, int offset) {
    return {Left::fragment(buffer(first).left, offset, row_thread()),
            Right::fragment(buffer(first).right, offset, column_thread())};
  }

  TOPOS_FN static void multiply(const Fragments& factors, Patch& sums) {
    for_each_pack([&](int row, int pack) {
      accumulate(sums[row][pack], factors.left[row / Left::kPack][row % Left::kPack],
                 factors.right[pack]);
    });
  }

  /// Publishes the step from `first` on, starts to load the one after it, and gives its first
  /// position. Compilers move loads down to their use unless the loop's end lies between. Past the
  /// `end` it repeats the last step: a branch would let them put off the multiply-adds, and spill.
  TOPOS_FN Fragments advance(Index first, Index end) {
    publish(first);
    fetch(lesser<Index>(first + kStep, (end - 1) / kStep * kStep));
    simt::barrier();
    return fragments(first, 0);
  }

  /// `next` holds the step's first position, and is left holding that of the step after it. Every
  /// read of this step's buffer comes before the barrier, so the next step may overwrite it.
  TOPOS_FN void multiply_step(Index first, Index end, Fragments& next, Patch& sums) {
    TOPOS_UNROLL
    for (int offset = 1; offset < kStep; ++offset) {
      const Fragments current = next;
      next = fragments(first, offset);
      multiply(current, sums);
    }
    const Fragments last = next;
    next = advance(first + kStep, end);
    multiply(last, sums);
  }

  /// Several rows are computed before any is written, since no load could pass a write.
  TOPOS_FN void write(const Memory& memory, Reference result, const Patch& totals) const {
    constexpr int kWidth = kColumns % Right::kPack == 0 ? Right::kPack : 1;
    constexpr int kAcross = Config::kThreadColumns / kWidth;
    constexpr int kAll = Config::kThreadRows * kAcross;
    constexpr int kTogether = lesser(kAll, 8);
    using Stored = typename Config::Store::Type;
    const typename Config::Store store(memory);
    Stored* data = memory.at<Stored>(result);
    TOPOS_UNROLL
    for (int first = 0; first < kAll; first += kTogether) {
      Pack<Stored, kWidth> values[kTogether];
      Index indices[kTogether];
      bool exists[kTogether];
      TOPOS_UNROLL
      for (int item = 0; item < kTogether; ++item) {
        const int down = (first + item) / kAcross;
        const int across = (first + item) % kAcross * kWidth;
        const Index row = first_row_ + Left::line_of(row_thread(), down);
        const Index column = first_column_ + Right::line_of(column_thread(), across);
        exists[item] = (kRows % Left::kLength == 0 || row < kRows) &&
                       (kColumns % Right::kLength == 0 || column < kColumns);
        indices[item] = exists[item] ? (matrix_ * kRows + row) * kColumns + column : 0;
        Pack<T, kWidth> sums;
        TOPOS_UNROLL
        for (int lane = 0; lane < kWidth; ++lane) {
          sums[lane] = totals[down][across / Right::kPack][across % Right::kPack + lane];
        }
        values[item] = store(indices[item], sums);
      }
      TOPOS_UNROLL
      for (int item = 0; item < kTogether; ++item) {
        if (exists[item]) {
          write_pack(data + indices[item], values[item]);
        }
      }
    }
  }

  /// Which matrix of the result: the batch, and above it the chunk if they are split.
  Index matrix_;
  Index first_row_;
  Index first_column_;
  Left left_;
  Right right_;
};

template <class Config>
TOPOS_FN void matmul_tiled(const Memory& memory, const DenseOperands& operands) {
  using Tile = MatmulTile<Config>;
  for (typename Config::Index tile = block_in_grid(); tile < Tile::kTiles; tile += grid_blocks()) {
    Tile(memory, tile).run(memory, operands.result);
    simt::barrier();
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
