#pragma once

#include <functional>
#include <optional>

#include "topos/solve.hpp"

namespace topos::detail {

/// What every method carries. `error` is the square of the residual's norm.
struct Progress {
  Tensor x, residual, error, steps;
  TOPOS_FIELDS(x, residual, error, steps)
};

/// An iterative method for one matrix.
struct Krylov {
  std::function<Tensor(const Tensor&)> apply;
  /// The preconditioner, as a factor for each unknown.
  std::optional<Tensor> weights;
  /// The matrix's, if it is known. It gives the units of each row.
  std::optional<Tensor> diagonal;
  SolveMethod method;
  double tolerance;
  std::int64_t max_steps;
  /// Whether conjugate gradients may have as many steps again, if BiCGStab fails.
  bool may_fall_back;
  std::optional<Probe> probe;

  /// Steps until the error is at most `target` or is NaN, or the steps are used up. The residual is
  /// updated by a recurrence, so it drifts from the true one. The probe is given its norm as a
  /// share of the root of `size`.
  Progress run(const Progress& from, const Tensor& target, const Tensor& size) const;
};

}  // namespace topos::detail
