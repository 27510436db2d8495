// A whole circuit in one launch. The kernel is an interpreter, so its text is the same for every
// circuit, and it is compiled once.
//
// A block takes a tile of records through all the instructions, with the live values in shared
// memory if they fit, records innermost. Its threads are `workers` groups of `width`. A thread has
// `kPack` records, and the workers share each stage's operations, with a barrier after it. So one
// worker means a thread for a few records and no waiting, and a width of 1 a block for one record.
//
// It is bound by issuing instructions, and by a load for each term and a store for each operation.
// Each sum is the reference's, since one thread takes a form's terms in turn and rounds each
// product.

#pragma once

#include "kernels/circuit_format.hpp"
#include "kernels/common.hpp"

namespace topos::kernels {

template <class Config>
class CircuitThread {
 public:
  TOPOS_FN CircuitThread(const Memory& memory, const CircuitOperands& operands)
      : memory_(memory),
        operands_(operands),
        tables_(memory.at<const u32>(operands.tables)),
        stride_bytes_(static_cast<u32>(operands.stride * sizeof(f32))),
        workers_(static_cast<u32>(operands.workers)),
        width_(static_cast<u32>(operands.width)) {
    if constexpr (Config::kInSharedMemory) {
      tile_ = simt::dynamic_shared<f32>();
    } else {
      tile_ =
          memory.at<f32>(operands.workspace) + operands.slots * operands.stride * block_in_grid();
    }
    first_slot_ = tile_ + (thread_in_block() & (width_ - 1)) * kPack;
  }

  TOPOS_FN void run() {
    const u32 worker = thread_in_block() / width_;
    if (worker == 0) write(kZeroSlot, repeated<kPack>(0.0F));
    simt::barrier();
    const i64 tile_records = width_ * kPack;
    for (i64 first = block_in_grid() * tile_records; first < operands_.records;
         first += grid_blocks() * tile_records) {
      walk(memory_.at<const Instruction>(operands_.instructions) + worker, first);
    }
  }

 private:
  static constexpr int kPack = Config::kPack;
  using Values = Pack<f32, kPack>;

  TOPOS_FN static Instruction fetch(const Instruction* place) {
    constexpr int kWords = sizeof(Instruction) / sizeof(u32);
    return __builtin_bit_cast(Instruction, read_pack<kWords>(reinterpret_cast<const u32*>(place)));
  }

  TOPOS_FN void walk(const Instruction* next, i64 first_record) const {
    const Instruction* end = next + operands_.steps * workers_;
    Values sum = repeated<kPack>(0.0F);
    Values left = sum;
    while (next != end) {
      const Instruction now = fetch(next);
      if ((now.control & Instruction::kUsesTables) == 0) {
        next = walk_arithmetic(next, sum, left);
        continue;
      }
      const Action action = compute<true>(now, sum, left);
      if (action >= Action::load) {
        transfer(action, now, first_record);
      } else if (action >= Action::lookup) {
        write(now.control >> Instruction::kTargetShift, from_table(action, now, sum));
      }
      if ((now.control & Instruction::kEndsStage) != 0) simt::barrier();
      next += workers_;
    }
  }

  /// Runs up to the next step that uses a table, as the last of all does. Instructions come from
  /// the L2 cache, which takes several steps' time, so they wait in a ring of registers.
  TOPOS_FN const Instruction* walk_arithmetic(const Instruction* next, Values& sum,
                                              Values& left) const {
    Instruction ring[kFetchedSteps];
    TOPOS_UNROLL
    for (int place = 0; place < kFetchedSteps; ++place, next += workers_) {
      ring[place] = fetch(next);
    }
    for (;;) {
      TOPOS_UNROLL
      for (int place = 0; place < kFetchedSteps; ++place, next += workers_) {
        const u32 control = ring[place].control;
        if ((control & Instruction::kUsesTables) != 0) return next - kFetchedSteps * workers_;
        compute<false>(ring[place], sum, left);
        ring[place] = fetch(next);
        if ((control & Instruction::kEndsStage) != 0) simt::barrier();
      }
    }
  }

  /// This thread's records in a slot.
  TOPOS_FN f32* place_of(u32 slot) const {
    return reinterpret_cast<f32*>(reinterpret_cast<char*>(first_slot_) + slot * stride_bytes_);
  }
  TOPOS_FN Values read(u32 slot) const { return read_pack<kPack>(place_of(slot)); }
  TOPOS_FN void write(u32 slot, const Values& values) const { write_pack(place_of(slot), values); }

