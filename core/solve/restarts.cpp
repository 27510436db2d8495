// Restarts an iterative method from its true residual, and decides whether the result is a
// solution. Every error here is the square of a norm.

#include "core/solve/restarts.hpp"

#include <cmath>
#include <numbers>

#include "core/control/rounding.hpp"
#include "core/tensor/fail.hpp"
#include "topos/control.hpp"

namespace topos::detail {
namespace {

constexpr double squared(double x) { return x * x; }

Tensor squared_norm(const Tensor& x) { return sum(x * x); }

/// About the magnitude of each row. One product may cancel in some row, but hardly several.
Tensor row_magnitudes(const Krylov& krylov, const Tensor& b) {
  const auto image = [&](std::uint64_t seed) {
    return abs(krylov.apply(patternless(b.shape(), b.dtype(), seed)));
  };
  return detach(maximum(image(0), maximum(image(1), image(2))));
}

/// About that of the matrix's entries. Of a diagonal's, it is the middle.
Tensor magnitude_of(const Krylov& krylov, const Tensor& b, const Tensor& diagonal) {
  if (!krylov.diagonal) return max(diagonal);
  if (!krylov.weights) return max(row_magnitudes(krylov, b));
  const Tensor roots = sqrt(abs(*krylov.weights));
  return 1 / (max(roots) * min(roots));
}

/// How many times the rounding of x a residual may be. Long rows and an operator's own arithmetic
/// add to it.
constexpr double kRoundings = 16;

/// An x with its true residual.
struct Candidate {
  Progress at;
  /// The error that comes of moving each element of x and of b by about its last bit.
  Tensor rounding;
  /// Rows in small units count for nothing in a norm. If one of them is far from solved, this is
  /// the residual without the elements that rounding explains. Otherwise it is zeros.
  Tensor neglected;
  TOPOS_FIELDS(at, rounding, neglected)

