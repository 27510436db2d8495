// One stage of a sparse chain: a block carries a tile of records through the stage's layers in
// shared memory, and lists those that are still alive for the next stage, which tiles them anew.
//
// A layer has two phases. In the product a thread takes one bundle and all of the tile's records,
// so that a weight or an index is loaded once for up to 16 of them (two threads halve a shared
// bundle's records). It writes `sums`, which the activation then turns into the next layer's
// `rows`.
//
// The product is bound by shared memory, which serves eight threads' packs at once if they lie in
// eight different columns of 16 bytes. Threads gather from unrelated rows, so a row holds
// `kCopies` copies of the tile to span all the columns, and thread t takes its pack p from column
// t ^ p. No pattern can then cause a bank conflict. Where memory is short, there are fewer copies.

#pragma once

#include "kernels/chain_bundle.hpp"

namespace topos::kernels {

/// Bit n is set if `holds(n)`.
template <int kBits, class Predicate>
TOPOS_FN u32 mask_where(const Predicate& holds) {
  u32 mask = 0;
  TOPOS_UNROLL
  for (int bit = 0; bit < kBits; ++bit) {
    mask |= holds(bit) ? 1U << bit : 0;
  }
  return mask;
}

/// A tile in shared memory, as one thread sees it.
template <class Config>
class ChainTile {
  using T = typename Config::T;
  static constexpr int kPack = kPackOf<T>;
  static constexpr int kPacks = Config::kPacks;
  static constexpr int kColumns = kPacks * Config::kCopies;

 public:
  static constexpr int kRecords = kPacks * kPack;

  /// The memory is `rows`, then `sums`, then a mark for each record.
  TOPOS_FN explicit ChainTile(u32 width)
      : rows_(simt::dynamic_shared<T>()),
        sums_(rows_ + width * kColumns * kPack),
        marks_(reinterpret_cast<i32*>(sums_ + width * kRecords)),
        thread_(thread_in_block()) {}

  // What BundleProduct asks for.

  TOPOS_FN const T* input(u32 neuron, int pack) const {
    return rows_ + neuron * (kColumns * kPack) + (thread_ ^ pack) % kColumns * kPack;
  }
  TOPOS_FN T* output(u32 neuron, int pack) const {
    return sums_ + neuron * kRecords + (thread_ ^ pack) % kPacks * kPack;
  }
  TOPOS_FN Records<Config> finish(u32 /*neuron*/, const Records<Config>& sums) const {
    return sums;
  }

  // Outside the product, a thread keeps to one pack of records and strides over the neurons.

  TOPOS_FN int own_record(int own) const { return thread_ % kPacks * kPack + own; }

