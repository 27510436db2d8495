// A circuit as the instructions that the CPU and the GPUs walk. Both sides compile this file.
//
// Every live value has a *slot*, which holds it for each record of a tile. An instruction adds up
// to three terms to a sum, and then acts on that. A longer form goes on in the next instruction, so
// its order is kept. Instructions have one size, so that they can be fetched ahead.

#pragma once

#include "kernels/operands.hpp"

namespace topos::kernels {

enum class Action : u8 {
  /// Does nothing more. With no term, it is padding.
  carry,
  /// Keeps the sum as the left form of a gated action.
  hold,
  // These write the target slot, from the sum...
  store,
  relu,
  reglu,
  product,
  if_positive,
  if_not_negative,
  boolean,
  /// ...or from a table at the sum. The table has what lies below it, its `length` entries, and
  /// what lies above it: constants for `lookup`, and slots for `read`.
  lookup,
  read,
  // The rest have no terms.
  /// The bias, plus the slot that the table has at the position in `slots[0]`, times the mass in
  /// `slots[1]` unless that is kZeroSlot.
  gather,
  /// The position and the mass of the group whose members' slots are the table.
  locate,
  weigh,
  /// Move `length` columns, from `slots[0]` on, between the slots in the table and the matrix
  /// `slots[1]`. The result is numbered after the operands.
  load,
  save,
};

/// Adding and subtracting it rounds [0, 1] to an integer. It is odd, so that a half rounds up.
inline constexpr f32 kBooleanShift = 8388609;

/// It holds +0.
inline constexpr u32 kZeroSlot = 0;
/// Takes the columns that nothing reads.
inline constexpr u32 kUnreadSlot = 1;
inline constexpr u32 kReservedSlots = 2;

struct alignas(kPackBytes) Instruction {
  static constexpr int kTerms = 3;

  // The fields of `control`, from its lowest bit: the action, the number of terms, four flags and
  // the target slot.
  static constexpr int kTermsShift = 4;
  /// Every weight is 1 or -1, so no product rounds.
  static constexpr u32 kUnitWeights = 1U << 6;
  /// The sum is that of the instruction before, and not the bias.
  static constexpr u32 kContinues = 1U << 7;
  /// Every worker has this flag at the same step, and waits there for the others.
  static constexpr u32 kEndsStage = 1U << 8;
  /// So it is with this one, if any worker's action has a table.
  static constexpr u32 kUsesTables = 1U << 9;
  static constexpr int kTargetShift = 10;

  u32 control;
  f32 bias;
  /// A spare term is -1 times kZeroSlot, which changes no sum. An action with a table has two terms
  /// at most. The third slot is where that starts, and the third weight its length.
  u32 slots[kTerms];
  f32 weights[kTerms];
};

TOPOS_FN Action action_of(const Instruction& now) {
  return static_cast<Action>(now.control & ((1U << Instruction::kTermsShift) - 1));
}

/// One more than the last slot that an instruction can name.
inline constexpr u32 kMostSlots = 1U << (32 - Instruction::kTargetShift);

/// How many steps ahead a GPU thread fetches.
inline constexpr int kFetchedSteps = 4;

/// A matrix with a row for each record.
struct RecordMatrix {
  Reference place;
  i64 width;
};

struct CircuitOperands {
  /// [step, worker], with kFetchedSteps of padding after `steps`.
  Reference instructions;
  Reference tables;
  /// A RecordMatrix for each operand, and one for the result.
  Reference matrices;
  /// The slots of each block, unless they are in shared memory.
  Reference workspace;
  i64 records;
  i64 steps;
  /// A block has `workers` times `width` threads. Both are powers of two.
  i64 workers;
  i64 width;
  i64 slots;
  /// The floats from one slot to the next.
  i64 stride;
};

}  // namespace topos::kernels
