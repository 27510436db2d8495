#pragma once

// A run is a stretch of a lane loop's arithmetic in one floating dtype. It is interpreted with one
// accumulator that fills half of the vector registers, so each instruction is one load and one
// operation a vector, and choosing it is paid once for up to 16 vectors.

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu {

/// A run takes a multiple of this many lanes, which is whole vectors on every target.
inline constexpr std::int64_t kLaneGroup = 16;

/// Where a tile's lanes of one value lie.
struct LanePlace {
  std::byte* data;
  /// For a row of a stacked value, the bytes to the next step's row. Otherwise 0.
  std::ptrdiff_t pace;
};

struct LaneInstruction {
  /// What becomes of the accumulator x, given the operand y. The `uniform` kinds read only the
  /// first lane of y, and stand in the order of the others.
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
    uniform_load,
    uniform_add,
    uniform_subtract,
    uniform_subtract_from,
    uniform_multiply,
    uniform_divide,
    uniform_divide_into,
    uniform_strong_multiply,
    uniform_strong_divide,
    uniform_strong_divide_into,
    negate,
    /// y = x
    store,
    /// Asks for the rows that y will be a few steps on.
    prefetch,
  };

  Kind kind;
  std::uint32_t place;
};

using LaneRun = void (*)(std::span<const LaneInstruction> instructions, const LanePlace* places,
                         std::int64_t lanes);

/// For f32 or f64.
LaneRun lane_run(Target target, DType dtype);

}  // namespace topos::detail::cpu
