// Solves of dense matrices: the root of `a x - b`, found by elimination.

#include "core/control/eliminate.hpp"
#include "core/control/rounding.hpp"
#include "core/program/execute_named.hpp"
#include "core/solve/system.hpp"
#include "topos/custom.hpp"
#include "topos/solve.hpp"
#include "topos/transforms.hpp"

namespace topos {

using namespace detail;

namespace {

/// Unless the caller is traced, nothing can ask for a derivative.
Tensor dense_solution(const Tensor& a, const Tensor& b, bool is_traced) {
  const Tensor matrix = cast(a, compute_dtype(a.dtype()));
  const Tensor right = cast(b, matrix.dtype());
  const auto one = [&](const Tensor& column) {
    const auto solver = [&] { return eliminate(matrix, column); };
    const auto equation = [&](const Tensor& x) { return matmul(matrix, x) - column; };
    return is_traced ? root(equation, solver) : solver();
  };
  Tensor x = cast(b.rank() == 1 ? one(right) : transpose(vmap(one, {1})(right)), b.dtype());
  require(all_finite(x) | ~all_finite(a) | ~all_finite(b),
          fmt::format("solve: the solution overflows {}", b.dtype()));
  return x;
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  kFloats.check("solve", a.dtype());
  check_system(a.dtype(), a.shape(), b);
  if (b.shape().elements() == 0) return b;
  if (Trace::current() != nullptr)
    return as_one_operation([&] { return dense_solution(a, b, true); });
  return execute_named("dense solve", {a, b}, [](const std::vector<Tensor>& given) {
    return std::vector{dense_solution(given[0], given[1], false)};
  })[0];
}

}  // namespace topos
