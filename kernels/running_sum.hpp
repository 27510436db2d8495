// Partial sums along the short middle axis of [outer, length, inner]. A thread walks one line in
// turn, as the reference does. Neighbouring threads take neighbouring inner indices; where there is
// only one, a thread reads its line `kPack` elements at a time. It is bound by memory bandwidth.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

template <class Config>
TOPOS_FN void running_sum(const Memory& memory, const DenseOperands& operands) {
  using Index = typename Config::Index;
  using T = typename Config::Load::Type;
  constexpr int kPack = Config::kPack;
  const typename Config::Load load(memory);
  T* result = memory.at<T>(operands.result);
  for (Index line = thread_in_grid(); line < Config::kLines; line += grid_threads()) {
    const Index first =
        line / Config::kInner * Config::kLength * Config::kInner + line % Config::kInner;
    T sum = kNeutral<T>;
    TOPOS_UNROLL_BY(4)
    for (Index position = 0; position < Config::kLength; position += kPack) {
      Pack<T, kPack> sums = load(first + position * Config::kInner, Width<kPack>{});
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        sums[element] = sum = math::add(sum, sums[element]);
      }
      write_pack(result + (first + position * Config::kInner), sums);
    }
  }
}

}  // namespace topos::kernels
