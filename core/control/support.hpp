#pragma once

// What the constructs share. A rule builds its new bodies by tracing a lambda, so whatever that
// captures becomes an operand without being listed.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/control/primitives.hpp"
#include "core/control/reports.hpp"
#include "core/ops/lists.hpp"
#include "core/ops/support.hpp"
#include "core/program/traced_call.hpp"
#include "core/transforms/linearize.hpp"
#include "topos/api.hpp"
#include "topos/detail/control_calls.hpp"

namespace topos::detail {

/// The forms of the outputs of the first body.
std::vector<Form> first_body_forms(const Application& at);

inline constexpr Takes kTakesBodies{kAnyArity, kAnyDType, kKind<Bodies>};

constexpr Primitive construct(std::string_view name, Family family, Takes takes, CheckRule* check,
                              const ConstructRules& rules, FormsRule* forms = first_body_forms) {
  return {.name = name,
          .family = family,
          .takes = takes,
          .check = check,
          .forms = forms,
          .jvp = zero_jvp,
          .vmap = elementwise_vmap,
          .construct = &rules};
}

// Bodies

/// Whether a construct bears the mark of a linear solve.
enum class SolveMark : std::uint8_t { none, optional, required };

/// For a check: an equation of `Bodies`, in its parts. Throws InputError unless it has `count`.
struct BodyForms {
  BodyForms(const Application& at, std::size_t count, SolveMark mark = SolveMark::none);

  const std::vector<ProgramRef>& bodies;
  std::vector<Form> operands, captured, arguments;
  /// Those of the first body.
  std::vector<Form> results;
};

/// Gives each program the constants of all, as its first arguments, and lists those in `captured`.
Bodies share_constants(std::span<const ClosedProgram> programs, Tensors& captured);

/// Records a construct of `Bodies`, whose operands are what they capture and then `arguments`.
TOPOS_API Tensors bind_bodies(const Primitive& primitive, std::span<const ClosedProgram> programs,
                              TensorSpan arguments, std::optional<ScopeId> solve = std::nullopt);

/// The cotangent of each parameter of a body that is linear in those that are not `known`.
std::vector<Tangent> pull_back_body(const Program& body,
                                    std::span<const std::optional<Tensor>> known,
                                    Tangents cotangents);

/// The body, pruned, with only the flagged outputs.
Program with_outputs(const Program& body, const Flags& kept);

/// The `narrow` rule of a construct whose bodies take nothing but what they capture.
void narrow_bodies(Equation& equation, const Flags& wanted);

/// For work that has been checked once already.
TOPOS_API ClosedProgram without_checks(const ClosedProgram& closed);

/// The tangents that a construct's results get, through its `body`, from what that captures.
/// `arguments` are the body's others.
std::vector<Tangent> tangents_through(const ProgramRef& body, TensorSpan captured, Tangents slopes,
                                      TensorSpan arguments);

/// One of the `Bodies` of `at` for a whole batch. `mapped` is for the parameters that follow the
/// captured ones. `finish` makes the outputs; without it, all are batched.
ClosedProgram batched_body(const Applied& at, std::size_t which, const Flags& is_batched,
                           const Flags& mapped, const Batch& batch,
                           const std::function<Tensors(Marked)>& finish = nullptr);

/// The vmap rule of a construct of `Bodies` that batches all that is not captured.
Marked batch_every_body(const Applied& at, const Flags& is_batched, const Batch& batch);

/// The transpose rule of a construct of `Bodies` that is linear in all that it does not capture.
/// `transposed` takes the captured values and then the cotangents.
std::vector<Tangent> apply_transposed(const Transposing& at, Tangents dy,
                                      FunctionRef<Tensors(TensorSpan)> transposed);

/// A `split` rule that replaces the construct by its first body.
Marked split_first_body(const Applied& at, const Flags& unknown);

// Reports

/// Records the reports whose operands are among `outputs`, and gives the other outputs.
Tensors record_reports(const Hoisted& hoisted, Tensors outputs);

/// The program without its reports.
TOPOS_API ClosedProgram silenced(const ClosedProgram& closed);

/// Records what `function` reports, with the checks that come between, and then a construct of the
/// silenced `bodies`, both on the arguments of `call`.
Tensors bind_custom(const Primitive& primitive, const ClosedProgram& function,
                    const std::vector<ClosedProgram>& bodies, const Call& call);

/// The jvp rule of a report, which has no results.
Duals resultless_jvp(const Applied& at, Tangents dx);

// The user's functions

/// The forms and paths of a tree's leaves.
struct TreeForms {
  std::vector<Form> forms;
  std::vector<std::string> paths;

  /// Those of one item of a tuple, with paths from that item.
  TreeForms item(std::size_t position) const;
  /// Throws InputError unless `found`, which is called `noun`, has the same leaves as this tree,
  /// which is called `source`.
  void check(std::string_view operation, const TreeForms& found, std::string_view noun,
             std::string_view source) const;
  /// Throws InputError if a leaf belongs to a SparseTensor.
  void check_dense(std::string_view operation, std::string_view noun) const;
  /// Also throws it unless every leaf is floating.
  void check_floating(std::string_view operation, std::string_view noun) const;
};

TreeForms argument_tree(const Call& call);
TreeForms tree_forms(const Labelled& tree);

/// A user's function, traced.
struct UserBody {
  explicit UserBody(const Call& call) : UserBody(call, forms_of(call.arguments.tensors)) {}
  UserBody(const Call& call, const std::vector<Form>& forms);

  /// It has no calls.
  ClosedProgram closed;
  TreeForms results;
  /// Variables of a trace that has ended.
  Returned returned;
};

/// An integer scalar as an i64 from 0 to `most`. Any other value fails a check.
Tensor checked_scalar(std::string_view operation, std::string_view noun, const Tensor& value,
                      std::int64_t most);

/// One bool as a scalar. Throws InputError for any other form.
Tensor one_bool(std::string_view operation, std::string_view noun, const Tensor& value);

}  // namespace topos::detail
