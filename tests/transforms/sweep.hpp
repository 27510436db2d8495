#pragma once

// Compares a function and its slopes with an oracle at zeros, infinities and extreme magnitudes.
// The oracle is a formula in dual numbers of `long double`, which holds the cube of any f64 and
// shares no code with the library.

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "topos/topos.hpp"

namespace topos::test::sweep {

using Real = long double;
static_assert(std::numeric_limits<Real>::max_exponent >= 16384);

/// A value, and its slope in one argument.
struct Dual {
  Real value, slope = 0;

  Dual(Real number, Real its_slope = 0) : value(number), slope(its_slope) {}

  /// A function of this number, given its value and derivative here.
  Dual through(Real result, Real derivative) const {
    return {result, slope == 0 ? 0 : slope * derivative};
  }

  friend Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(Dual a, Dual b) { return a + -b; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + b.slope * a.value};
  }
  friend Dual operator/(Dual a, Dual b) {
    return a * b.through(1 / b.value, -1 / b.value / b.value);
  }
  friend bool operator<(Dual a, Dual b) { return a.value < b.value; }

  friend Dual abs(Dual a) { return a.value == 0 ? Dual(0) : a < 0 ? -a : a; }
  friend Dual exp(Dual a) { return a.through(std::exp(a.value), std::exp(a.value)); }
  friend Dual log(Dual a) { return a.through(std::log(a.value), 1 / a.value); }
  friend Dual pow(Dual a, Real p) {
    return a.through(std::pow(a.value, p), p * std::pow(a.value, p - 1));
  }
  friend Dual sigmoid(Dual a) { return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a)); }
  friend Dual softplus(Dual a) { return a < 0 ? log(1 + exp(a)) : a + log(1 + exp(-a)); }
  friend Dual tanh(Dual a) { return 2 * sigmoid(2 * a) - 1; }
};

using Point = std::vector<Dual>;

Dual total(const Point& x, const std::function<Dual(Dual)>& term);
Dual largest(const Point& x);
/// x[i] - logsumexp(x)
Dual log_share(const Point& x, std::size_t i);
/// The mean of the squared distances from `centre`.
Dual mean_square(const Point& x, Dual centre = 0);
Dual mean_of(const Point& x);

/// What an error is measured against, beside the expected number itself.
enum class Scale : std::uint8_t {
  /// Nothing.
  relative,
  /// 1, for a function whose tails cancel.
  unit,
  /// 1 for the value, and for a slope the reciprocal of the arguments' range or largest magnitude.
  normalised,
  /// As `unit` for a function of products of the arguments, whose slopes have one as a factor.
  bilinear,
};

struct Case {
  std::string name;
  int arguments;
  /// From [points, arguments] to a tensor with a row for each point. Its first column is compared.
  std::function<Tensor(const Tensor&)> function;
  std::function<Dual(const Point&)> oracle;
  Scale scale = Scale::relative;
  /// Whether one argument may be infinite, and the function is then to take its limit.
  bool has_limits = true;
};

inline void PrintTo(const Case& one, std::ostream* stream) { *stream << one.name; }

/// Wherever the oracle's value is within `dtype`, expects that value, and in both modes each slope
/// that is too. It runs on the CPU, whose bits must be the reference's.
void expect_oracles_values(const Case& one, DType dtype);

}  // namespace topos::test::sweep
