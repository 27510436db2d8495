#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/program/program.hpp"
#include "topos/api.hpp"
#include "topos/jit.hpp"

namespace topos::detail {

/// What a trace found out about the pattern that is one of its arguments.
struct PatternFacts {
  std::size_t argument;
  std::optional<std::int64_t> entries;
  /// A known pattern that it equals.
  std::optional<Tensor> fixed;
  /// The other arguments that it equals.
  std::vector<std::size_t> equals;

  bool hold_for(std::span<const Tensor> arguments) const;
};

/// One trace of a C++ function.
struct TracedCall {
  ClosedProgram closed;
  LeafNames names;
  std::shared_ptr<const void> skeleton;
  std::vector<PatternFacts> facts;
  /// Whether it depends on a value of an outer trace, and so holds for this call alone.
  bool is_captive = false;

  /// Throws InputError if a result is a SparseTensor.
  void check_dense_results(std::string_view operation) const;
};

/// Runs the function on variables of these forms, one for each leaf of the call's arguments.
/// `returned`, if given, receives the variables that the function returned.
TracedCall trace_call(const Call& call, const std::vector<Form>& forms,
                      Returned* returned = nullptr);

/// The forms of tensors.
TOPOS_API std::vector<Form> forms_of(const std::vector<Tensor>& tensors);

}  // namespace topos::detail