  /// Calls `write(neuron, read(neuron))`, with `kInFlight` reads before the first write.
  template <int kInFlight, class Read, class Write>
  TOPOS_FN void for_each_neuron(u32 neurons, const Read& read, const Write& write) const {
    constexpr u32 kStride = Config::kThreads / kPacks;
    TOPOS_UNROLL_BY(1)
    for (u32 first = thread_ / kPacks; first < neurons; first += kInFlight * kStride) {
      Records<Config> values[kInFlight];
      TOPOS_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const u32 neuron = first + turn * kStride;
        values[turn] = read(neuron < neurons ? neuron : first);
      }
      TOPOS_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        if (const u32 neuron = first + turn * kStride; neuron < neurons) {
          write(neuron, values[turn]);
        }
      }
    }
  }

  /// Sets `rows` to `values(neuron)`. Bit n of the result tells whether the thread's record n had
  /// a value that is not zero.
  template <class Values>
  TOPOS_FN u32 fill(u32 neurons, const Values& values) const {
    // A union of bits without the signs, which costs one instruction a value.
    Pack<math::Bits<T>, kPack> seen = {};
    constexpr int kInFlight = 4;
    for_each_neuron<kInFlight>(neurons, values, [&](u32 neuron, const Records<Config>& records) {
      TOPOS_UNROLL
      for (int copy = 0; copy < Config::kCopies; ++copy) {
        write_pack(own_copy(neuron, copy), records);
      }
      TOPOS_UNROLL
      for (int own = 0; own < kPack; ++own) {
        seen[own] |= math::bit_cast<math::Bits<T>>(records[own]) & math::Format<T>::kMagnitude;
      }
    });
    return mask_where<kPack>([&](int own) { return seen[own] != 0; });
  }

  TOPOS_FN Records<Config> own_values(u32 neuron) const {
    return read_pack<kPack>(own_copy(neuron, 0));
  }

  /// Runs a layer on `rows`, and returns what `fill` does. A barrier must follow.
  TOPOS_FN u32 run_layer(const char* packed, const PackedLayer& layer) const {
    constexpr int kSharers = parts(kPacks, kSharedPacks);
    for (int bundle = thread_ / kSharers; bundle < layer.shared.count;
         bundle += Config::kThreads / kSharers) {
      BundleProduct<Config, kSharedMembers, kSharers>(packed, layer.shared, bundle).run(*this);
    }
    // From the other end of the block, whose threads had the fewest shared bundles.
    for (int bundle = thread_ ^ (Config::kThreads - kSliceBundles); bundle < layer.single.count;
         bundle += Config::kThreads) {
      BundleProduct<Config, 1>(packed, layer.single, bundle).run(*this);
    }
    u32 nonzero = 0;
    // The activation's parameters are on their way while the block waits.
    Config::with_activation(layer.activation, LayerParameters(packed, layer), [&](auto activation) {
      simt::barrier();
      nonzero = fill(layer.outputs, [&](u32 neuron) {
        return activate(activation, neuron, read_pack<kPack>(output(neuron, 0)));
      });
    });
    return nonzero;
  }

  /// Set for each record of the tile that is alive.
  TOPOS_FN i32& mark(int record) const { return marks_[record]; }

 private:
  TOPOS_FN T* own_copy(u32 neuron, int copy) const {
    return rows_ + neuron * (kColumns * kPack) + (thread_ ^ (copy * kPacks)) % kColumns * kPack;
  }

  T* rows_;
  T* sums_;
  i32* marks_;
  u32 thread_;
};

template <class Config>
class ChainStage {
  using T = typename Config::T;
  using Tile = ChainTile<Config>;
  static constexpr int kPack = kPackOf<T>;

 public:
  TOPOS_FN ChainStage(const Memory& memory, const ChainStageOperands& operands)
      : memory_(memory),
        operands_(operands),
        packed_(memory.at<const char>(operands.packed)),
        tile_(operands.width),
        count_(operands.first_layer == 0 ? operands.records
                                         : *memory.at<const i64>(operands.entering.count)) {}

  TOPOS_FN void run() const {
    for (i64 first = i64{block_in_grid()} * Tile::kRecords; first < count_;
         first += i64{grid_blocks()} * Tile::kRecords) {
      run_tile(first);
    }
  }

 private:
  TOPOS_FN const PackedLayer& layer_at(int layer) const {
    return reinterpret_cast<const PackedLayer*>(packed_)[layer];
  }

  /// The empty places of the last tile repeat its last record, so that loads need no test.
  TOPOS_FN i64 record_in(i64 place) const {
    const i64 slot = lesser(place, count_ - 1);
    return operands_.first_layer == 0 ? slot
                                      : memory_.at<const i64>(operands_.entering.records)[slot];
  }

  TOPOS_FN Pack<i64, kPack> own_records(i64 first_slot) const {
    Pack<i64, kPack> records;
    TOPOS_UNROLL
    for (int own = 0; own < kPack; ++own) {
      records[own] = record_in(first_slot + tile_.own_record(own));
    }
    return records;
  }

