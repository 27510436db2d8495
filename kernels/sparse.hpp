// The general sparse product, for any pattern. It is bound by its gathers from the dense factor.
//
// One thread sums one chunk of a line in stored order, so no thread has more than `kChunk` entries
// however uneven the lines are. A first launch (`kLaterChunks`) sums the chunks that are not first
// in their lines. The second sums the first chunks and adds the others in turn, as the reference
// does. Later chunks need no list: split the entries into spans of `kChunk`, and at most one later
// chunk starts in each span, in the line that holds the span's first entry.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

/// One launch's work. An item is a line or, with `kLaterChunks`, a span.
template <class Config>
class SparseItems {
  using T = typename Config::T;
  using Index = typename Config::Index;
  static constexpr Index kChunk = Config::kChunk;

 public:
  /// A run of entries.
  struct Range {
    Index begin;
    Index end;
  };

  TOPOS_FN SparseItems(const Memory& memory, const SparseOperands& operands)
      : offsets_(memory.at<const i64>(operands.offsets)),
        inputs_(memory.at<const i32>(operands.inputs)),
        order_(memory.at<const i64>(operands.order)),
        owners_(memory.at<const i32>(operands.owners)),
        values_(memory.at<const T>(operands.values)),
        partials_(memory.at<T>(operands.partials)) {}

  TOPOS_FN Index count() const {
    return Config::kLaterChunks ? parts<Index>(offsets_[Config::kOutputs], kChunk)
                                : Config::kOutputs;
  }

  /// The item's entries, from the chunk that it sums to the end of the line. It is empty for a
  /// span in which no later chunk starts.
  TOPOS_FN Range range(Index item) const {
    const Index line = Config::kLaterChunks ? owners_[item] : item;
    const Range whole{static_cast<Index>(offsets_[line]), static_cast<Index>(offsets_[line + 1])};
    if constexpr (Config::kLaterChunks) {
      const Index begin = item * kChunk + whole.begin % kChunk;
      return {begin > whole.begin ? lesser(begin, whole.end) : whole.end, whole.end};
    } else {
      return whole;
    }
  }

  TOPOS_FN Index input(Index entry) const { return inputs_[entry]; }

  TOPOS_FN T weight(Index entry) const {
    return values_[Config::kByColumns ? static_cast<Index>(order_[entry]) : entry];
  }

  /// Where the sum of the later chunk that starts at `entry` is kept.
  TOPOS_FN T* partial(Index entry, Index record) const {
    return partials_ + (entry / kChunk * Config::kPaddedRecords + record);
  }

  /// Passes on `sums`, those of the first chunk of `range`: a later chunk's are kept, and a line's
  /// are returned with its later chunks added.
  template <int N>
  TOPOS_FN Pack<T, N> join(Range range, Index record, Pack<T, N> sums) const {
    if constexpr (Config::kLaterChunks) {
      if (range.begin < range.end) {
        write_pack(partial(range.begin, record), sums);
      }
    } else {
      TOPOS_UNROLL_BY(4)
      for (Index entry = range.begin + kChunk; entry < range.end; entry += kChunk) {
        sums = add_packs(sums, read_pack<N>(partial(entry, record)));
      }
    }
    return sums;
  }

 private:
  const i64* offsets_;
  const i32* inputs_;
  const i64* order_;
  const i32* owners_;
  const T* values_;
  T* partials_;
};

/// The sums of one item for `kPack` records of `dense`, which is [inputs, kPaddedRecords].
template <class Config, class T, class Index>
TOPOS_FN Pack<T, Config::kPack> sum_item(const SparseItems<Config>& items, const T* dense,
                                         Index item, Index record) {
  constexpr int kPack = Config::kPack;
  const auto range = items.range(item);
  const auto sum_chunk = [&](Index begin) {
    Pack<T, kPack> sums = {};
    const Index end = lesser<Index>(begin + Config::kChunk, range.end);
    TOPOS_UNROLL_BY(4)
    for (Index entry = begin; entry < end; ++entry) {
      const Index position = items.input(entry) * Config::kPaddedRecords + record;
      accumulate(sums, items.weight(entry), read_pack<kPack>(dense + position));
    }
    return sums;
  };
  Pack<T, kPack> sums = sum_chunk(range.begin);
  if constexpr (Config::kSplit) {
    return items.join(range, record, sums);
  } else {
    for (Index entry = range.begin + Config::kChunk; entry < range.end; entry += Config::kChunk) {
      sums = add_packs(sums, sum_chunk(entry));
    }
    return sums;
  }
}