  /// Adds the terms, and does the action unless it has a table. Without one, the spare terms change
  /// nothing, and adding them takes fewer instructions than testing for them.
  template <bool kMayHaveTable>
  TOPOS_FN Action compute(const Instruction& now, Values& sum, Values& left) const {
    const Action action = action_of(now);
    const int terms =
        kMayHaveTable ? now.control >> Instruction::kTermsShift & 3 : Instruction::kTerms;
    if ((now.control & Instruction::kContinues) == 0) sum = repeated<kPack>(now.bias);
    TOPOS_UNROLL
    for (int term = 0; term < Instruction::kTerms; ++term) {
      if (term >= terms) continue;
      const Values input = read(now.slots[term]);
      TOPOS_UNROLL
      for (int i = 0; i < kPack; ++i) {
        sum[i] = math::add(sum[i], math::multiply(now.weights[term], input[i]));
      }
    }
    if (action == Action::hold) left = sum;
    if (action >= Action::store && (!kMayHaveTable || action < Action::lookup))
      write(now.control >> Instruction::kTargetShift, finished(action, sum, left));
    return action;
  }

  /// Workers that share a warp differ in their actions, so the commonest take no branch.
  TOPOS_FN static Values finished(Action action, Values sum, const Values& left) {
    TOPOS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      if ((action == Action::relu || action == Action::reglu) && sum[i] <= 0) sum[i] = 0;
      if (action == Action::reglu) sum[i] = math::multiply(left[i], sum[i]);
    }
    if (action <= Action::reglu) return sum;
    if (action == Action::boolean) {
      return add_packs(add_packs(sum, repeated<kPack>(kBooleanShift)),
                       repeated<kPack>(-kBooleanShift));
    }
    TOPOS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const bool passes = sum[i] > 0 || (sum[i] == 0 && action == Action::if_not_negative);
      sum[i] = action == Action::product ? math::multiply(left[i], sum[i]) : passes ? left[i] : 0;
    }
    return sum;
  }

  TOPOS_FN Values from_table(Action action, const Instruction& now, Values sum) const {
    const u32* table = tables_ + now.slots[2];
    const f32 length = now.weights[2];
    if (action >= Action::locate) return resolved(action, table, static_cast<int>(length));
    const Values index = action == Action::gather ? read(now.slots[0]) : sum;
    Values found;
    TOPOS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      // NaN takes the place below the table.
      const u32 entry = table[index[i] >= 0 ? static_cast<int>(lesser(index[i], length)) + 1 : 0];
      found[i] = action == Action::lookup ? math::bit_cast<f32>(entry) : place_of(entry)[i];
      if (math::native::is_nan(index[i])) found[i] = index[i];
    }
    if (action != Action::gather) return found;
    const Values mass = now.slots[1] == kZeroSlot ? repeated<kPack>(1.0F) : read(now.slots[1]);
    TOPOS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      sum[i] = math::add(sum[i], math::multiply(found[i], mass[i]));
    }
    return sum;
  }

  TOPOS_FN Values resolved(Action action, const u32* members, int count) const {
    Pack<f64, kPack> totals = repeated<kPack>(0.0);
    TOPOS_UNROLL_BY(1)
    for (int position = 0; position < count; ++position) {
      const Values bits = read(members[position]);
      const f64 weight = action == Action::locate ? position : 1;
      TOPOS_UNROLL
      for (int i = 0; i < kPack; ++i) {
        totals[i] = math::add(totals[i], math::multiply(weight, static_cast<f64>(bits[i])));
      }
    }
    Values result;
    TOPOS_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const int position = totals[i] >= 0 ? static_cast<int>(lesser(totals[i], count - 1.0)) : 0;
      result[i] =
          action == Action::locate ? static_cast<f32>(position) : static_cast<f32>(totals[i]);
    }
    return result;
  }

  /// The whole block does it, with neighbouring threads on neighbouring columns.
  TOPOS_FN void transfer(Action action, const Instruction& now, i64 first_record) const {
    const bool loads = action == Action::load;
    const RecordMatrix matrix = memory_.at<const RecordMatrix>(operands_.matrices)[now.slots[1]];
    f32* rows = memory_.at<f32>(matrix.place) + first_record * matrix.width + now.slots[0];
    const u32* slots = tables_ + now.slots[2];
    const auto columns = static_cast<u32>(now.weights[2]);
    const u32 tile_records = width_ * kPack;
    const auto records =
        static_cast<u32>(lesser<i64>(tile_records, operands_.records - first_record));
    TOPOS_UNROLL_BY(2)
    for (u32 item = thread_in_block(); item < tile_records * columns;
         item += simt::block_size().x) {
      const u32 record = item / columns;
      const u32 column = item - record * columns;
      const u32 slot = slots[column];
      f32& inside = tile_[slot * (stride_bytes_ / sizeof(f32)) + record];
      if (loads && slot != kUnreadSlot) {
        inside = record < records ? rows[record * matrix.width + column] : 0;
      } else if (!loads && record < records) {
        rows[record * matrix.width + column] = inside;
      }
    }
  }

  const Memory& memory_;
  const CircuitOperands& operands_;
  const u32* tables_;
  f32* tile_;
  f32* first_slot_;
  u32 stride_bytes_, workers_, width_;
};

template <class Config>
TOPOS_FN void circuit(const Memory& memory, const CircuitOperands& operands) {
  CircuitThread<Config>(memory, operands).run();
}

}  // namespace topos::kernels
