// Gaussian elimination as scans. The size of a pivot depends on the units of its row and column, so
// it cannot tell a singular matrix. The factors are judged instead by whether they recover
// solutions that are known.

#include "core/control/eliminate.hpp"

#include <array>
#include <cmath>

#include "core/control/rounding.hpp"
#include "core/ops/support.hpp"
#include "topos/control.hpp"
#include "topos/indexing.hpp"
#include "topos/statistics.hpp"

namespace topos::detail {
namespace {

/// The share of a known solution that usable factors may lose.
constexpr double kMostLoss = 1.0 / 16;

Tensor pick(const Tensor& x, const Tensor& position, int axis = 0) {
  return take(x, position, axis, OutOfRange::clamp);
}

Tensor as_column(const Tensor& vector) { return along_axis(vector, 0, 2); }

/// A matrix times powers of two, so that each row and column has a largest magnitude near 1.
struct Equilibrated {
  explicit Equilibrated(const Tensor& a) {
    // Columns go half of the way first, or a small one could underflow in the scaling of the rows.
    const Tensor first = normalizer_of(sqrt(max(abs(a), {0})));
    rows = normalizer_of(max(abs(a * first), {1}));
    matrix = a * first * as_column(rows);
    const Tensor second = normalizer_of(max(abs(matrix), {0}));
    matrix = matrix * second;
    columns = first * second;
  }

  Tensor matrix, rows, columns;
};

/// One step of elimination, or all of them stacked.
struct Pivoting {
  Tensor column, chosen, pivot;
  /// A row of the upper triangle, and the multiple of it that each row gains.
  Tensor upper, multiples;
  TOPOS_FIELDS(column, chosen, pivot, upper, multiples)
};

struct Factors {
  Pivoting steps;
  Tensor inverse;
  /// How far rounding moves each unknown, in proportion: the row sums of |inverse| |matrix|.
  Tensor units;
  /// The largest error in the known solutions, in those units.
  Tensor loss;
  TOPOS_FIELDS(steps, inverse, units, loss)
};

/// Each pivot is the largest of its column, times `weights`, in the rows that have had none. No row
/// is swapped. A step rewrites the whole table anyway, so the rows and columns that are done with
/// build the inverse, as in Gauss-Jordan elimination in place.
Factors factorize(const Tensor& a, const Tensor& weights) {
  constexpr std::int64_t kKnownSolutions = 8;
  const std::int64_t size = a.shape()[0];
  const Tensor positions = iota(size);
  const auto reduce = [&](const std::pair<Tensor, Tensor>& state, const Tensor& k) {
    const auto& [table, is_free] = state;
    const Tensor column = pick(table, k, 1);
    const Tensor chosen = argmax(where(is_free, abs(column) * weights, -1), 0);
    const Tensor is_chosen = positions == chosen;
    const Tensor pivot = pick(column, chosen);
    const Tensor row = where(positions == k, 1, pick(table, chosen));
    const Tensor multiples = where(is_chosen, 1, -column) / pivot;
    const Tensor kept = where(as_column(is_chosen) | (positions == k), 0, table);
    return std::pair{std::pair{fma(as_column(multiples), row, kept), is_free & ~is_chosen},
                     Pivoting{k, chosen, pivot, where(positions > k, row, 0), multiples}};
  };
  const auto [last, steps] = scan(reduce, std::pair{a, positions >= 0}, positions);
  const Tensor turns = scatter(positions, steps.chosen, positions, 0, OutOfRange::clamp);
  const Tensor inverse = pick(pick(last.first, steps.chosen), turns, 1);

  const Tensor units = matmul(abs(inverse), sum(abs(a), {1}));
  const Tensor known = as_column(units) * patternless({size, kKnownSolutions}, a.dtype());
  const Tensor errors = matmul(inverse, matmul(a, known)) - known;
  return {steps, inverse, units, max(abs(errors) / as_column(units))};
}

/// Pivots are first chosen in the caller's units. Where that fails, they are chosen in the
/// equilibrated ones, and then in those that the last inverse shows to be natural.
Factors usable_factors(const Equilibrated& system) {
  constexpr std::int64_t kRetries = 3;
  const Tensor& a = system.matrix;
  using Attempt = std::pair<Factors, Tensor>;
  const auto ends = [&](const Attempt& at) {
    return (at.first.loss <= kMostLoss) | (at.second >= kRetries);
  };
  const auto retry = [&](const Attempt& at) {
    const auto& [last, retries] = at;
    const Tensor natural = matmul(abs(a), last.units);
    // Uneven weights also break the ties under which elements double at every step.
    const Tensor uneven = 2 + patternless(natural.shape(), a.dtype());
    return Attempt{factorize(a, uneven / where((retries > 0) & all_finite(natural), natural, 1)),
                   retries + 1};
  };
  const Attempt first{factorize(a, min(system.rows) / system.rows), scalar(std::int64_t{0})};
  return iterate(kRetries, ends, retry, first).first;
}

Tensor substituted(const Pivoting& steps, const Tensor& b) {
  const auto down = [](const Tensor& right, const Pivoting& step) {
    const Tensor own = pick(right, step.chosen);
    return std::pair{fma(step.multiples, own, right), own};
  };
  const Tensor positions = iota(b.shape()[0]);
  const auto up = [&](const Tensor& x, const std::pair<Pivoting, Tensor>& row) {
    const auto& [step, right] = row;
    const Tensor unknown = (right - sum(step.upper * x)) / step.pivot;
    return std::pair{where(positions == step.column, unknown, x), std::tuple{}};
  };
  const std::pair triangle{steps, scan(down, b, steps).second};
  return scan(up, zeros(b.shape(), b.dtype()), triangle, {.reverse = true}).first;
}

/// Corrects `x` while a row's residual is more than rounding leaves, as it is after poor pivots.
Tensor refined(const Tensor& a, const Tensor& inverse, const Tensor& b, const Tensor& x) {
  // Each leaves at most `kMostLoss` of the error.
  constexpr std::int64_t kMostCorrections = 14;
  const double stable = 16 * std::sqrt(static_cast<double>(b.shape()[0])) * epsilon_of(b.dtype());

  using State = std::array<Tensor, 3>;
  const auto ends = [&](const State& state) {
    const auto& [at, residual, count] = state;
    const Tensor allowed = stable * matmul(abs(a), abs(at)) + least_normal_of(b.dtype());
    return ~any(abs(residual) > allowed) | (count >= kMostCorrections);
  };
  const auto correct = [&](const State& state) {
    const auto& [at, residual, count] = state;
    const Tensor next = at + matmul(inverse, residual);
    return State{next, b - matmul(a, next), count + 1};
  };
  const State first{x, b - matmul(a, x), scalar(std::int64_t{0})};
  return iterate(kMostCorrections, ends, correct, first)[0];
}

}  // namespace

// The factors do not depend on the right side, so lanes of right sides share them.
Tensor eliminate(const Tensor& a, const Tensor& b) {
  if (b.shape()[0] == 0) return b;
  const Equilibrated system(detach(a));
  const Factors factors = usable_factors(system);
  const Tensor is_finite = all_finite(a);
  require((factors.steps.pivot != 0) | ~is_finite,
          "solve: the matrix is singular: a column has no pivot");
  require((factors.loss <= kMostLoss) | ~is_finite,
          "solve: the matrix is singular to working precision");

  const Tensor right = system.rows * detach(b);
  const Tensor x =
      refined(system.matrix, factors.inverse, right, substituted(factors.steps, right));
  return where(is_finite, system.columns * x, std::numeric_limits<double>::quiet_NaN());
}

}  // namespace topos::detail
