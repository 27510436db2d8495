// Elementwise kernels. A thread takes `kPack` neighbouring elements at a time, which each load
// reads in one access if its strides allow. They are bound by memory bandwidth.

#pragma once

#include "kernels/expression.hpp"
#include "kernels/transpose.hpp"

namespace topos::kernels {

/// Calls `body(index, Width<N>)` so as to cover `Config::kElements`, in ascending order a thread.
template <class Config, class Body>
TOPOS_FN void for_each_pack(const Body& body) {
  using Index = typename Config::Index;
  constexpr int kPack = Config::kPack;
  constexpr Index kWhole = Config::kElements / kPack * kPack;
  if constexpr (kWhole > 0) {
    for (Index index = thread_in_grid() * kPack; index < kWhole; index += grid_threads() * kPack) {
      body(index, Width<kPack>{});
    }
  }
  if constexpr (kWhole < Config::kElements) {
    if (const Index index = kWhole + thread_in_grid(); index < Config::kElements) {
      body(index, Width<1>{});
    }
  }
}

template <class Config>
TOPOS_FN void map(const Memory& memory, const DenseOperands& operands) {
  const typename Config::Value value(memory);
  auto* result = memory.at<typename Config::Value::Type>(operands.result);
  for_each_pack<Config>(
      [&](auto index, auto width) { write_pack(result + index, value(index, width)); });
}

/// For loads that would read each of a row's `kColumns` elements from another cache line, and
/// whose neighbours in memory are in the next row.
template <class Config>
TOPOS_FN void map_transposing(const Memory& memory, const DenseOperands& operands) {
  using Index = typename Config::Index;
  constexpr Index kColumns = Config::kColumns;
  const typename Config::Value value(memory);
  auto* result = memory.at<typename Config::T>(operands.result);
  copy_transposing<Config, Index>(
      kColumns, Config::kElements / kColumns,
      [&](Index column, Index row) { return value_at(value, row * kColumns + column); },
      [&](Index column, Index row, auto element) { result[row * kColumns + column] = element; });
}

/// Lowers the call's error word to the position of the first false element.
template <class Config>
TOPOS_FN void require(const Memory& memory, const RequireOperands& operands) {
  using Index = typename Config::Index;
  const typename Config::Value condition(memory);
  Index first_false = Config::kElements;
  for_each_pack<Config>([&]<int N>(Index index, Width<N> width) {
    const Pack<bool, N> holds = condition(index, width);
    TOPOS_UNROLL
    for (int element = 0; element < N; ++element) {
      first_false = holds[element] ? first_false : lesser(first_false, index + element);
    }
  });
  if (first_false < Config::kElements) {
    const u64 position = memory.number(operands.position) + first_false;
    simt::atomic_min(memory.at<u64>(operands.word), kOwnFault | position);
  }
}

/// One thread notes the index at fault, if the check before it was the call's first to fail.
template <class Config>
TOPOS_FN void name_index(const Memory& memory, const RequireOperands& operands) {
  Fault& fault = *memory.at<Fault>(operands.word);
  const u64 position = fault.word - (kOwnFault | memory.number(operands.position));
  if (thread_in_grid() == 0 && fault.word != kNoFault && position < Config::kElements) {
    fault.index =
        value_at(typename Config::Value(memory), static_cast<typename Config::Index>(position));
  }
}

/// One thread ends a step of a scan, so that no later step's fault can replace this one's.
template <class Config>
TOPOS_FN void seal_fault(const Memory& memory, const RequireOperands& operands) {
  Fault& fault = *memory.at<Fault>(operands.word);
  if (fault.word != kNoFault) {
    fault.word &= ~kOwnFault;
  }
}

/// Adds, in turn, the `kChunks` partial results that a product left one after another, and stores
/// the sum. With one chunk it only applies the epilogue.
template <class Config>
TOPOS_FN void add_chunks(const Memory& memory, const CopyOperands& operands) {
  using Index = typename Config::Index;
  const auto* partials = memory.at<const typename Config::T>(operands.from);
  const Result<Config> result(memory, operands.to);
  for_each_pack<Config>([&]<int N>(Index index, Width<N> /*width*/) {
    auto sums = read_pack<N>(partials + index);
    if constexpr (Config::kChunks > 1) {
      TOPOS_UNROLL_BY(8)
      for (Index chunk = 1; chunk < Config::kChunks; ++chunk) {
        sums = add_packs(sums, read_pack<N>(partials + chunk * Config::kElements + index));
      }
    }
    result.write(index, sums);
  });
}

/// Puts a matrix's values in the order of its transpose.
template <class Config>
TOPOS_FN void gather(const Memory& memory, const GatherOperands& operands) {
  const auto* from = memory.at<const typename Config::T>(operands.from);
  const auto* order = memory.at<const i64>(operands.order);
  auto* to = memory.at<typename Config::T>(operands.to);
  for (i64 index = thread_in_grid(); index < operands.count; index += grid_threads()) {
    to[index] = from[order[index]];
  }
}

}  // namespace topos::kernels
