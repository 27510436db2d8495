// Gaussian elimination as scans. The size of a pivot depends on the units of its row and column, so
// it cannot tell a singular matrix. Unless a bound on the condition number settles it, the factors
// are judged by whether they recover solutions that are known.

#include "core/control/eliminate.hpp"

#include <array>
#include <cmath>
#include <optional>

#include "core/control/rounding.hpp"
#include "core/ops/support.hpp"
#include "topos/control.hpp"
#include "topos/indexing.hpp"
#include "topos/statistics.hpp"

namespace topos::detail {
namespace {

/// The share of a known solution that usable factors may lose.
constexpr double kMostLoss = 1.0 / 16;

Tensor as_column(const Tensor& vector) { return along_axis(vector, 0, 2); }

/// |a| |x|, as a sum, which suits a batch of small matrices better than `matmul` does.
Tensor sizes_of_terms(const Tensor& a, const Tensor& x) { return sum(abs(a * x), {1}); }

/// A matrix times powers of two, so that each row and column has a largest magnitude near 1.
struct Equilibrated {
  explicit Equilibrated(const Tensor& a) {
    // Columns go half of the way first, or a small one could underflow in the scaling of the rows.
    const Tensor first = normalizer_of(sqrt(max(abs(a), {0})));
    rows = normalizer_of(max(abs(a * first), {1}));
    // The greater factor comes first, so that no element is subnormal on the way.
    matrix = a * maximum(first, as_column(rows)) * minimum(first, as_column(rows));
    const Tensor second = normalizer_of(max(abs(matrix), {0}));
    matrix = matrix * second;
    columns = first * second;
  }

  Tensor matrix, rows, columns;
};

/// One step of elimination, or all of them stacked.
struct Pivoting {
  Tensor column, chosen, pivot;
  /// The pivot's row, and its element of the right side.
  Tensor row, right;
  TOPOS_FIELDS(column, chosen, pivot, row, right)
};

Tensor substituted(const Pivoting& steps) {
  const Tensor positions = iota(steps.right.shape()[0]);
  // Unknowns that are yet to be found are 0, so what lies before the pivot adds nothing.
  const auto up = [&](const Tensor& x, const Pivoting& step) {
    const Tensor unknown = (step.right - sum(step.row * x)) / step.pivot;
    return std::pair{where(positions == step.column, unknown, x), std::tuple{}};
  };
  return scan(up, zeros(positions.shape(), steps.right.dtype()), steps, {.reverse = true}).first;
}

struct Elimination {
  Pivoting steps;
  Tensor x;
  /// The inverse, with its rows where their pivots lay, and its columns in the order of the steps.
  Tensor shuffled;