  TOPOS_FN void run_tile(i64 first_slot) const {
    const int occupied = static_cast<int>(lesser<i64>(count_ - first_slot, Tile::kRecords));
    const u32 present =
        mask_where<kPack>([&](int own) { return tile_.own_record(own) < occupied; });
    if (thread_in_block() < Tile::kRecords) {
      tile_.mark(thread_in_block()) = 0;
    }
    u32 nonzero = load(first_slot) & present;
    int layer = static_cast<int>(operands_.first_layer);
    while ((simt::barrier_or(nonzero != 0) || layer < operands_.first_droppable) &&
           layer < operands_.stop_layer) {
      nonzero = tile_.run_layer(packed_, layer_at(layer)) & present;
      ++layer;
    }
    if (thread_in_block() == 0) {
      const i64 edges = layer_at(layer).edges_before - layer_at(operands_.first_layer).edges_before;
      simt::atomic_add(memory_.at<i64>(operands_.edges), edges * occupied);
    }
    const bool is_through = layer == operands_.layers;
    const u32 alive = is_through ? present : list_survivors(first_slot, nonzero);
    write(is_through ? RecordView{operands_.result} : RecordView{operands_.parked}, layer,
          first_slot, alive, [&](u32 neuron) { return tile_.own_values(neuron); });
    if (!is_through && operands_.fill != Fill::none) {
      const T* dead_result = memory_.at<const T>(operands_.dead_result);
      write(operands_.result, operands_.layers, first_slot,
            operands_.fill == Fill::every ? present : present & ~alive,
            [&](u32 neuron) { return repeated<kPack>(dead_result[neuron]); });
    }
  }

  TOPOS_FN u32 load(i64 first_slot) const {
    const RecordView& view = operands_.source;
    const T* source = memory_.at<const T>(view.base);
    const Pack<i64, kPack> records = own_records(first_slot);
    return tile_.fill(layer_at(operands_.first_layer).inputs, [&](u32 neuron) {
      Records<Config> values;
      TOPOS_UNROLL
      for (int own = 0; own < kPack; ++own) {
        values[own] = source[records[own] * view.record_stride + neuron * view.neuron_stride];
      }
      return values;
    });
  }

  /// Writes `values(neuron)` for the thread's records in `mask`, as wide as they enter `layer`.
  template <class Values>
  TOPOS_FN void write(RecordView view, int layer, i64 first_slot, u32 mask,
                      const Values& values) const {
    if (mask == 0) {
      return;
    }
    T* target = memory_.at<T>(view.base);
    const Pack<i64, kPack> records = own_records(first_slot);
    tile_.template for_each_neuron<1>(
        layer_at(layer).inputs, values, [&](u32 neuron, const Records<Config>& pack) {
          TOPOS_UNROLL
          for (int own = 0; own < kPack; ++own) {
            if ((mask >> own & 1) != 0) {
              target[records[own] * view.record_stride + neuron * view.neuron_stride] = pack[own];
            }
          }
        });
  }

  /// Lists the records in which any thread saw a value that is not zero, and gives this thread's.
  TOPOS_FN u32 list_survivors(i64 first_slot, u32 nonzero) const {
    TOPOS_UNROLL
    for (int own = 0; own < kPack; ++own) {
      if ((nonzero >> own & 1) != 0) {
        tile_.mark(tile_.own_record(own)) = 1;
      }
    }
    simt::barrier();
    const u32 alive = mask_where<kPack>([&](int own) { return tile_.mark(tile_.own_record(own)); });
    if (thread_in_block() < Tile::kRecords && tile_.mark(thread_in_block()) != 0) {
      const i64 slot = simt::atomic_add(memory_.at<i64>(operands_.leaving.count), 1);
      memory_.at<i64>(operands_.leaving.records)[slot] = record_in(first_slot + thread_in_block());
    }
    simt::barrier();
    return alive;
  }

  const Memory& memory_;
  const ChainStageOperands& operands_;
  const char* packed_;
  Tile tile_;
  i64 count_;
};

template <class Config>
TOPOS_FN void chain_stage(const Memory& memory, const ChainStageOperands& operands) {
  ChainStage<Config>(memory, operands).run();
}

/// Empties the stages' lists.
template <class Config>
TOPOS_FN void clear(const Memory& memory, const ClearOperands& operands) {
  for (i64 word = thread_in_grid(); word < operands.count; word += grid_threads()) {
    memory.at<i64>(operands.words)[word] = 0;
  }
}

}  // namespace topos::kernels
