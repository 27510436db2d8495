#pragma once

// The constants that fix the order of every sum. Changing one changes kNumericsVersion.

#include <cstdint>

namespace topos::detail {

/// A dot product is split into chunks of this many terms. Each chunk is a chain of fused
/// multiply-adds from +0 in ascending position. The result is the first chunk's sum, to which each
/// later one is added in turn. With no terms it is +0.
inline constexpr std::int64_t kDotChunk = 256;

/// A sampled product's terms, with zeros up to a multiple of this number, are dealt in turn to so
/// many chains of fused multiply-adds from +0. The second half of the chains is then added to the
/// first, until one is left.
inline constexpr int kSampledChains = 16;

/// A reduction is split into blocks of this many elements. A block is halved until one element is
/// left: x[i] = x[i] + x[i + h] for h = 512, 256, ..., 1, wherever x[i + h] exists. The blocks'
/// results are then reduced by the same rule. Padding a block with the identity (-0 for a sum)
/// gives the same bits. Moments are merged on the same tree, by kernels/math/moments.hpp.
inline constexpr std::int64_t kReduceBlock = 1024;

/// A prefix sum is split into blocks of this many elements, each summed in turn from its first. The
/// blocks' totals get their own prefix sums by the same rule, and each block but the first then
/// adds that of the block before it to every partial sum.
inline constexpr std::int64_t kScanBlock = 32;

}  // namespace topos::detail
