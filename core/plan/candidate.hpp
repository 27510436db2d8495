#pragma once

// Fusion is an offer: matchers find candidates in a program, and each backend elects among them.

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/plan/graph.hpp"
#include "core/plan/step.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// A group of equations that can run within one step.
struct Candidate {
  /// What plans call it.
  std::string_view name;
  /// The equations that it claims, in program order. Views and pads are not among them, since any
  /// number of steps can read through those.
  std::vector<EquationIndex> equations;
  /// What the last of them gives.
  ValueId root;
  FusedPattern pattern;
};

struct Discovery {
  /// In priority order. They may overlap.
  std::vector<Candidate> candidates;
  /// Why near matches fell short.
  std::vector<std::string> notes;
};

/// The fused patterns that one consumer of plans can run.
struct Repertoire {
  /// Why the consumer passes over a candidate, or nothing if it takes it. Its equations then become
  /// ordinary steps. Without it, the consumer takes every candidate.
  std::function<std::optional<std::string>(const Candidate&)> refusal;
  /// The repertoire for a body, given the number that each of its constants has here. Without it,
  /// bodies have this one.
  std::function<Repertoire(const ProgramRef& body, std::span<const std::size_t> constants)> within;
};

/// A refusal for `Repertoire`, from the consumer's overloads of `refuse` for some patterns. It
/// takes the others, unless they have a step of their own for which `has_kernel` cannot be called.
std::optional<std::string> refusal_of(const Candidate& candidate, const auto& has_kernel,
                                      const auto& refuse) {
  return std::visit(
      [&]<class Pattern>(const Pattern& pattern) -> std::optional<std::string> {
        if constexpr (HasOwnStep<Pattern>) {
          if (!std::invocable<decltype(has_kernel), const typename Pattern::OwnStep&>)
            return "this device has no kernel for it";
        }
        if constexpr (requires { refuse(pattern); }) return refuse(pattern);
        return std::nullopt;
      },
      candidate.pattern);
}

/// Runs every matcher. The result is the same for every backend and mode.
TOPOS_API Discovery discover(const Graph& graph);

/// Keeps each candidate that the repertoire takes and that touches no earlier one.
TOPOS_API Discovery elect(const Graph& graph, Discovery discovery, const Repertoire& repertoire);

/// Equations that run in a way of their own: an elected candidate, a scan or a branch. It has one
/// of the two functions, which pattern.hpp describes.
struct Claim {
  std::string_view name;
  std::vector<EquationIndex> equations;
  std::function<Work(StepBuilder&)> work;
  std::function<bool(const Equation&)> is_recomputed;
};

/// The steps of a program, with elementwise work and views fused into their neighbours.
std::vector<Step> fuse(const Graph& graph, std::span<const Claim> claims);

/// How plans name a value, such as "v12".
std::string value_name(ValueId value);

}  // namespace topos::detail
