#pragma once

#include <tuple>

#include "backends/cpu/lookahead.hpp"
#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu {

/// Merges the rows of `leaves`, which is [rows, width] with at most kReduceBlock rows, into the
/// first `width` elements of `means` and `squares`. Both have room for [rows, width].
template <class T>
using MomentsTree = void (*)(const T* leaves, std::int64_t rows, std::int64_t width, T* means,
                             T* squares, Lookahead next);

using AllMomentsTrees = std::tuple<MomentsTree<float>, MomentsTree<double>>;
AllMomentsTrees moments_trees(Target target);

}  // namespace topos::detail::cpu
