// The kernels that build patterns, around the driver's sort. They take addresses and sizes at run
// time, so one compilation serves every graph. Each is one pass, bound by memory.

#pragma once

#include "kernels/common.hpp"
#include "kernels/math/cast.hpp"
#include "kernels/pattern_operands.hpp"

namespace topos::kernels {

template <class T>
TOPOS_FN void check_indices(const IndexCheck& check) {
  bool is_valid = true;
  for (i64 i = thread_in_grid(); i < check.count; i += grid_threads()) {
    // A negative index, or a u64 that no i64 holds, is above every limit.
    const auto given = static_cast<u64>(static_cast<i64>(static_cast<const T*>(check.from)[i]));
    const bool is_inside = given < static_cast<u64>(check.limit);
    const auto index = static_cast<i64>(is_inside ? given : 0);
    is_valid = is_valid && is_inside;
    if (check.narrow != nullptr) {
      check.narrow[i] = static_cast<i32>(index);
    } else {
      check.wide[i] = index;
    }
  }
  if (!is_valid) {
    simt::atomic_or(check.invalid, 1);
  }
}

TOPOS_FN void check_offsets(const OffsetCheck& check) {
  for (i64 line = thread_in_grid(); line <= check.lines; line += grid_threads()) {
    const i64 offset = check.offsets[line];
    const bool rises = line == 0 ? offset == 0 : offset >= check.offsets[line - 1];
    if (!rises || (line == check.lines && offset != check.entries)) {
      simt::atomic_or(check.invalid, 1);
    }
  }
}

TOPOS_FN void take_digits(const DigitTaking& taking) {
  for (i64 i = thread_in_grid(); i < taking.count; i += grid_threads()) {
    const i32 key = taking.keys[taking.order != nullptr ? taking.order[i] : i];
    taking.digits[i] = static_cast<i32>(key >> taking.shift & taking.mask);
  }
}

TOPOS_FN void compose_orders(const OrderComposition& orders) {
  for (i64 i = thread_in_grid(); i < orders.count; i += grid_threads()) {
    orders.later[i] = orders.earlier[orders.later[i]];
  }
}

TOPOS_FN void mark_repeats(const RepeatMarking& marking) {
  const SortedCoordinates& sorted = marking.sorted;
  for (i64 place = thread_in_grid(); place < sorted.count; place += grid_threads()) {
    const i64 own = sorted.order[place];
    const i64 before = sorted.order[place > 0 ? place - 1 : 0];
    const bool repeats = place > 0 && sorted.rows[own] == sorted.rows[before] &&
                         sorted.columns[own] == sorted.columns[before];
    marking.marks[place] = repeats ? 1 : 0;
  }
}

TOPOS_FN void compress_runs(const RunCompression& job) {
  const CoordinateRuns& runs = job.runs;
  for (i64 entry = thread_in_grid(); entry < runs.entries; entry += grid_threads()) {
    job.columns[entry] = runs.sorted.columns[runs.sorted.order[runs.starts[entry]]];
  }
  for (i64 row = thread_in_grid(); row <= job.rows; row += grid_threads()) {
    job.offsets[row] = count_below(runs.starts, runs.entries, job.row_starts[row], false);
  }
}

TOPOS_FN void number_runs(const RunValues& job) {
  const CoordinateRuns& runs = job.runs;
  for (i64 place = thread_in_grid(); place < runs.sorted.count; place += grid_threads()) {
    static_cast<i64*>(job.result)[runs.sorted.order[place]] =
        count_below(runs.starts, runs.entries, place, true) - 1;
  }
}

/// The sort is stable, so a thread meets its entry's values in the order of the reference's
/// `scatter_add`. `Sum` is the type that it adds in.
template <class T, class Sum>
TOPOS_FN void add_runs(const RunValues& job) {
  const CoordinateRuns& runs = job.runs;
  for (i64 entry = thread_in_grid(); entry < runs.entries; entry += grid_threads()) {
    const i64 end = entry + 1 < runs.entries ? runs.starts[entry + 1] : runs.sorted.count;
    Sum sum = kNeutral<Sum>;
    for (i64 place = runs.starts[entry]; place < end; ++place) {
      const T value = static_cast<const T*>(job.values)[runs.sorted.order[place]];
      sum = math::add(sum, math::cast<Sum>(value));
    }
    static_cast<T*>(job.result)[entry] = math::cast<T>(sum);
  }
}

TOPOS_FN void place_pattern(const PatternPlacing& job) {
  for (i64 entry = thread_in_grid(); entry < job.entries; entry += grid_threads()) {
    job.to_columns[entry] = static_cast<i32>(job.first_column + job.columns[entry]);
  }
  for (i64 row = thread_in_grid(); row <= job.rows_written; row += grid_threads()) {
    job.to_offsets[row] = job.first_entry + job.offsets[lesser(row, job.rows)];
  }
}

}  // namespace topos::kernels