  Tensor neglects_rows() const { return any(neglected != 0); }
  Tensor meets(const Tensor& target) const {
    return (at.error <= maximum(target, squared(kRoundings) * rounding)) & ~neglects_rows();
  }
};

Candidate either(const Tensor& condition, const Candidate& a, const Candidate& b) {
  return tree_map([&](const Tensor& x, const Tensor& y) { return where(condition, x, y); }, a, b);
}

Candidate candidate(const Krylov& krylov, const Tensor& b, const Tensor& x, const Tensor& steps) {
  const double epsilon = epsilon_of(b.dtype());
  const Tensor residual = b - krylov.apply(x);
  const Tensor moved = krylov.apply(x * patternless(b.shape(), b.dtype()));
  const Tensor& diagonal = *krylov.diagonal;
  const Tensor noise = kRoundings * epsilon * (abs(moved) + abs(b) + abs(diagonal * x));
  const Tensor unexplained = where(abs(residual) > noise, residual, 0);
  const auto in_units_of_x = [&](const Tensor& v) {
    return max(where(diagonal == 0, 0, abs(v / diagonal)));
  };
  const Tensor allowed = std::sqrt(krylov.tolerance) * maximum(max(abs(x)), in_units_of_x(b));
  return {{x, residual, squared_norm(residual), steps},
          squared_norm(epsilon * moved) + squared_norm(epsilon * b),
          where(in_units_of_x(unexplained) > allowed, unexplained, 0)};
}

/// The guess, unless it is so far off that its rounding alone would drown the solution.
Candidate first_candidate(const Krylov& krylov, const Tensor& b,
                          const std::optional<Tensor>& guess) {
  const Tensor size = squared_norm(b);
  const Tensor nothing = zeros(b.shape(), b.dtype());
  Candidate zero{{nothing, b, size, scalar(std::int64_t{0})}, zeros({}, b.dtype()), nothing};
  if (!guess) return zero;
  const Candidate guessed = candidate(krylov, b, *guess, zero.at.steps);
  return either((epsilon_of(b.dtype()) * guessed.at.error < size) & (guessed.rounding < size),
                guessed, zero);
}

/// Runs the method until the true error is at most `target` or is down to rounding, or until a
/// restart does not halve the residual; and then on any neglected rows. The runs share `max_steps`.
Candidate restarted(const Krylov& krylov, const Tensor& b, const std::optional<Tensor>& guess,
                    const Tensor& target) {
  constexpr std::int64_t kMostRuns = 8;
  struct State {
    Candidate best;
    /// Whether the next run is for the whole residual.
    Tensor is_whole, runs;
    TOPOS_FIELDS(best, is_whole, runs)
  };
  const auto ends = [&](const State& state) {
    const Tensor is_spent = (state.runs > 0) & (state.best.at.steps >= krylov.max_steps);
    return ~(state.is_whole | state.best.neglects_rows()) | is_spent | (state.runs >= kMostRuns);
  };
  const Tensor size = squared_norm(b);
  const auto run = [&](const State& state) {
    const Candidate& old = state.best;
    const Tensor is_first = state.runs == 0;
    // The neglected rows may be too small to square.
    const Tensor scale = where(state.is_whole, 1, scale_of(old.neglected));
    const Tensor residual = where(state.is_whole, old.at.residual, old.neglected / scale);
    const Tensor error = squared_norm(residual);
    // A restart that went far below rounding would fit x to the noise in its residual.
    const Tensor aim = where(is_first, target, maximum(target, old.rounding / 4) / 4);
    // A correction is summed apart from x, so that its steps are not lost in x's last bits.
    const Progress end = krylov.run({where(is_first, old.at.x, 0), residual, error, old.at.steps},
                                    where(state.is_whole, aim, squared(krylov.tolerance) * error),
                                    size / scale / scale);
    const Candidate next =
        candidate(krylov, b, where(is_first, end.x, fma(scale, end.x, old.at.x)), end.steps);

    const Tensor is_new = is_first | ~state.is_whole;
    // A run for neglected rows may leave the others worse, if there are steps left to mend them.
    const Tensor may_be_worse = is_first | (~state.is_whole & (end.steps < krylov.max_steps));
    Candidate best = either(may_be_worse | (next.at.error < old.at.error), next, old);
    best.at.steps = end.steps;
    const Tensor gained = is_new | (4 * next.at.error <= old.at.error);
    return State{best, gained & (next.at.error > maximum(target, next.rounding)), state.runs + 1};
  };
  const Candidate first = first_candidate(krylov, b, guess);
  return iterate(kMostRuns, ends, run, State{first, scalar(true), first.at.steps}).best;
}

Tensor is_symmetric(const Krylov& krylov, const Tensor& b) {
  const Tensor u = patternless(b.shape(), b.dtype(), 1);
  const Tensor v = patternless(b.shape(), b.dtype(), 2);
  const Tensor terms = u * krylov.apply(v) - v * krylov.apply(u);
  return abs(sum(terms)) <= sqrt(epsilon_of(b.dtype()) * squared_norm(terms));
}

/// Rounding defeats BiCGStab on symmetric matrices that conjugate gradients still solve, such as
/// that of Poisson's equation on 1,000 points in f32.
Candidate best_candidate(Krylov krylov, const Tensor& b, const std::optional<Tensor>& guess,
                         const Tensor& target) {
  Candidate own = restarted(krylov, b, guess, target);
  if (krylov.method != SolveMethod::bicgstab || !krylov.may_fall_back) return own;
  krylov.method = SolveMethod::conjugate_gradients;
  krylov.probe.reset();
  const auto is_solved = [&](const Candidate& found) {
    return found.meets(target) & (maximum(found.at.error, found.rounding) <= squared_norm(b));
  };
  const auto kept = [&] { return own; };
  const auto other = [&] {
    const Candidate next = restarted(krylov, b, guess, target);
    return either(is_solved(next), next, own);
  };
  return cond(is_solved(own), kept, [&] { return cond(is_symmetric(krylov, b), other, kept); });
}

/// The square of the length of b's projection on x.
Tensor error_along(const Tensor& x, const Tensor& b) {
  const Tensor direction = x / scale_of(x);
  const Tensor along = sum(direction * b);
  return along * along / squared_norm(direction);
}

/// Rounding also explains the residual of a singular system, whose x grows until it does. Such an x
/// is made of rounding errors, so a solve that rounds differently does not find it again. This one
/// is for `factor` times b.
Tensor is_found_again(Krylov krylov, const Tensor& b, const std::optional<Tensor>& guess,
                      const Candidate& found, const Tensor& factor) {
  krylov.probe.reset();
  // Rows in large units can round by more than all of b. Then only the agreement speaks for x.
  const Tensor size = squared_norm(b);
  const Tensor is_drowned = maximum(found.at.error, found.rounding) >= size;
  const Tensor target = where(is_drowned, squared(krylov.tolerance) * size,
                              minimum(found.rounding / squared(8), size / squared(128)));
  const Candidate again = best_candidate(
      krylov, factor * b, guess ? std::optional(factor * *guess) : std::nullopt, target);

  // Two such x can agree by chance. So they must agree closely where b has next to nothing along x,
  // and where the residual still has much of what b has.
  const Tensor apart = max(abs(again.at.x / factor - found.at.x)) / scale_of(found.at.x);
  const Tensor left = squared(16) * error_along(found.at.x, found.at.residual);
  const Tensor is_explained = error_along(found.at.x, b) > maximum(found.rounding, left);
  const Tensor agrees = apart <= where(is_explained, 1.0 / 16, full({}, 1.0 / 512, b.dtype()));
  return where(is_drowned, apart <= std::sqrt(epsilon_of(b.dtype())) / 8, agrees);
}

/// Even two wrong x agree closely about once in a thousand times. So where rounding is more than a
/// small share of b, several solves must find x again.
Tensor is_confirmed(const Krylov& krylov, const Tensor& b, const std::optional<Tensor>& guess,
                    const Candidate& found) {
  constexpr std::int64_t kMostSolves = 5;
  // Far from any ratio of small integers, so that every rounding changes.
  constexpr double kFactor = 2 / std::numbers::e;
  struct State {
    Tensor agreements, solves, factor;
    TOPOS_FIELDS(agreements, solves, factor)
  };
  const Tensor doubt = maximum(found.at.error, found.rounding), size = squared_norm(b);
  // Where rounding drowns b, an agreement is far closer, and a solve may well miss a right x.
  const Tensor needed =
      where(doubt >= size, 2, where(squared(4096) * doubt < size, 1, scalar(kMostSolves - 1)));
  const auto ends = [&](const State& state) {
    const Tensor misses = state.solves - state.agreements;
    return (state.agreements >= needed) | (misses > kMostSolves - needed) |
           ((misses > 0) & (state.agreements == 0));
  };
  const auto solve_again = [&](const State& state) {
    const Tensor agrees = is_found_again(krylov, b, guess, found, state.factor);
    return State{state.agreements + cast(agrees, DType::i64), state.solves + 1,
                 state.factor * kFactor};
  };
  const Tensor none = scalar(std::int64_t{0});
  const State first{none, none, full({}, kFactor, b.dtype())};
  return iterate(kMostSolves, ends, solve_again, first).agreements >= needed;
}

/// Whether the system decides x, whose residual meets the target or is down to rounding.
Tensor is_determined(const Krylov& krylov, const Tensor& b, const std::optional<Tensor>& guess,
                     const Candidate& found, const Tensor& target) {
  const Tensor doubt = maximum(found.at.error, found.rounding);
  const auto examine = [&] {
    // A symmetric matrix that gives so much of x back is far from singular along x.
    const Tensor is_regular =
        is_symmetric(krylov, b) & (error_along(found.at.x, b) > squared(kRoundings) * doubt);
    return cond(
        is_regular, [&] { return Tensor(is_regular); },
        [&] { return is_confirmed(krylov, b, guess, found); });
  };
  return cond(doubt > target, examine, [&] { return doubt <= target; });
}

}  // namespace

Tensor scale_of(const Tensor& x) {
  const Tensor largest = max(abs(x));
  return where(largest == 0, 1, largest);
}

Tensor checked_solution(const Krylov& krylov, const Tensor& b, const std::optional<Tensor>& guess) {
  // Both b and the matrix are brought near to 1, so that inner products stay within range.
  const Tensor scale = scale_of(b);
  const Tensor right = b / scale;
  const Tensor diagonal = krylov.diagonal ? *krylov.diagonal : row_magnitudes(krylov, b);
  const Tensor gain = normalizer_of(magnitude_of(krylov, b, diagonal));
  Krylov scaled = krylov;
  scaled.apply = [&](const Tensor& x) { return gain * krylov.apply(x); };
  if (krylov.weights) scaled.weights = *krylov.weights / gain;
  scaled.diagonal = diagonal * gain;
  const auto start = guess ? std::optional(*guess / (scale * gain)) : std::nullopt;

  const Tensor size = squared_norm(right);
  const Tensor target = size * squared(krylov.tolerance);
  const Candidate found = best_candidate(scaled, right, start, target);

  const char* name = krylov.method == SolveMethod::bicgstab ? "BiCGStab" : "conjugate gradients";
  const Tensor is_met = found.meets(target);
  require(all_finite(found.at.error), fmt::format("solve: {} met a NaN or an overflow", name));
  require(~found.neglects_rows() | (found.at.error > target),
          fmt::format("solve: {} left rows unsolved whose units are far smaller than the others'; "
                      "scale the rows alike, or give the diagonal for Jacobi's preconditioner",
                      name));
  require(is_met | (found.at.steps < krylov.max_steps),
          fmt::format("solve: {} did not reach a residual of {} in {} steps", name,
                      krylov.tolerance, krylov.max_steps));
  require(is_met, fmt::format("solve: {} stalled above a residual of {}; the system may have no "
                              "solution, or need another method",
                              name, krylov.tolerance));

  require(is_determined(scaled, right, start, found, target),
          fmt::format("solve: {} found no solution; the matrix is singular to working precision",
                      name));

  Tensor x = scale * gain * found.at.x;
  require(all_finite(x), fmt::format("solve: the solution overflows {}", b.dtype()));
  return x;
}

}  // namespace topos::detail
