// Transposition through shared memory, so that both the reads and the writes are coalesced.

#pragma once

#include "kernels/common.hpp"

namespace topos::kernels {

/// Calls `write(row, column, read(row, column))` over a matrix, with the whole grid. Neighbouring
/// threads read neighbouring columns, and write neighbouring rows.
template <class Config, class Read, class Write>
TOPOS_FN void copy_transposing(i64 rows, i64 columns, const Read& read, const Write& write) {
  constexpr int kSide = Config::kSide;
  constexpr int kTurns = kSide * kSide / Config::kThreads;
  struct Shared {
    typename Config::T values[kSide][kSide + 1];
  };
  auto& square = simt::static_shared<Shared>().values;
  const int near = thread_in_block() % kSide;
  const int first_far = thread_in_block() / kSide * kTurns;
  const i64 across = parts(columns, kSide);

  for (i64 tile = block_in_grid(); tile < parts(rows, kSide) * across; tile += grid_blocks()) {
    const i64 first_row = tile / across * kSide;
    const i64 first_column = tile % across * kSide;
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const int far = first_far + turn;
      if (first_row + far < rows && first_column + near < columns) {
        square[far][near] = read(first_row + far, first_column + near);
      }
    }
    simt::barrier();
    TOPOS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const int far = first_far + turn;
      if (first_row + near < rows && first_column + far < columns) {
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
  copy_transposing<Config>(
      Config::kRows, Config::kColumns,
      [&](i64 row, i64 column) { return from[row * Config::kColumns + column]; },
      [&](i64 row, i64 column, T value) { to[column * Config::kPaddedRows + row] = value; });
}

}  // namespace topos::kernels
