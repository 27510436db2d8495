#pragma once

#include <span>

#include "backends/cpu/simd.hpp"
#include "core/plan/access.hpp"

namespace topos::detail::cpu {

enum class Extreme : std::uint8_t { greatest, least };

/// Writes the extremes of `count` windows from `begin`. Each starts where `starts` says, and has
/// its elements at `taps` from there.
using PoolLoop = void (*)(const float* band, const Access& starts,
                          std::span<const std::int64_t> taps, std::int64_t begin,
                          std::int64_t count, float* out);

struct PoolLoops {
  PoolLoop greatest = nullptr, least = nullptr;
};

/// For windows whose innermost axis has that stride. Both are null if there are no such loops.
PoolLoops pool_loops(Target target, std::int64_t stride, std::span<const std::int64_t> taps);

}  // namespace topos::detail::cpu
