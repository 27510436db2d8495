#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/plan/candidate.hpp"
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

/// An output that may be written into an argument's buffer, if nothing else holds that.
struct Loan {
  std::size_t argument, output, bytes;
  /// The step that writes the output. No check comes at or after it.
  std::size_t step;
};

/// How one backend runs a program: steps in order, and a place for every value that they touch.
struct Plan {
  ProgramRef program;
  std::vector<Step> steps;
  PerValue<Location> locations;
  std::size_t arena_bytes = 0;
  /// The most bytes of the arena that any step needs at once, which no packing can go below.
  std::size_t peak_live_bytes = 0;
  /// The number of steps up to the last that makes a check, itself or in a body.
  std::size_t checked_steps = 0;
  /// In the order of their steps, and then in the order in which to try them.
  std::vector<Loan> loans;
  /// Why near matches were not fused.
  std::vector<std::string> notes;

  const Form& form(ValueId value) const { return program->forms[value]; }
};

/// Plans a program that is ready for a backend (see Backend::compile). An output with no elements
/// has a location but no step.
Plan make_plan(ProgramRef program, const Repertoire& repertoire);

/// Throws std::logic_error unless each value that a step reads, and each output, is written once
/// and in time.
void verify(const Plan& plan);

/// Gives every value that the plan's steps touch a location, and sizes the arena.
void assign_locations(Plan& plan);

std::size_t count_checked_steps(const Plan& plan);

/// For a plan that has its locations and its `checked_steps`.
std::vector<Loan> find_loans(const Plan& plan);

/// `remarks` has a line for each step on how the backend runs it. Those of a step's
/// bodies stand before its own.
PlanSummary summarise(const Plan& plan, DeviceId device, const std::vector<std::string>& remarks);

}  // namespace topos::detail
