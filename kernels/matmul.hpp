// The dense product [batch, rows, depth] x [batch, depth, columns].
//
// A block computes one tile of the result, and a thread a patch of it in registers. Both factors
// pass through shared memory `kStep` positions at a time, while the next step's loads are in
// flight. Large products are bound by the multiply-add rate, and skinny ones by memory. Each sum
// runs in ascending position and starts afresh at each chunk, as the reference's does. With
// `kSplit`, each chunk has its own blocks, and `add_chunks` then adds what they wrote.

#pragma once

#include "kernels/expression.hpp"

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

/// One factor's part of a tile: `kThreads * kEach` rows of the left, or columns of the right.
template <class Config, int kThreads, int kEach, bool kAlongDepth>
class Panel {
  using T = typename Config::T;
  using Index = typename Config::Index;
  static constexpr int kStep = Config::kStep;

 public:
  static constexpr int kLength = kThreads * kEach;
  static constexpr int kPack = lesser(kEach, kPackOf<T>);
  static constexpr int kPacks = kEach / kPack;

  struct alignas(kPackBytes) Shared {
    /// The padding spreads a write along the depth over the banks.
    T values[kStep][kLength + kPack];
  };

  /// Where one of a thread's packs starts. Those of neighbouring threads are neighbours.
  TOPOS_FN static int start_of(int thread, int pack) { return (pack * kThreads + thread) * kPack; }

  /// `read(line, position)` gives an element, counted from the corner of the step.
  template <class Read>
  TOPOS_FN void fetch(const Read& read) {
    for_each_element(
        [&](int turn, int line, int position) { staged_[turn] = read(line, position); });
  }

  TOPOS_FN void publish(Shared& shared) const {
    for_each_element(
        [&](int turn, int line, int position) { shared.values[position][line] = staged_[turn]; });
  }

 private:
  static constexpr int kTurns = parts(kLength * kStep, Config::kThreads);

  template <class Body>
  TOPOS_FN static void for_each_element(const Body& body) {
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 element = turn * Config::kThreads + thread_in_block();
      if (kLength * kStep % Config::kThreads == 0 || element < kLength * kStep) {
        body(turn, kAlongDepth ? element / kStep : element % kLength,
             kAlongDepth ? element % kStep : element / kLength);
      }
    }
  }

  T staged_[kTurns];
};

template <class Config>
class MatmulTile {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Chunks = ChunkRange<Config>;
  using Left = Panel<Config, Config::kRowThreads, Config::kThreadRows, Config::kLeftAlongDepth>;
  using Right =
      Panel<Config, Config::kColumnThreads, Config::kThreadColumns, Config::kRightAlongDepth>;
  using Patch = Pack<T, Right::kPack>[Config::kThreadRows][Right::kPacks];

  static constexpr Index kRows = Config::kRows;
  static constexpr Index kDepth = Config::kDepth;
  static constexpr Index kColumns = Config::kColumns;
  static constexpr Index kRowTiles = parts<Index>(kRows, Left::kLength);
  static constexpr Index kColumnTiles = parts<Index>(kColumns, Right::kLength);

  struct Shared {
    typename Left::Shared left;
    typename Right::Shared right;
  };

 public:
  static constexpr Index kTiles = Chunks::kLayers * Config::kBatch * kRowTiles * kColumnTiles;

  TOPOS_FN MatmulTile(const Memory& memory, Index tile)
      : read_left_(memory),
        read_right_(memory),
        matrix_(tile / (kRowTiles * kColumnTiles)),
        first_row_(tile / kColumnTiles % kRowTiles * Left::kLength),
        first_column_(tile % kColumnTiles * Right::kLength) {}

  TOPOS_FN void run(const Memory& memory, Reference result) {
    Shared& shared = simt::static_shared<Shared>();
    Index position = matrix_ / Config::kBatch * Config::kChunk;
    const Index end = lesser<Index>(position + Chunks::kEach * Config::kChunk, kDepth);
    Patch totals;
    for_each_pack(
        [&](int row, int pack) { totals[row][pack] = repeated<Right::kPack, T>(kNeutral<T>); });
    fetch(position);
    TOPOS_UNROLL_BY(1)
    for (Index chunk = 0; chunk < Chunks::kEach; ++chunk) {
      Patch sums = {};
      const Index stop = lesser<Index>(position + Config::kChunk, end);
      TOPOS_UNROLL_BY(1)
      for (; position < stop; position += Config::kStep) {
        left_.publish(shared.left);
        right_.publish(shared.right);
        simt::barrier();
        if (position + Config::kStep < end) {
          fetch(position + Config::kStep);
        }
        multiply(shared, sums);
        simt::barrier();
      }
      for_each_pack([&](int row, int pack) {
        totals[row][pack] = add_packs(totals[row][pack], sums[row][pack]);
      });
    }
    write(Result<Config>(memory, result), totals);
  }

