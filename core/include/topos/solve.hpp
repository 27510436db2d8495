#pragma once

// Linear systems. Their derivatives come from the system itself, to any order and in both modes:
// each is one more solve, and no solver's steps are stored.

#include <cstdint>
#include <functional>
#include <optional>

#include "topos/api.hpp"
#include "topos/collect.hpp"
#include "topos/sparse.hpp"
#include "topos/tree.hpp"

namespace topos {

/// The x with `matmul(a, x) == b`, by elimination with partial pivoting. `a` is [n, n], and `b` is
/// [n] or [n, k]. A matrix that is singular to working precision is a RequireError.
TOPOS_API Tensor solve(const Tensor& a, const Tensor& b);

enum class SolveMethod : std::uint8_t {
  /// For matrices that need not be symmetric or definite. Two products a step.
  bicgstab,
  /// For a symmetric, definite matrix. One product a step.
  conjugate_gradients,
};

enum class Preconditioner : std::uint8_t {
  /// Divides by the diagonal, except where that is 0.
  jacobi,
  none,
};

struct SolveOptions {
  SolveMethod method = SolveMethod::bicgstab;
  Preconditioner preconditioner = Preconditioner::jacobi;
  /// The `Solution::residual` to reach, unless the rounding of x alone leaves more. By default
  /// 1e-10 in f64, and 1e-5 in f32.
  std::optional<double> tolerance;
  /// Not converging in so many, restarts included, is a RequireError. By default ten times the
  /// number of unknowns.
  std::optional<std::int64_t> max_steps;
  /// Where the steps start, in the shape of b. By default zeros.
  std::optional<Tensor> guess;
  /// Is given an estimate of that residual after each step, but not in the solves of derivatives.
  std::optional<Probe> probe;
};

struct Solution {
  Tensor x;
  /// The norm of `b - a x` over that of `b`, computed afresh from x. It has no derivative.
  Tensor residual;
  TOPOS_FIELDS(x, residual)
};

/// Solves iteratively, in f32 or f64. `b` is [n], or [n, k] for k systems with a residual each.
/// A system that has no solution, or that the method cannot solve, is a RequireError.
TOPOS_API Solution solve(const SparseTensor& a, const Tensor& b, const SolveOptions& options = {});

/// A matrix that is known by what it does.
struct LinearOperator {
  /// Is linear, and keeps the dtype and shape. Derivatives reach the values that it captures.
  std::function<Tensor(const Tensor&)> apply;
  /// A scalar, or in the shape of b. Without it, there is no preconditioner.
  std::optional<Tensor> diagonal;
};

/// The same for one system whose unknowns have any shape.
TOPOS_API Solution solve(const LinearOperator& a, const Tensor& b,
                         const SolveOptions& options = {});

}  // namespace topos