/// For many records, which are innermost in the dense factor. `kLanes` neighbouring threads share
/// an item and take `kPack` records each, so every gather is one contiguous run. Blocks that run
/// together share their records, whose inputs then stay in cache. Without `kSplit` a thread sums
/// its whole line: there are records enough to fill the device.
template <class Config>
TOPOS_FN void sparse_many(const Memory& memory, const SparseOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  constexpr int kPack = Config::kPack;
  constexpr int kTileItems = Config::kThreads / Config::kLanes;
  constexpr int kTileRecords = Config::kLanes * kPack;
  constexpr Index kRecords = Config::kRecords;
  const SparseItems<Config> items(memory, operands);
  const T* dense = memory.at<const T>(operands.dense);
  const Result<Config> result(memory, operands.result);
  const Index count = items.count();
  const Index item_tiles = parts(count, kTileItems);
  const u32 thread = thread_in_block();
  const u32 own_item = thread / Config::kLanes;
  const u32 own_record = thread % Config::kLanes * kPack;

  for (Index tile = block_in_grid(); tile < item_tiles * parts(kRecords, kTileRecords);
       tile += grid_blocks()) {
    const Index first_item = tile % item_tiles * kTileItems;
    const Index first_record = tile / item_tiles * kTileRecords;
    const Index item = first_item + own_item;
    const Index record = first_record + own_record;
    const bool is_inside = item < count && record < kRecords;
    const Pack<T, kPack> sums = is_inside ? sum_item(items, dense, item, record) : Pack<T, kPack>{};

    if constexpr (!Config::kLaterChunks && !Config::kRight) {
      if (is_inside) {
        result.write(item * kRecords + record, sums);
      }
    } else if constexpr (!Config::kLaterChunks) {
      // The result has its outputs innermost, so the tile is transposed on its way out.
      struct Shared {
        T values[kTileRecords][kTileItems + 1];
      };
      auto& transposed = simt::static_shared<Shared>().values;
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        transposed[own_record + element][own_item] = sums[element];
      }
      simt::barrier();
      const u32 column = thread % kTileItems;
      for (u32 row = thread / kTileItems; row < kTileRecords; row += Config::kLanes) {
        if (first_record + row < kRecords && first_item + column < count) {
          result.write((first_record + row) * count + first_item + column, transposed[row][column]);
        }
      }
      simt::barrier();
    }
  }
}

/// For a few records, where a thread that walked its own line would read the pattern uncoalesced.
/// The block loads a window of `kWindow` entries from each of its items, with the inputs that they
/// read, and one thread for each item and record then extends its sum from shared memory.
template <class Config>
TOPOS_FN void sparse_few(const Memory& memory, const SparseOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Range = typename SparseItems<Config>::Range;
  constexpr int kTileItems = Config::kTileItems;
  constexpr int kWindow = Config::kWindow;
  constexpr int kRecords = Config::kRecords;
  static_assert(kTileItems * kRecords <= Config::kThreads && Config::kChunk % kWindow == 0);
  struct Shared {
    Range ranges[kTileItems];
    T weights[kTileItems][kWindow + 1];
    T inputs[kRecords][kTileItems][kWindow + 1];
  };
  Shared& shared = simt::static_shared<Shared>();
  const SparseItems<Config> items(memory, operands);
  const T* dense = memory.at<const T>(operands.dense);
  const Result<Config> result(memory, operands.result);
  const Index count = items.count();
  const u32 thread = thread_in_block();
  const u32 own_item = thread % kTileItems;
  const u32 own_record = thread / kTileItems;

  // An entry past its item's end reads the first of all instead. With no branch, and no store
  // before the last load, the whole window takes two waits for memory.
  const auto load_window = [&](Index done) {
    constexpr int kTurns = kTileItems * kWindow / Config::kThreads;
    const u32 column = thread % kWindow;
    const auto item_at = [&](int turn) { return (turn * Config::kThreads + thread) / kWindow; };
    Index sources[kTurns];
    T weights[kTurns];
    T inputs[kTurns][kRecords];
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const Range range = shared.ranges[item_at(turn)];
      const Index entry = range.begin + done + column < range.end ? range.begin + done + column : 0;
      sources[turn] = items.input(entry);
      weights[turn] = items.weight(entry);
    }
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const Index input = sources[turn];
      TOPOS_UNROLL
      for (int record = 0; record < kRecords; ++record) {
        inputs[turn][record] = dense[Config::kRight ? record * Index{Config::kInputs} + input
                                                    : input * kRecords + record];
      }
    }
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      shared.weights[item_at(turn)][column] = weights[turn];
      TOPOS_UNROLL
      for (int record = 0; record < kRecords; ++record) {
        shared.inputs[record][item_at(turn)][column] = inputs[turn][record];
      }
    }
  };

  for (Index first = block_in_grid() * kTileItems; first < count;
       first += grid_blocks() * kTileItems) {
    const Index item = first + own_item;
    const bool is_inside = item < count && own_record < kRecords;
    const Range range = is_inside ? items.range(item) : Range{};
    const Index length = lesser<Index>(range.end - range.begin, Config::kChunk);
    if (own_record == 0) {
      shared.ranges[own_item] = range;
    }
    Pack<T, 1> sum = {};
    for (Index done = 0; simt::barrier_or(done < length); done += kWindow) {
      load_window(done);
      simt::barrier();
      if (done < length) {
        TOPOS_UNROLL
        for (u32 column = 0; column < kWindow; ++column) {
          const T longer = math::fma(shared.weights[own_item][column],
                                     shared.inputs[own_record][own_item][column], sum[0]);
          sum[0] = column < length - done ? longer : sum[0];
        }
      }
    }
    if (is_inside) {
      sum = items.join(range, own_record, sum);
      if constexpr (!Config::kLaterChunks) {
        result.write(Config::kRight ? own_record * count + item : item * kRecords + own_record,
                     sum);
      }
    }
  }
}

}  // namespace topos::kernels
