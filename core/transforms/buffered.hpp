#pragma once

// Which values have a buffer however a program is fused. Repeating their work saves no memory.

#include <ranges>

#include "core/ops/primitives.hpp"
#include "core/program/program.hpp"

namespace topos::detail {

/// True if the result has nothing that its operand does not have in as few bytes.
inline bool only_rearranges(const Equation& equation, const PerValue<Form>& forms) {
  if (equation.primitive == &kCast)
    return size_of(forms[equation.results[0]].dtype) >= size_of(forms[equation.operands[0]].dtype);
  return equation.family() == Family::view || equation.family() == Family::pad ||
         equation.family() == Family::iota;
}

/// The outputs, and what is read many times: a factor of a product, or a value that is broadcast.
inline PerValue<bool> buffered_values(const Program& program) {
  PerValue<bool> buffered(program.forms.size());
  for (const ValueId output : program.outputs) buffered[output] = true;
  for (const Equation& equation : std::views::reverse(program.equations)) {
    const bool repeats = equation.family() == Family::matmul ||
                         equation.family() == Family::sparse_matmul ||
                         equation.family() == Family::sampled_matmul ||
                         equation.family() == Family::circuit || equation.primitive == &kBroadcast;
    if (!repeats && !(only_rearranges(equation, program.forms) && buffered[equation.results[0]]))
      continue;
    for (const ValueId operand : equation.operands) buffered[operand] = true;
  }
  return buffered;
}

}  // namespace topos::detail
