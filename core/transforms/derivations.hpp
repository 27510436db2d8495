#pragma once

// The four derivations. Each takes a program without calls. Three of them record into the open
// trace, so they compose, and a new trace around one makes it a program again.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/ops/rules.hpp"
#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/trace.hpp"
#include "core/program/verify.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// What `body` records on variables of these forms, pruned.
TOPOS_API ClosedProgram trace_program(std::span<const Form> forms,
                                      FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> body);

/// The program with its calls inlined, and pruned.
TOPOS_API ClosedProgram without_calls(const ClosedProgram& closed);

/// Records the program as it is.
TOPOS_API std::vector<Tensor> evaluate(const ClosedProgram& closed,
                                       std::span<const Tensor> arguments);

struct Duals {
  std::vector<Tensor> primals;
  std::vector<Tangent> tangents;
};

/// jvp: the outputs and their tangents.
Duals push_forward(const ClosedProgram& closed, std::span<const Tensor> arguments,
                   Tangents tangents);

/// Values, and for each whether it is batched, or whether it is unknown.
struct Marked {
  std::vector<Tensor> values;
  Flags flags;
};

/// The map that a program is being batched for.
struct Batch {
  std::int64_t size;
  std::optional<ScopeId> name;

  /// Set where some elements only copy another.
  struct Held {
    /// bool [size]: the elements that are really there.
    Tensor running;
    /// i64 [size]: the element whose values each has.
    Tensor source;
  };
  std::optional<Held> held;

  /// `value` with the batch axis first, whether or not it has one yet.
  Tensor broadcast(const Tensor& value, bool is_batched) const;
  std::vector<Tensor> broadcast(const Marked& marked) const;
};

/// vmap: the `mapped` arguments have the batch axis first, and so do the marked outputs.
Marked batch_program(const ClosedProgram& closed, std::span<const Tensor> arguments,
                     const Flags& mapped, const Batch& batch);

/// The same, with the batch axis on every output.
std::vector<Tensor> map_batch(const ClosedProgram& closed, std::span<const Tensor> arguments,
                              const Flags& mapped, const Batch& batch);

/// True if the equation has a `lanes` or a `lane_index` of this map, at any depth.
bool reads_map(const Equation& equation, const Batch& batch);

/// A program split in two.
struct Stages {
  /// Takes the known arguments. Gives the known outputs, then the residuals that it computes.
  ClosedProgram known;
  /// The positions of the residuals among the parameters of `known`.
  std::vector<std::size_t> forwarded;
  /// Takes the unknown arguments, and gives the other outputs. Its constants are the forwarded
  /// residuals, then the computed ones.
  ProgramRef unknown;
  Flags unknown_outputs;

  /// How many of the outputs of `known` are no residuals.
  std::size_t known_outputs() const;
  /// The second stage, given the arguments of `known` and the residuals that it computed.
  ClosedProgram rest(std::span<const Tensor> arguments, std::span<const Tensor> computed) const;
};

/// Records the program with each construct split into a known and an unknown part.
Marked separate(const ClosedProgram& closed, std::span<const Tensor> arguments,
                const Flags& unknown);

/// Which cheap work the second stage repeats rather than keep its result.
enum class Residuals : std::uint8_t {
  /// Short runs, with a copy for each reader, so that they fuse into it.
  fusable,
  /// Runs of any length, once. For the step of a loop, whose every residual is stacked.
  fewest,
};

/// Partial evaluation. The second stage also gives the first outputs that are flagged as `late`,
/// known or not.
Stages partially_evaluate(const ClosedProgram& closed, const Flags& unknown, const Flags& late = {},
                          Residuals residuals = Residuals::fusable);

/// Transposition: the cotangents of the arguments of a second stage that is linear in them. Throws
/// InputError if it is not.
std::vector<Tangent> pull_back(const ClosedProgram& linear, Tangents cotangents);

/// The equation that a construct's rule is asked about.
struct Applied : RuleContext {
  std::span<const Tensor> x;

  /// Records it on other operands.
  std::vector<Tensor> on(std::span<const Tensor> operands) const {
    return bind_all(primitive, attributes, operands);
  }
};

// What the derivations share.

/// The constants and `arguments`, by the values that stand for them.
PerValue<Tensor> bound_parameters(const ClosedProgram& closed, std::span<const Tensor> arguments);

inline std::vector<Form> argument_forms(const Program& program) {
  return items_of(program.forms, arguments_of(program));
}

inline bool any_set(const Flags& flags) { return std::ranges::count(flags, true) > 0; }

/// Records `equation` on its operands' `values`, and enters its results there.
void record_again(const Equation& equation, PerValue<Tensor>& values);

/// Calls `make` with the equations that `value` needs, each after those of its operands. `pending`
/// gives a value's equation until that has been made, and then null.
void make_on_demand(ValueId value, FunctionRef<const Equation*(ValueId)> pending,
                    FunctionRef<void(const Equation&)> make);

}  // namespace topos::detail
