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

struct Merged {
  Program program;
  /// One for each output. Outputs with the same number are equal.
  std::vector<ValueId> numbers;
};

/// `aliases` are those of the first parameters.
Merged merge(const Program& program, const Aliases& aliases = {});

struct Joint {
  /// It has all the results of the first, and those of the later one that are new.
  Equation equation;
  /// Which of them holds each result of the later one.
  std::vector<ValueId> later_results;
};

/// One loop or branch in place of two, if that saves work which cannot be fused. They must have the
/// same trip, and the same count or index. `number` gives equal operands the same number.
std::optional<Joint> join(const Equation& first, const Equation& later, const PerValue<Form>& forms,
                          FunctionRef<ValueId(ValueId)> number);

}  // namespace topos::detail
