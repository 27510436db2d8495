// A stable merge sort of each row, by ranks: a thread finds where its own element belongs and
// writes it there, so no two threads wait for each other. Short runs are ranked in shared memory;
// each later pass merges pairs of runs with one binary search an element.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

/// Sorts runs of `kRun`, a power of two that divides the block.
template <class Config>
TOPOS_FN void sort_runs(const Memory& memory, const SortOperands& operands) {
  using Index = typename Config::Index;
  using Key = typename Config::Keys::Type;
  constexpr Index kRun = Config::kRun;
  constexpr Index kSlotsInRow = parts<Index>(Config::kLength, kRun) * kRun;
  constexpr Index kSlots = Config::kRows * kSlotsInRow;
  const typename Config::Keys load(memory);
  auto& shared = simt::static_shared<Pack<Key, Config::kThreads>>();
  const int thread = thread_in_block();

  for (Index first = block_in_grid() * Config::kThreads; first < kSlots;
       first += grid_blocks() * Config::kThreads) {
    const Index row_start = (first + thread) / kSlotsInRow * Config::kLength;
    const Index position = (first + thread) % kSlotsInRow;
    const bool exists = first + thread < kSlots && position < Config::kLength;
    // A slot past the end of its row holds the highest key, and so stays behind every real one.
    const Key key = exists ? value_at(load, row_start + position) : math::kHighest<Key>;
    shared[thread] = key;
    simt::barrier();
    if (exists) {
      const int own = thread % kRun;
      Index place = row_start + position - own;
      TOPOS_UNROLL_BY(8)
      for (int other = 0; other < static_cast<int>(kRun); ++other) {
        const Key theirs = shared[thread - own + other];
        place += theirs < key || (theirs == key && other < own) ? 1 : 0;
      }
      memory.at<Key>(operands.to.keys)[place] = key;
      memory.at<i64>(operands.to.positions)[place] = position;
    }
    simt::barrier();
  }
}

template <class Config>
TOPOS_FN void merge_runs(const Memory& memory, const SortOperands& operands) {
  using Index = typename Config::Index;
  using Key = typename Config::Key;
  constexpr Index kLength = Config::kLength;
  const auto* keys = memory.at<const Key>(operands.from.keys);
  const auto run = static_cast<Index>(operands.run);
  for (Index index = thread_in_grid(); index < Config::kRows * kLength; index += grid_threads()) {
    const Index position = index % kLength;
    const bool is_second = (position & run) != 0;
    const Index other = lesser((position ^ run) & ~(run - 1), kLength);
    const Key key = keys[index];
    // Among equal keys, those of the first run stay first.
    const Index passed = count_below(keys + (index - position + other),
                                     lesser(run, kLength - other), key, is_second);
    const Index place = index - (is_second ? run : 0) + passed;
    memory.at<Key>(operands.to.keys)[place] = key;
    memory.at<i64>(operands.to.positions)[place] =
        memory.at<const i64>(operands.from.positions)[index];
  }
}

/// A thread takes one element of [outer, length, inner], finds its updates among the sorted indices
/// and applies them in their own order, so no atomics are needed.
template <class Config>
TOPOS_FN void scatter(const Memory& memory, const ScatterOperands& operands) {
  using Index = typename Config::Index;
  constexpr Index kInner = Config::kInner;
  const typename Config::Base base(memory);
  const typename Config::Updates updates(memory);
  const auto* targets = memory.at<const i64>(operands.sorted.keys);
  const auto* sources = memory.at<const i64>(operands.sorted.positions);
  for (Index index = thread_in_grid(); index < Config::kElements; index += grid_threads()) {
    const i64 target = index / kInner % Config::kLength;
    const Index first_update =
        index / kInner / Config::kLength * Config::kCount * kInner + index % kInner;
    const auto update = [&](Index k) {
      return value_at(updates, first_update + static_cast<Index>(sources[k]) * kInner);
    };
    auto value = value_at(base, index);
    if constexpr (Config::kAdds) {
      for (Index k = count_below(targets, Config::kCount, target, false);
           k < Config::kCount && targets[k] == target; ++k) {
        value = math::add(value, update(k));
      }
    } else if (const Index end = count_below(targets, Config::kCount, target, true);
               end > 0 && targets[end - 1] == target) {
      value = update(end - 1);
    }
    memory.at<typename Config::Base::Type>(operands.result)[index] = value;
  }
}

}  // namespace topos::kernels
