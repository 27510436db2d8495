#pragma once

// The two halves of common-subexpression elimination. Each calls the other for what is nested.

#include <map>

#include "core/plan/graph.hpp"

namespace topos::detail {

/// For each item of a list, the position of the first that is equal to it.
using Aliases = std::vector<std::size_t>;

template <class Key>
Aliases aliases_among(const std::vector<Key>& keys) {
  std::map<Key, std::size_t> firsts;
  Aliases aliases;
  for (const Key& key : keys)
    aliases.push_back(firsts.try_emplace(key, aliases.size()).first->second);
  return aliases;
}

inline bool can_fuse(const Equation& equation) {
  return is_light(equation.family()) || equation.family() == Family::pad;
}

/// The operands of a loop or branch.
struct Operands {
  explicit Operands(const Equation& equation)
      : given(equation.operands.data(), bodies_of(equation.attributes)[0]->parameters.size()),
        captured(given.size()) {
    if (given.size() < equation.operands.size()) control = equation.operands.back();
    if (const auto* scan = std::get_if<Scan>(&equation.attributes)) {
      captured = scan->captured;
      carries = scan->carries;
    }
  }

  /// Those that a body takes: the captured values, the carries, then what is sliced into rows.
  std::span<const ValueId> given;
  std::size_t captured, carries = 0;
  /// The count or index.
  std::optional<ValueId> control;
};

/// How many more equations may be visited, at any depth, before no more joins are tried.
using Budget = std::int64_t;

struct Merged {
  Program program;
  /// One for each output. Outputs with the same number are equal.
  std::vector<ValueId> numbers;
  /// Where the last effect that was not merged stood in the given program.
  std::optional<std::size_t> last_effect;
};

/// `aliases` are those of the first parameters.
Merged merge(const Program& program, const Aliases& aliases, Budget& budget);

struct Joint {
  /// It has all the results of the first, and those of the later one that are new.
  Equation equation;
  /// Which of them holds each result of the later one.
  std::vector<ValueId> later_results;
};

/// One loop or branch in place of two, if one repeats the other. They must have the same trip, and
/// the same count or index. `number` gives equal operands the same number.
std::optional<Joint> join(const Equation& first, const Equation& later, const PerValue<Form>& forms,
                          FunctionRef<ValueId(ValueId)> number, Budget& budget);

}  // namespace topos::detail
