// One block's tile of a dense product, of which each thread keeps a patch in registers.
//
// Both factors pass through two buffers of shared memory, `kStep` positions at a time. While a step
// is multiplied the next is on its way from memory, and while a position is multiplied the next is
// on its way from the buffer, so there is one barrier a step and nothing waits behind it. Large
// products are bound by the multiply-add rate, and skinny ones by memory.
//
// Each sum runs in ascending position and starts afresh at each chunk, as the reference's does.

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
class Tile {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Left = Panel<Config, typename Config::Left, Config::kRowThreads, Config::kThreadRows>;
  using Right =
      Panel<Config, typename Config::Right, Config::kColumnThreads, Config::kThreadColumns>;

  static constexpr int kStep = Config::kStep;

  struct Buffer {
    typename Left::Shared left;
    typename Right::Shared right;
  };

  struct Fragments {
    typename Left::Fragment left;
    typename Right::Fragment right;
  };

 public:
  using Patch = Pack<typename Right::Fragment, Config::kThreadRows>;

  static constexpr int kRows = Left::kLength;
  static constexpr int kColumns = Right::kLength;
  static constexpr Index kRowTiles = parts<Index>(Config::kRows, kRows);
  static constexpr Index kColumnTiles = parts<Index>(Config::kColumns, kColumns);

  /// The two functions give the factors' lines for each row and column of the tile, even for those
  /// whose sums are not wanted. The right factor's matrix starts at `first_position`.
  template <class LeftLine, class RightLine>
  TOPOS_FN Tile(const Memory& memory, const LeftLine& left_line, const RightLine& right_line,
                Index first_position)
      : left_(memory, left_line, 0), right_(memory, right_line, first_position) {}

  /// The row of the tile that is a row of this thread's patch.
  TOPOS_FN static int row_of(int patch_row) { return Left::line_of(row_thread(), patch_row); }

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

  TOPOS_FN static void add(Patch& sums, const Patch& terms) {
    for_each_pack(
        [&](int row, int pack) { sums[row][pack] = add_packs(sums[row][pack], terms[row][pack]); });
  }

  /// The sums of this block's chunks, the first of which starts at `position`.
  TOPOS_FN Patch sum(Index position) {
    constexpr Index kChunks = ChunkRange<Config>::kEach;
    const Index end = lesser<Index>(position + kChunks * Config::kChunk, Config::kDepth);
    fetch(position);
    Fragments next = advance(position, end);

    Patch totals;
    for_each_pack(
        [&](int row, int pack) { totals[row][pack] = repeated<Right::kPack, T>(kNeutral<T>); });
    TOPOS_UNROLL_BY(1)
    for (Index chunk = 0; chunk < kChunks; ++chunk) {
      Patch sums = {};
      const Index stop = lesser<Index>(position + Config::kChunk, end);
      TOPOS_UNROLL_BY(1)
      for (; position < stop; position += kStep) {
        multiply_step(position, end, next, sums);
      }
      add(totals, sums);
    }
    simt::barrier();
    return totals;
  }

  /// `find_row(row, index)` says whether a row of the tile is in the result, and where that row of
  /// the result starts. Several values are computed before any is written, since no load of the
  /// epilogue could pass a write.
  template <class FindRow>
  TOPOS_FN static void write(const Memory& memory, Reference result, const Patch& totals,
                             const FindRow& find_row, Index first_column) {
    constexpr int kWidth = Config::kColumns % Right::kPack == 0 ? Right::kPack : 1;
    constexpr int kAcross = Config::kThreadColumns / kWidth;
    constexpr int kAll = Config::kThreadRows * kAcross;
    constexpr int kTogether = lesser(kAll, 8);
    using Stored = typename Config::Epilogue::Type;
    const typename Config::Epilogue epilogue(memory);
    auto* data = memory.at<Stored>(result);
    TOPOS_UNROLL
    for (int first = 0; first < kAll; first += kTogether) {
      Pack<Stored, kWidth> values[kTogether];
      Index indices[kTogether];
      bool exists[kTogether];
      TOPOS_UNROLL
      for (int item = 0; item < kTogether; ++item) {
        const int down = (first + item) / kAcross;
        const int across = (first + item) % kAcross * kWidth;
        const Index column = first_column + Right::line_of(column_thread(), across);
        Index start = 0;
        exists[item] = find_row(row_of(down), start) &&
                       (Config::kColumns % kColumns == 0 || column < Config::kColumns);
        indices[item] = exists[item] ? start + column : 0;
        Pack<T, kWidth> sums;
        TOPOS_UNROLL
        for (int element = 0; element < kWidth; ++element) {
          sums[element] = totals[down][across / Right::kPack][across % Right::kPack + element];
        }
        values[item] = epilogue(indices[item], sums);
      }
      TOPOS_UNROLL
      for (int item = 0; item < kTogether; ++item) {
        if (exists[item]) {
          write_pack(data + indices[item], values[item]);
        }
      }
    }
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

  /// That of the step from `first` on.
  TOPOS_FN static Buffer& buffer(Index first) {
    return simt::static_shared<Pack<Buffer, 2>>()[static_cast<u32>(first) / kStep % 2];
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
      for_each_pack([&](int row, int pack) { simt::settle(sums[row][pack]); });
      multiply(current, sums);
    }
    const Fragments last = next;
    next = advance(first + kStep, end);
    multiply(last, sums);
  }

  Left left_;
  Right right_;
};

/// `line` of a tile that starts at `first`, or the tile's first if that is `kCount` or more.
template <i64 kCount, int kTile, class Index>
TOPOS_FN Index line_within(Index first, u32 line) {
  return first + (kCount % kTile == 0 || first + line < kCount ? line : 0);
}

}  // namespace topos::kernels
