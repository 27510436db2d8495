// Preconditioned conjugate gradients and BiCGStab, each as one `iterate`.

#include "core/solve/krylov.hpp"

#include "core/control/rounding.hpp"
#include "topos/control.hpp"

namespace topos::detail {
namespace {

Tensor inner(const Tensor& x, const Tensor& y) { return sum(x * y); }

/// A denominator of 0 means that there is nothing left to correct.
Tensor ratio(const Tensor& x, const Tensor& y) { return where(y == 0, 0, x / y); }

Tensor preconditioned(const Krylov& krylov, const Tensor& x) {
  return krylov.weights ? *krylov.weights * x : x;
}

Progress after(const Progress& at, const Tensor& x, const Tensor& residual) {
  return {x, residual, inner(residual, residual), at.steps + 1};
}

struct ConjugateGradients {
  Progress at;
  Tensor direction, rho;
  TOPOS_FIELDS(at, direction, rho)

  static ConjugateGradients start(const Krylov& krylov, const Progress& at) {
    const Tensor z = preconditioned(krylov, at.residual);
    return {at, z, inner(at.residual, z)};
  }

  ConjugateGradients step(const Krylov& krylov) const {
    const Tensor image = krylov.apply(direction);
    const Tensor alpha = ratio(rho, inner(direction, image));
    const Progress next = after(at, fma(alpha, direction, at.x), fma(-alpha, image, at.residual));
    const Tensor z = preconditioned(krylov, next.residual);
    const Tensor next_rho = inner(next.residual, z);
    return {next, fma(ratio(next_rho, rho), direction, z), next_rho};
  }
};

struct BiCgStab {
  Progress at;
  Tensor direction, rho;
  /// The vector that residuals are tested against, and the square of its norm.
  Tensor shadow, shadow_error;
  TOPOS_FIELDS(at, direction, rho, shadow, shadow_error)

  static BiCgStab start(const Krylov& /*krylov*/, const Progress& at) {
    return {at, at.residual, at.error, at.residual, at.error};
  }

  BiCgStab step(const Krylov& krylov) const {
    const double epsilon = epsilon_of(rho.dtype());
    const Tensor y = preconditioned(krylov, direction);
    const Tensor v = krylov.apply(y);

    // A shadow that is orthogonal to v gives no step, so it is rotated halfway towards v.
    const Tensor seen = inner(shadow, v);
    const Tensor v_size = inner(v, v);
    const Tensor most_seen = sqrt(shadow_error) * sqrt(v_size);
    const Tensor blind = abs(seen) <= epsilon * most_seen;
    const Tensor rotated = fma(where(blind, ratio(most_seen, v_size), 0), v, shadow);
    const Tensor rotated_error = where(blind, 2 * shadow_error, shadow_error);
    const Tensor alpha = ratio(rho, where(blind, most_seen, seen));
    const Tensor s = fma(-alpha, v, at.residual);
    const Tensor z = preconditioned(krylov, s);
    const Tensor t = krylov.apply(z);

    // Nor may omega be 0, even where that would leave the least residual.
    const Tensor along = inner(t, s);
    const Tensor t_size = inner(t, t);
    const Tensor most_along = sqrt(t_size) * sqrt(inner(s, s));
    const Tensor omega =
        ratio(where(abs(along) <= epsilon * most_along, most_along, along), t_size);
    const Progress next = after(at, fma(omega, z, fma(alpha, y, at.x)), fma(-omega, t, s));
    const Tensor next_rho = inner(rotated, next.residual);
    const Tensor beta = ratio(next_rho, rho) * ratio(alpha, omega);
    const Tensor next_direction = fma(beta, fma(-omega, v, direction), next.residual);

    // A residual that is orthogonal to the shadow would stall the method, so it starts again.
    const Tensor stalls = abs(next_rho) <= epsilon * sqrt(rotated_error * next.error);
    const auto either = [&](const Tensor& afresh, const Tensor& kept) {
      return where(stalls, afresh, kept);
    };
    return {next, either(next.residual, next_direction), either(next.error, next_rho),
            either(next.residual, rotated), either(next.error, rotated_error)};
  }
};

template <class Method>
Progress run_method(const Krylov& krylov, const Progress& from, const Tensor& target,
                    const Tensor& size) {
  const auto ends = [&](const Method& state) {
    return ~(state.at.error > target) | (state.at.steps >= krylov.max_steps);
  };
  const auto step = [&](const Method& state) {
    Method next = state.step(krylov);
    if (krylov.probe) krylov.probe->emit(sqrt(next.at.error / size));
    return next;
  };
  return iterate(krylov.max_steps, ends, step, Method::start(krylov, from)).at;
}

}  // namespace

Progress Krylov::run(const Progress& from, const Tensor& target, const Tensor& size) const {
  return method == SolveMethod::bicgstab
             ? run_method<BiCgStab>(*this, from, target, size)
             : run_method<ConjugateGradients>(*this, from, target, size);
}

}  // namespace topos::detail
