#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/program/program.hpp"

namespace topos::detail {

// In transforms/derivations.hpp.
struct Applied;
struct Duals;
struct Marked;
struct Batch;

/// What the derivations do with an equation that carries programs or speaks to a scope. Each rule
/// records the whole equation, and gives all its results.
struct ConstructRules {
  /// Some operand has a tangent, and some result can have one.
  Required<Duals(const Applied& at, std::span<const Tangent> dx)> jvp;
  /// The batch is not empty. Some operand is batched, or the equation reads the map or reports.
  Required<Marked(const Applied& at, const Flags& is_batched, const Batch& batch)> vmap;
  /// Records the work on known operands apart from the rest, and marks the unknown results. Some
  /// operand is unknown. Without this rule, all results then are.
  Marked (*split)(const Applied& at, const Flags& unknown) = nullptr;
  /// For what `split` left unknown: a cotangent for each operand.
  std::vector<Tangent> (*transpose)(const Transposing& at, std::span<const Tangent> dy) = nullptr;
  /// Prunes the bodies, and drops the results and operands that neither an effect nor a `wanted`
  /// result needs.
  void (*narrow)(Equation& equation, const Flags& wanted) = nullptr;
  /// For an equation that a derivation must resolve: the error if it is still there to be run.
  std::string_view if_planned;
  /// Whether its body repeats earlier work on purpose, so that the two must not be merged.
  bool recomputes = false;
};

}  // namespace topos::detail
