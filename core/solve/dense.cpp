// Solves of dense matrices: the root of `a x - b`, found by elimination.

#include "core/control/eliminate.hpp"
#include "core/control/rounding.hpp"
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
  const bool is_traced = Trace::current() != nullptr;
  return as_one_operation({"dense solve", a, b}, [&] { return dense_solution(a, b, is_traced); });
}

}  // namespace topos
