// A root is the solver's value, detached, with the derivative that the implicit function theorem
// gives it: dx = -J^-1 dr, where dr is the residual's tangent with x fixed.
//
// The user's linear solve is traced once. Each use of its operator is a custom_transpose of J and
// its transpose that bears the solve's mark, so swapping the bodies of those transposes the solve.

#include "core/control/eliminate.hpp"
#include "core/control/support.hpp"

namespace topos::detail {
namespace {

ProgramRef with_operator_transposed(const ProgramRef& program, ScopeId solve) {
  Program copy = *program;
  for (Equation& equation : copy.equations) {
    if (auto* bodies = std::get_if<Bodies>(&equation.attributes);
        bodies != nullptr && bodies->solve == solve) {
      std::swap(bodies->programs[0], bodies->programs[1]);
      continue;
    }
    for (ProgramRef& body : bodies_of(equation.attributes))
      body = with_operator_transposed(body, solve);
  }
  return made_by("with_operator_transposed", std::move(copy));
}

// A linear solve has two bodies: the solver, and the operator alone.

/// dv = solve(db - dJ v).
Duals linear_solve_jvp(const Applied& at, Tangents dx) {
  const auto& bodies = at.attribute<Bodies>();
  const TensorSpan captured = at.x.first(bodies.captured);
  Duals v{at.on(at.x)};
  v.tangents = tangents_through(bodies.programs[1], captured, dx.first(bodies.captured), v.primals);
  for (std::size_t i = 0; i < v.tangents.size(); ++i)
    v.tangents[i] = dx[bodies.captured + i] - v.tangents[i];
  if (any_set(presence(v.tangents)))
    v.tangents = chain<Tangent>(at.on(chain(captured, or_zeros(v.tangents, v.primals))));
  return v;
}

std::vector<Tangent> linear_solve_transpose(const Transposing& at, Tangents dy) {
  Bodies swapped = at.attribute<Bodies>();
  for (ProgramRef& body : swapped.programs) body = with_operator_transposed(body, *swapped.solve);
  return apply_transposed(at, dy, [&](TensorSpan x) { return bind_all(at.primitive, swapped, x); });
}

constexpr ConstructRules kLinearSolveRules{
    .jvp = linear_solve_jvp, .vmap = batch_every_body, .transpose = linear_solve_transpose};

void check_linear_solve(const Application& at) {
  const BodyForms solve(at, 2, SolveMark::required);
  expect_dense(solve.arguments);
  for (const ProgramRef& body : solve.bodies)
    expect_signature(body, solve.operands, solve.arguments);
}

// A root has four, which all take x: the identity, the residual, and those of its linear solve.

Duals root_jvp(const Applied& at, Tangents dx) {
  const auto& bodies = at.attribute<Bodies>();
  Duals x{at.on(at.x)};
  const Tensors point = chain(at.x.first(bodies.captured), x.primals);
  x.tangents = push_forward({bodies.programs[1]}, point, dx.first(bodies.captured)).tangents;
  if (!any_set(presence(x.tangents))) return x;
  for (Tangent& dr : x.tangents) dr = -dr;
  x.tangents = chain<Tangent>(bind_all(kLinearSolve,
                                       Bodies{tail(bodies.programs, 2), point.size(), bodies.solve},
                                       chain(point, or_zeros(x.tangents, x.primals))));
  return x;
}

Marked root_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const auto joins_elements = [&](const Equation& equation) {
    return equation.primitive == &kLanes && reads_map(equation, batch);
  };
  if (find_within(bodies_of(at.attributes)[1]->equations, joins_elements) != nullptr)
    fail("root: the residual calls lanes on a map around the root; take the root outside the map");
  return batch_every_body(at, is_batched, batch);
}

constexpr ConstructRules kRootRules{.jvp = root_jvp, .vmap = root_vmap};

void check_root(const Application& at) {
  const BodyForms root(at, 4, SolveMark::required);
  expect_dense(root.arguments);
  for (std::size_t i = 0; i < root.bodies.size(); ++i) {
    expect_signature(root.bodies[i],
                     i < 2 ? root.operands : chain<Form>(root.operands, root.arguments),
                     root.arguments);
  }
}

/// Builds the operator's matrix, a column in each element of a batch, and solves with that.
Tensors solve_densely(FunctionRef<Tensors(const Tensors&)> apply, const Tensors& b) {
  DType dtype = DType::f32;
  for (const Tensor& leaf : b) dtype = leaf.dtype() == DType::f64 ? DType::f64 : dtype;
  const auto as_vector = [&](Tensors leaves) {
    for (Tensor& leaf : leaves) leaf = reshape(cast(leaf, dtype), {leaf.shape().elements()});
    return concatenate(leaves);
  };
  const auto as_leaves = [&](const Tensor& vector) {
    Tensors leaves;
    std::int64_t end = 0;
    for (const Tensor& like : b) {
      const std::int64_t start = std::exchange(end, end + like.shape().elements());
      leaves.push_back(cast(reshape(slice(vector, 0, start, end), like.shape()), like.dtype()));
    }
    return leaves;
  };

  const Tensor right = as_vector(b);
  const std::int64_t n = right.shape()[0];
  if (n == 0) return b;
  if (n == 1) return as_leaves(right / as_vector(apply(as_leaves(ones({1}, dtype)))));
  const ClosedProgram column = trace_program({&form_of(right), 1}, [&](const Tensors& v) {
    return Tensors{as_vector(apply(as_leaves(v[0])))};
  });
  const Tensor identity = cast(along_axis(iota(n), 0, 2) == iota(n), dtype);
  const Tensor matrix = transpose(map_batch(column, {&identity, 1}, {true}, {n})[0]);
  return as_leaves(eliminate(matrix, right));
}

/// The residual's Jacobian at x, and its transpose.
std::array<ClosedProgram, 2> jacobian_at(const Linearization& linearization, const Tensors& x) {
  const LinearMap map = linearization.at(x).derivative;
  return {trace_program(forms_of(x), [&](const Tensors& v) { return or_zeros(map.forward(v), v); }),
          trace_program(forms_of(x), [&](const Tensors& v) {
            return or_zeros(map.backward(chain<Tangent>(v)), v);
          })};
}

}  // namespace

