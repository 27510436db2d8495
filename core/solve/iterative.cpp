// Solves of sparse matrices and operators: the root of `a x - b`.

#include "core/control/reports.hpp"
#include "core/solve/restarts.hpp"
#include "core/solve/system.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/sharding.hpp"
#include "core/transforms/derivations.hpp"
#include "topos/custom.hpp"
#include "topos/indexing.hpp"
#include "topos/sparse_ops.hpp"
#include "topos/transforms.hpp"

namespace topos {

using namespace detail;

namespace {

/// The pattern may be a traced argument, so each entry's row less its column is a sampled product.
Tensor diagonal_of(const SparseTensor& a) {
  const Tensor positions = iota(a.shape()[0], DType::i32);
  const Tensor unit = ones(positions.shape(), DType::i32);
  const Tensor distances = Handles::stored_values(
      sampled_matmul(a, stack({positions, unit}, 1), stack({unit, -positions}, 0)));
  return row_sum(Handles::sparse(Handles::pattern(a),
                                 where(distances == 0, detach(Handles::stored_values(a)), 0)));
}

void check_like_b(std::string_view what, const Tensor& given, const Tensor& b) {
  if (given.dtype() != b.dtype() || given.shape() != b.shape()) {
    fail("solve: {} is {}{}, but b is {}{}", what, given.dtype(), given.shape(), b.dtype(),
         b.shape());
  }
}

void check_solve_options(const Tensor& b, const SolveOptions& options) {
  if (b.dtype() != DType::f32 && b.dtype() != DType::f64)
    fail("solve: an iterative method takes f32 or f64, found {}", b.dtype());
  if (options.tolerance && !(*options.tolerance > 0))
    fail("solve: expected a tolerance above 0, found {}", *options.tolerance);
  if (options.max_steps && *options.max_steps < 0)
    fail("solve: expected max_steps of 0 or more, found {}", *options.max_steps);
  if (options.guess) check_like_b("the guess", *options.guess, b);
}

/// Unless the caller is traced, nothing can ask for a derivative.
Solution solve_one(const LinearOperator& a, const Tensor& b, const SolveOptions& options,
                   bool is_traced) {
  constexpr std::int64_t kStepsAnUnknown = 10;
  if (b.shape().elements() == 0) return {b, zeros({}, b.dtype())};
  const auto apply = [&](const Tensor& x) {
    Tensor image = a.apply(x);
    check_like_b("what the operator gives", image, b);
    return image;
  };
  Krylov krylov{.method = options.method,
                .tolerance = options.tolerance.value_or(b.dtype() == DType::f64 ? 1e-10 : 1e-5),
                .max_steps = options.max_steps.value_or(kStepsAnUnknown * b.shape().elements()),
                .may_fall_back = !options.max_steps};
  if (a.diagonal) krylov.diagonal = detach(*a.diagonal);
  if (a.diagonal && options.preconditioner == Preconditioner::jacobi)
    krylov.weights = 1 / where(*a.diagonal == 0, 1, detach(*a.diagonal));

  const auto solver = [&] {
    Krylov own = krylov;
    own.apply = apply;
    own.probe = options.probe;
    return checked_solution(own, b, options.guess);
  };
  // The transpose has the same diagonal.
  const auto linear_solve = [&](const auto& map, const Tensor& right) {
    Krylov own = krylov;
    own.apply = map;
    return checked_solution(own, right);
  };
  const auto equation = [&](const Tensor& at) { return apply(at) - b; };
  const Tensor x = is_traced ? root(equation, solver, linear_solve) : solver();

  const Tensor scale = scale_of(detach(b));
  const auto square = [&](const Tensor& v) { return sum(v / scale * (v / scale)); };
  const Tensor size = square(detach(b));
  return {x, sqrt(square(detach(b - apply(x))) / where(size == 0, 1, size))};
}

Solution solve_columns(const LinearOperator& a, const Tensor& b, const SolveOptions& options,
                       bool is_traced) {
  const auto one = [&](const Tensor& column, const Tensor& guess) {
    SolveOptions own = options;
    if (own.guess) own.guess = guess;
    return solve_one(a, column, own, is_traced);
  };
  const Solution each = vmap(one, {1, 1})(b, options.guess.value_or(b));
  return {transpose(each.x), each.residual};
}

/// A solver is far longer to trace than its operator. So with no trace open, only the operator is
/// traced at each call, and its program names the plan.
Solution as_one_solution(const LinearOperator& a, const Tensor& b, const SolveOptions& options,
                         bool has_columns) {
  const bool is_traced = Trace::current() != nullptr;
  const auto work = [&](const LinearOperator& map) {
    return flatten((has_columns ? solve_columns : solve_one)(map, b, options, is_traced)).tensors;
  };
  const auto traced_whole = [&] { return as_one_operation_of_many([&] { return work(a); }); };
  const auto results = [&] {
    if (is_traced || options.probe || b.shape().elements() == 0) return traced_whole();
    const IeeeMode mode;
    const Form unknowns = has_columns ? without_axis(form_of(b), 1) : form_of(b);
    const ClosedProgram product = trace_program(
        {&unknowns, 1}, [&](const std::vector<Tensor>& x) { return std::vector{a.apply(x[0])}; });
    if (has_reports(*product.program)) return traced_whole();

    const CallSignature signature("solve", b, has_columns, options.method, options.preconditioner,
                                  options.tolerance, options.max_steps, options.guess, a.diagonal,
                                  product.program, product.constants);
    const LinearOperator map{[&](const Tensor& x) { return evaluate(product, {&x, 1})[0]; },
                             a.diagonal};
    return as_one_operation_of_many(signature, [&] { return work(map); });
  }();
  return {results[0], results[1]};
}

}  // namespace

Solution solve(const LinearOperator& a, const Tensor& b, const SolveOptions& options) {
  check_solve_options(b, options);
  if (!a.apply) fail("solve: the operator has no function to apply");
  if (a.diagonal) {
    check_same_dtype("solve", a.diagonal->dtype(), b.dtype());
    if (a.diagonal->rank() > 0) check_like_b("the diagonal", *a.diagonal, b);
  }
  return as_one_solution(a, b, options, false);
}

Solution solve(const SparseTensor& a, const Tensor& b, const SolveOptions& options) {
  check_solve_options(b, options);
  check_system(a.dtype(), a.shape(), b);
  // Each device multiplies by its rows of a split matrix, and all have the whole of each vector.
  const Form& pattern = form_of(Handles::pattern(a));
  const auto whole = [&](const Tensor& vector) {
    return pattern.is_sharded() ? vector.to(Placement::replicated(pattern.placement->devices()))
                                : vector;
  };
  const LinearOperator matrix{[&](const Tensor& x) { return whole(matmul(a, x)); },
                              as_one_operation([&] { return whole(diagonal_of(a)); })};
  return as_one_solution(matrix, b, options, b.rank() == 2);
}

}  // namespace topos
