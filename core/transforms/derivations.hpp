#pragma once

// The four derivations. Each takes a program without calls. Three of them record into the open
// trace, so they compose, and a new trace around one makes it a program again.

#include <cstdint>
#include <span>
#include <vector>

#include "core/ops/rules.hpp"
#include "core/program/trace.hpp"

namespace topos::detail {

/// One for each argument or output of a program.
using Flags = std::vector<bool>;

/// What `body` records on variables of these forms, pruned.
ClosedProgram trace_program(std::span<const Form> forms,
                            FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> body);

/// The program with its calls inlined, and pruned.
ClosedProgram without_calls(const ClosedProgram& closed);

/// Records the program as it is.
std::vector<Tensor> evaluate(const ClosedProgram& closed, std::span<const Tensor> arguments);

struct Duals {
  std::vector<Tensor> primals;
  std::vector<Tangent> tangents;
};

/// jvp: the outputs and their tangents.
Duals push_forward(const ClosedProgram& closed, std::span<const Tensor> arguments,
                   Tangents tangents);

/// vmap: each output with the lanes as a new first axis, which the `mapped` arguments have too.
std::vector<Tensor> map_lanes(const ClosedProgram& closed, std::span<const Tensor> arguments,
                              const Flags& mapped, std::int64_t lanes);

/// A program cut in two.
struct Stages {
  /// Takes the known arguments. Gives the known outputs, then the residuals that it computes.
  ClosedProgram known;
  /// The positions of the residuals among the parameters of `known`.
  std::vector<std::size_t> forwarded;
  /// Takes the unknown arguments, and gives the other outputs. Its constants are the forwarded
  /// residuals, then the computed ones.
  ProgramRef unknown;
  Flags unknown_outputs;
};

/// Partial evaluation. The second stage repeats cheap work rather than keep its result, with a copy
/// for each reader.
Stages partially_evaluate(const ClosedProgram& closed, const Flags& unknown);

/// Transposition: the cotangents of the arguments of a second stage that is linear in them. Throws
/// InputError if it is not.
std::vector<Tangent> pull_back(const ClosedProgram& linear, Tangents cotangents);

// What the derivations share.

/// The constants and `arguments`, by the values that stand for them.
PerValue<Tensor> bound_parameters(const ClosedProgram& closed, std::span<const Tensor> arguments);

/// The parameters that are not constants.
inline std::span<const ValueId> arguments_of(const Program& program) {
  return std::span(program.parameters).subspan(program.constants);
}

template <class T>
std::vector<T> items_of(const PerValue<T>& all, std::span<const ValueId> values) {
  std::vector<T> items;
  items.reserve(values.size());
  for (const ValueId value : values) items.push_back(all[value]);
  return items;
}

/// Records `equation` on its operands' `values`, and enters its results there.
void record_again(const Equation& equation, PerValue<Tensor>& values);

}  // namespace topos::detail
