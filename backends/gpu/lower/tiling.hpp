#pragma once

// How a dense product is shared among blocks and threads.

#include <array>

#include "backends/gpu/lower/builder.hpp"

namespace topos::detail::gpu {

/// How a block loads one factor.
struct Staging {
  /// The most neighbours that one access can read.
  int run;
  /// Whether they lie along the depth, or across it.
  bool along_depth;
  int padded_axes;
};

struct Tiling {
  /// Each has the rows' figure and then the columns'.
  std::array<int, 2> block, patch;
  /// The positions that a block stages at once.
  int step;
  /// Whether each chunk of the depth has its own blocks.
  bool splits;

  int threads() const { return block[0] * block[1]; }
  int length(int side) const { return block[side] * patch[side]; }
  int run(int side, const Staging& staging) const {
    return std::min(staging.run, staging.along_depth ? step : length(side));
  }
  std::int64_t blocks(const MatmulStep& product) const;
};

/// Whether the results of all the chunks fit in a modest share of the device's memory.
bool may_split(const MatmulStep& product, const Limits& limits);

/// The sums that a thread may have: of 4 bytes each, or of 8.
inline constexpr int kLargePatch = 64;
inline constexpr int kSmallPatch = 16;

struct TilingRules {
  int most_sums;
  bool may_split;
  bool wide_index;
};

/// The tiling that should be fastest.
Tiling choose_tiling(const MatmulStep& product, const std::array<Staging, 2>& factors,
                     const TilingRules& rules, const Limits& limits);

}  // namespace topos::detail::gpu