  Tensor inverse() const {
    const Tensor turns = scatter(steps.column, steps.chosen, steps.column, 0, OutOfRange::clamp);
    return pick(pick(shuffled, steps.chosen), turns, 1);
  }
};

/// Each pivot is the largest of its column, times `weights`, in the rows that have had none. No row
/// is swapped. A step rewrites the whole table anyway, so the rows and columns that are done with
/// build the inverse, as in Gauss-Jordan elimination in place. They stay multiplied by their
/// pivots, which leaves one fused multiply-add for each element.
Elimination eliminated(const Tensor& a, const Tensor& b,
                       const std::optional<Tensor>& weights = std::nullopt) {
  const Tensor positions = iota(b.shape()[0]);
  // The right side is carried apart, so that a batch of right sides shares the table.
  using State = std::array<Tensor, 3>;
  const auto reduce = [&](const State& state, const Tensor& k) {
    const auto& [table, right, row_pivots] = state;
    const Tensor column = pick(table, k, 1);
    const Tensor sizes = weights ? abs(column) * *weights : abs(column);
    const Tensor chosen = argmax(where(row_pivots == 0, sizes, -1), 0);
    const Tensor is_chosen = positions == chosen;
    const Pivoting step{k, chosen, pick(column, chosen), pick(table, chosen), pick(right, chosen)};
    const Tensor multiples = where(is_chosen, 0, -column / step.pivot);
    const Tensor row = where(positions == k, 2 * step.row, step.row);
    return std::pair{State{fma(as_column(multiples), row, table), fma(multiples, step.right, right),
                           where(is_chosen, column, row_pivots)},
                     step};
  };
  const auto [last, steps] = scan(reduce, State{a, b, zeros(b.shape(), b.dtype())}, positions);
  return {steps, substituted(steps), last[0] / steps.pivot / as_column(last[2])};
}

/// What rounding leaves of each row's residual.
Tensor stable_residual(const Tensor& a, const Tensor& x) {
  const double share = 16 * std::sqrt(static_cast<double>(x.shape()[0])) * epsilon_of(x.dtype());
  return share * sizes_of_terms(a, x) + smallest_normal(x.dtype());
}

/// Whether x is stable, and the worst that rounding can have done to the factors is too little to
/// hide a singular matrix.
Tensor is_plainly_solved(const Tensor& a, const Tensor& b, const Elimination& done) {
  const double rounding = static_cast<double>(b.shape()[0]) * epsilon_of(b.dtype());
  const Tensor condition = sum(abs(done.shuffled)) * sum(abs(done.steps.row));
  return (rounding * condition <= 0.5) &
         all(abs(b - sum(a * done.x, {1})) < stable_residual(a, done.x));
}

/// An elimination of the equilibrated system, and how good it is.
struct Attempt {
  Tensor x, inverse, pivots;
  /// How far rounding moves each unknown, in proportion: the row sums of |inverse| |matrix|.
  Tensor units;
  /// The largest error in the known solutions, in those units.
  Tensor loss;
  TOPOS_FIELDS(x, inverse, pivots, units, loss)
};

Attempt judged(const Tensor& a, const Tensor& x, const Tensor& inverse, const Tensor& pivots) {
  constexpr std::int64_t kKnownSolutions = 8;
  const Tensor units = sizes_of_terms(inverse, sum(abs(a), {1}));
  const Tensor known = as_column(units) * patternless({x.shape()[0], kKnownSolutions}, a.dtype());
  const Tensor errors = matmul(inverse, matmul(a, known)) - known;
  return {x, inverse, pivots, units, max(abs(errors) / as_column(units))};
}

/// Where pivots that were chosen in the caller's units fail, they are chosen in the equilibrated
/// ones, and then in those that the last inverse shows to be natural.
Attempt usable_attempt(const Tensor& a, const Tensor& b, const Attempt& first) {
  constexpr std::int64_t kRetries = 3;
  using State = std::pair<Attempt, Tensor>;
  const auto ends = [&](const State& at) {
    return (at.first.loss <= kMostLoss) | (at.second >= kRetries);
  };
  const auto retry = [&](const State& at) {
    const auto& [last, retries] = at;
    const Tensor natural = sizes_of_terms(a, last.units);
    // Uneven weights also break the ties under which elements double at every step.
    const Tensor uneven = 2 + patternless(natural.shape(), a.dtype());
    const Elimination next =
        eliminated(a, b, uneven / where((retries > 0) & all_finite(natural), natural, 1));
    return State{judged(a, next.x, next.inverse(), next.steps.pivot), retries + 1};
  };
  return iterate(kRetries, ends, retry, State{first, scalar(std::int64_t{0})}).first;
}

/// Corrects x while a row's residual is more than rounding leaves, as it is after poor pivots.
Tensor refined(const Tensor& a, const Tensor& b, const Attempt& found) {
  // Each leaves at most `kMostLoss` of the error.
  constexpr std::int64_t kMostCorrections = 14;
  using State = std::array<Tensor, 3>;
  const auto ends = [&](const State& state) {
    const auto& [at, residual, count] = state;
    return ~any(abs(residual) > stable_residual(a, at)) | (count >= kMostCorrections);
  };
  const auto correct = [&](const State& state) {
    const auto& [at, residual, count] = state;
    const Tensor next = at + matmul(found.inverse, residual);
    return State{next, b - matmul(a, next), count + 1};
  };
  // In the caller's units, a step on the way to x may have overflowed.
  const Tensor x = where(all_finite(found.x), found.x, sum(found.inverse * b, {1}));
  const State first{x, b - matmul(a, x), scalar(std::int64_t{0})};
  return iterate(kMostCorrections, ends, correct, first)[0];
}

/// For a system that is ill-conditioned in the caller's units, or whose first x is not stable.
Tensor examined_solution(const Tensor& a, const Tensor& b, const Elimination& first) {
  const Equilibrated system(a);
  const Tensor right = system.rows * b;
  const Tensor inverse = first.inverse() / as_column(system.columns) / system.rows;
  const Attempt found =
      usable_attempt(system.matrix, right,
                     judged(system.matrix, first.x / system.columns, inverse, first.steps.pivot));
  const Tensor is_finite = all_finite(a);
  require((found.pivots != 0) | ~is_finite, "solve: the matrix is singular: a column has no pivot");
  require((found.loss <= kMostLoss) | ~is_finite,
          "solve: the matrix is singular to working precision");
  return where(is_finite, system.columns * refined(system.matrix, right, found),
               std::numeric_limits<double>::quiet_NaN());
}

}  // namespace

Tensor eliminate(const Tensor& a, const Tensor& b) {
  if (b.shape()[0] == 0) return b;
  const Tensor matrix = detach(a);
  const Tensor right = detach(b);
  const Elimination first = eliminated(matrix, right);
  return cond(
      is_plainly_solved(matrix, right, first), [&] { return first.x; },
      [&] { return examined_solution(matrix, right, first); });
}

}  // namespace topos::detail
