#pragma once

#include <concepts>
#include <string_view>
#include <variant>
#include <vector>

#include "core/plan/ordinary_steps.hpp"
#include "core/plan/patterns.hpp"

namespace topos::detail {

template <class Pattern>
concept HasOwnStep = requires { typename Pattern::OwnStep; };

/// The variant `Kinds`, and the own step of each pattern that has one.
template <class Kinds, class Patterns>
struct WithOwnSteps {
  using Type = Kinds;
};
template <class... Kinds, class First, class... Rest>
struct WithOwnSteps<std::variant<Kinds...>, std::variant<First, Rest...>>
    : WithOwnSteps<std::variant<Kinds...>, std::variant<Rest...>> {};
template <class... Kinds, HasOwnStep First, class... Rest>
struct WithOwnSteps<std::variant<Kinds...>, std::variant<First, Rest...>>
    : WithOwnSteps<std::variant<Kinds..., typename First::OwnStep>, std::variant<Rest...>> {};

/// Any kind of step.
using Work = WithOwnSteps<OrdinaryWork, FusedPattern>::Type;

/// A kind of step that a pattern brings, and that a backend need not run.
template <class Kind>
concept PatternStep = !std::constructible_from<OrdinaryWork, Kind>;

struct Step {
  Work work;
  /// The values that it writes. The first is the one that its epilogue gives.
  std::vector<ValueId> results;
  /// The names of the elected candidates that run within it.
  std::vector<std::string_view> patterns;
};

/// The expressions that the step loads, and its epilogues.
std::vector<const Expression*> expressions(const Step& step);

/// The values that the step reads, each once, in a fixed order.
std::vector<ValueId> reads(const Step& step);

}  // namespace topos::detail