constexpr Primitive kLinearSolve =
    construct("linear_solve", Family::call, kTakesBodies, check_linear_solve, kLinearSolveRules);
constexpr Primitive kRoot = construct("root", Family::call, kTakesBodies, check_root, kRootRules);

Tensors root_call(const Call& residual, const LinearSolve& solve) {
  const TreeForms unknowns = argument_tree(residual).item(0);
  unknowns.check_floating("root", "the solver's x");
  const UserBody body(residual);
  unknowns.check("root", body.results, "the residual", "the solver's x");
  Tensors x = residual.arguments.tensors;
  // With no trace open, nothing can differentiate it.
  if (Trace::current() == nullptr || x.empty()) return x;

  const ScopeId mark = new_scope_id();
  const ClosedProgram quiet = silenced(body.closed);
  const Linearization linearization(without_checks(quiet), Flags(x.size(), true));
  const std::vector<Form> both = chain<Form>(unknowns.forms, unknowns.forms);
  const ClosedProgram solver = trace_program(both, [&](const Tensors& at_and_b) {
    const auto jacobian = jacobian_at(linearization, part(at_and_b, 0, x.size()));
    const auto apply = [&](const Tensors& v) {
      return bind_bodies(kCustomTranspose, jacobian, v, mark);
    };
    if (!solve) return solve_densely(apply, tail(at_and_b, x.size()));
    const auto checked = [&](const Labelled& v) {
      unknowns.check("root", tree_forms(v), "the operator's argument", "the solver's x");
      return apply(v.tensors);
    };
    const Labelled solution = solve(checked, tail(at_and_b, x.size()));
    unknowns.check("root", tree_forms(solution), "the linear solve's result", "the solver's x");
    return solution.tensors;
  });
  const ClosedProgram product = trace_program(both, [&](const Tensors& at_and_v) {
    return bind_bodies(kCustomTranspose, jacobian_at(linearization, part(at_and_v, 0, x.size())),
                       tail(at_and_v, x.size()), mark);
  });
  const ClosedProgram identity = trace_program(unknowns.forms, [](const Tensors& v) { return v; });

  for (Tensor& leaf : x) leaf = detach(leaf);
  return bind_bodies(kRoot, std::array{identity, quiet, silenced(without_calls(solver)), product},
                     x, mark);
}

}  // namespace topos::detail
