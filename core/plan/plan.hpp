#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/plan/step.hpp"
#include "topos/inspect.hpp"

namespace topos::detail {

/// The alignment of each value in an arena. It suits every vendor library.
inline constexpr std::size_t kArenaAlignment = 256;

/// Where a value lies during a call.
struct Location {
  enum class Kind : std::uint8_t {
    /// Fused away, or never needed.
    none,
    constant,
    argument,
    output,
    arena,
  };

  Kind kind = Kind::none;
  /// Its number among the constants, arguments or outputs, or its byte offset in the arena.
  std::size_t index = 0;
};

/// The fused patterns that one consumer of plans can run.
struct Repertoire {
  /// Why the consumer passes over a candidate, or nothing if it takes it. Its equations then become
  /// ordinary steps. Without it, the consumer takes every candidate.
  std::function<std::optional<std::string>(const Step& candidate)> refusal;
};

/// How one backend runs a program: steps in order, and a place for every value that they touch.
struct Plan {
  ProgramRef program;
  std::vector<Step> steps;
  PerValue<Location> locations;
  std::size_t arena_bytes = 0;
  /// Why near matches were not fused.
  std::vector<std::string> notes;

  const Form& form(ValueId value) const { return program->forms[value]; }
};

/// Plans a program that is ready for a backend (see Backend::compile). An output with no elements
/// has a location but no step.
Plan make_plan(ProgramRef program, const Repertoire& repertoire);

/// `remarks`, if given, has a line for each step on how the backend runs it.
PlanSummary summarise(const Plan& plan, DeviceId device,
                      const std::vector<std::string>& remarks = {});

}  // namespace topos::detail
