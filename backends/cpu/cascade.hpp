#pragma once

// A cascade is a run of cheap f32 operations, each on the result of the one before, as in batch
// norm with a residual sum and a ReLU. It stays in registers, where strips would go through memory.

#include <array>
#include <cstdint>
#include <span>

#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu {

/// The elements that a cascade takes at once, at most.
inline constexpr std::int64_t kCascadeBlock = 256;
inline constexpr std::size_t kMostLinks = 12;

struct Link {
  /// What becomes of the running value x, given the link's operand y.
  enum class Kind : std::uint8_t {
    load,
    add,
    subtract,
    /// y - x
    subtract_from,
    multiply,
    divide,
    /// y / x
    divide_into,
    strong_multiply,
    strong_divide,
    strong_divide_into,
    maximum,
    minimum,
  };

  /// How much of the operand is read. Less than the whole is read again and again.
  enum class Extent : std::uint8_t {
    whole,
    /// Its first kCascadeBlock elements.
    block,
    element,
  };

  Kind kind;
  Extent extent;
  const float* operand;
};

using Links = std::array<Link, kMostLinks>;

/// The first link is a load. `out` may be one of the operands that are read whole.
using Cascade = void (*)(std::span<const Link> links, std::int64_t count, float* out);

/// Null for the baseline.
Cascade cascade_loop(Target target);

}  // namespace topos::detail::cpu