 private:
  TOPOS_FN static int row_thread() { return u32(thread_in_block()) / Config::kColumnThreads; }
  TOPOS_FN static int column_thread() { return u32(thread_in_block()) % Config::kColumnThreads; }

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

  /// Past the depth the factors are -0 and +0, whose product leaves every sum as it is.
  TOPOS_FN void fetch(Index first) {
    const Index batch = matrix_ % Config::kBatch;
    left_.fetch([&](int line, int offset) {
      const Index row = first_row_ + line;
      const Index position = first + offset;
      return row < kRows && position < kDepth
                 ? value_at(read_left_, (batch * kRows + row) * kDepth + position)
                 : kNeutral<T>;
    });
    right_.fetch([&](int line, int offset) {
      const Index column = first_column_ + line;
      const Index position = first + offset;
      return column < kColumns && position < kDepth
                 ? value_at(read_right_, (batch * kDepth + position) * kColumns + column)
                 : T{0};
    });
  }

  TOPOS_FN static void multiply(const Shared& shared, Patch& sums) {
    TOPOS_UNROLL_BY(8)
    for (int position = 0; position < Config::kStep; ++position) {
      Pack<T, Left::kPack> lefts[Left::kPacks];
      Pack<T, Right::kPack> rights[Right::kPacks];
      TOPOS_UNROLL
      for (int pack = 0; pack < Left::kPacks; ++pack) {
        lefts[pack] = read_pack<Left::kPack>(shared.left.values[position] +
                                             Left::start_of(row_thread(), pack));
      }
      TOPOS_UNROLL
      for (int pack = 0; pack < Right::kPacks; ++pack) {
        rights[pack] = read_pack<Right::kPack>(shared.right.values[position] +
                                               Right::start_of(column_thread(), pack));
      }
      for_each_pack([&](int row, int pack) {
        accumulate(sums[row][pack], lefts[row / Left::kPack][row % Left::kPack], rights[pack]);
      });
    }
  }

  TOPOS_FN void write(const Result<Config>& result, const Patch& totals) const {
    for_each_pack([&](int patch_row, int pack) {
      const Index row = first_row_ + Left::start_of(row_thread(), patch_row / Left::kPack) +
                        patch_row % Left::kPack;
      const Index column = first_column_ + Right::start_of(column_thread(), pack);
      const Index index = (matrix_ * kRows + row) * kColumns + column;
      if constexpr (kColumns % Right::kPack == 0) {
        if (row < kRows && column < kColumns) {
          result.write(index, totals[patch_row][pack]);
        }
      } else {
        TOPOS_UNROLL
        for (int lane = 0; lane < Right::kPack; ++lane) {
          if (row < kRows && column + lane < kColumns) {
            result.write(index + lane, totals[patch_row][pack][lane]);
          }
        }
      }
    });
  }

  typename Config::Left read_left_;
  typename Config::Right read_right_;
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
  const typename Config::Left left(memory);
  const typename Config::Right right(memory);
  const Result<Config> result(memory, operands.result);

  for (Index item = thread_in_grid(); item < Chunks::kLayers * kOutputs; item += grid_threads()) {
    const Index row = item % kOutputs / kColumns;
    const Index first_of_column = row / Config::kRows * kDepth * kColumns + item % kColumns;
    Index position = item / kOutputs * Config::kChunk;
    T total = kNeutral<T>;
    for (Index chunk = 0; chunk < Chunks::kEach; ++chunk) {
      T sum = 0;
      const Index stop = lesser<Index>(position + Config::kChunk, kDepth);
      TOPOS_UNROLL_BY(8)
      for (; position < stop; ++position) {
        sum = math::fma(value_at(left, row * kDepth + position),
                        value_at(right, first_of_column + position * kColumns), sum);
      }
      total = math::add(total, sum);
    }
    result.write(item, total);
  }
}

}  // namespace topos::kernels
