#pragma once

// What a site shows of itself.

#include <cstdint>
#include <iosfwd>
#include <string>

#include "topos/api.hpp"

namespace topos {

/// A traced program, as text. The same function and argument forms always print the same text.
struct ProgramListing {
  std::string text;
};

/// How a device runs a program.
struct PlanSummary {
  /// Each step, what it absorbed and the bytes it moves; then memory, and what was not fused.
  std::string text;
  /// The steps as a Graphviz graph.
  std::string dot;
  std::int64_t steps = 0;
  /// The memory that holds every intermediate value of one call.
  std::int64_t arena_bytes = 0;
};

TOPOS_API std::ostream& operator<<(std::ostream& stream, const ProgramListing& program);
TOPOS_API std::ostream& operator<<(std::ostream& stream, const PlanSummary& plan);

}  // namespace topos
