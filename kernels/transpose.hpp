// Transposition through shared memory, so that both the reads and the writes are coalesced.

#pragma once

#include "kernels/common.hpp"

namespace topos::kernels {

/// Calls `write(row, column, read(row, column))` over a matrix, with the whole grid. Neighbouring
/// threads read neighbouring columns, and write neighbouring rows. A place outside the matrix reads
/// its edge instead, so that all of a thread's loads are in flight at once.
template <class Config, class Index, class Read, class Write>
TOPOS_FN void copy_transposing(Index rows, Index columns, const Read& read, const Write& write) {
  constexpr u32 kSide = Config::kSide;
  constexpr int kPasses = kSide * kSide / Config::kThreads;
  struct Shared {
    typename Config::T values[kSide][kSide + 1];
  };
  auto& square = simt::static_shared<Shared>().values;
  const u32 thread = thread_in_block();
  const u32 near = thread % kSide;
  const u32 first_far = thread / kSide * kPasses;
  // No memory holds 2^32 squares.
  const auto across = static_cast<u32>(parts<Index>(columns, kSide));
  const auto squares = static_cast<u32>(parts<Index>(rows, kSide)) * across;
  const auto is_within = [](Index count, Index at) { return count % kSide == 0 || at < count; };
  const auto clamped = [&](Index count, Index at) { return is_within(count, at) ? at : count - 1; };

  for (u32 number = block_in_grid(); number < squares; number += grid_blocks()) {
    const Index first_row = Index{number / across} * kSide;
    const Index first_column = Index{number % across} * kSide;
    typename Config::T values[kPasses];
    TOPOS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      values[pass] =
          read(clamped(rows, first_row + first_far + pass), clamped(columns, first_column + near));
    }
    TOPOS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      square[first_far + pass][near] = values[pass];
    }
    simt::barrier();
    TOPOS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const u32 far = first_far + pass;
      if (is_within(rows, first_row + near) && is_within(columns, first_column + far)) {
        write(first_row + near, first_column + far, square[near][far]);
      }
    }
    simt::barrier();
  }
}

/// From [kRows, kColumns] to [kColumns, kPaddedRows]. The padding is left as it is.
template <class Config>
TOPOS_FN void transpose(const Memory& memory, const CopyOperands& operands) {
  using T = typename Config::T;
  const T* from = memory.at<const T>(operands.from);
  T* to = memory.at<T>(operands.to);
  copy_transposing<Config, i64>(
      Config::kRows, Config::kColumns,
      [&](i64 row, i64 column) { return from[row * Config::kColumns + column]; },
      [&](i64 row, i64 column, T value) { to[column * Config::kPaddedRows + row] = value; });
}

}  // namespace topos::kernels
