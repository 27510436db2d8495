// A dense product at the entries of a pattern. A thread takes one entry and keeps all `kChains` of
// the reference's chains, so it reads whole sectors of its two rows and needs no other thread.
// Neighbouring entries share their left row. It is bound by its gathers from the right factor.

#pragma once

#include "kernels/common.hpp"

namespace topos::kernels {

/// The row that holds `entry`, between those of the spans of entries on its two sides.
template <class Config, class Index>
TOPOS_FN Index row_of(Index entry, const i64* offsets, const i32* owners) {
  const Index span = entry / Config::kSpan;
  const bool is_last = (span + 1) * Config::kSpan >= offsets[Config::kRows];
  Index low = owners[span];
  Index high = is_last ? Config::kRows : owners[span + 1] + 1;
  while (high - low > 1) {
    const Index middle = low + (high - low) / 2;
    if (offsets[middle] <= entry) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

template <class T, int N>
TOPOS_FN T reduce_chains(const Pack<T, N>& chains) {
  if constexpr (N == 1) {
    return chains[0];
  } else {
    Pack<T, N / 2> half;
    TOPOS_UNROLL
    for (int chain = 0; chain < N / 2; ++chain) {
      half[chain] = math::add(chains[chain], chains[chain + N / 2]);
    }
    return reduce_chains(half);
  }
}

template <class Config, class T>
TOPOS_FN T sampled_dot(const T* left, const T* right) {
  using Index = typename Config::Index;
  constexpr int kPack = Config::kPack;
  Pack<T, Config::kChains> sums = {};
  for (Index first = 0; first < Config::kDepth; first += Config::kChains) {
    TOPOS_UNROLL
    for (int chain = 0; chain < Config::kChains; chain += kPack) {
      const bool is_inside = first + chain < Config::kDepth;
      const auto a = is_inside ? read_pack<kPack>(left + first + chain) : Pack<T, kPack>{};
      const auto b = is_inside ? read_pack<kPack>(right + first + chain) : Pack<T, kPack>{};
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        sums[chain + element] = math::fma(a[element], b[element], sums[chain + element]);
      }
    }
  }
  return reduce_chains(sums);
}

template <class Config>
TOPOS_FN void sampled(const Memory& memory, const SampledOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  const i64* offsets = memory.at<const i64>(operands.offsets);
  const i32* columns = memory.at<const i32>(operands.columns);
  const i32* owners = memory.at<const i32>(operands.owners);
  const T* left = memory.at<const T>(operands.left);
  const T* right = memory.at<const T>(operands.right);
  T* result = memory.at<T>(operands.result);
  for (Index entry = thread_in_grid(); entry < Config::kCapacity; entry += grid_threads()) {
    T sum = {};
    if (entry < offsets[Config::kRows]) {
      sum = sampled_dot<Config>(left + row_of<Config>(entry, offsets, owners) * Config::kDepth,
                                right + static_cast<Index>(columns[entry]) * Config::kDepth);
    }
    result[entry] = sum;
  }
}

}  // namespace topos::kernels
