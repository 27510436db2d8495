#include "core/domains/wide.hpp"

#include <bit>
#include <cmath>

#include "core/domains/padic.hpp"
#include "topos/control.hpp"

namespace topos::detail::modular {
namespace {

/// Eight roundings in f64, which is more than any one step below makes.
constexpr double kRoundings = 0x1p-50;

Tensor estimate_of(const Wide& x) { return x.estimate ? *x.estimate : cast(x.low, DType::f64); }

/// How far beyond half the divisor the remainder lies, when the quotient is rounded from an
/// estimate.
double excess(double bound, double error) { return error + (bound + error) * kRoundings; }

}  // namespace

Wide operator+(const Wide& a, const Wide& b) {
  const double bound = a.bound + b.bound;
  if (!a.estimate && !b.estimate && bound < Wide::kNarrow) return {a.low + b.low, bound};
  return {a.low + b.low, bound, estimate_of(a) + estimate_of(b), excess(bound, a.error + b.error)};
}

Wide shifted(const Wide& x, int bits) {
  const double scale = std::ldexp(1.0, bits);
  return {left_shift(x.low, bits), x.bound * scale, estimate_of(x) * scale,
          excess(x.bound, x.error) * scale};
}

bool can_divide(double bound, double error, std::int64_t divisor) {
  const auto length = static_cast<double>(divisor);
  return length / 2 + excess(bound, error) < Wide::kNarrow && bound / length < Wide::kNarrow / 2;
}

// A quotient that is nearly right leaves a remainder that i64 holds, so its low bits are all of it.
// That remainder is then divided in the same way.
Division divided(const Wide& x, std::int64_t divisor) {
  const auto bits = static_cast<std::uint64_t>(divisor);
  if (!x.estimate && std::has_single_bit(bits))
    return {right_shift(x.low, std::countr_zero(bits)), x.low & (divisor - 1)};

  const auto length = static_cast<double>(divisor);
  const auto nearest = [&](const Tensor& estimate) {
    return cast(round(estimate * (1 / length)), DType::i64);
  };
  Tensor quotient = nearest(estimate_of(x));
  Tensor rest = x.low - quotient * divisor;
  double beyond = excess(x.bound, x.error);
  while (beyond >= length / 2) {
    const Tensor more = nearest(cast(rest, DType::f64));
    quotient = quotient + more;
    rest = rest - more * divisor;
    beyond = excess(length / 2 + beyond, 0);
  }
  const Tensor sign = right_shift(rest, 63);
  return {quotient + sign, rest + (sign & divisor)};
}

Tensor with_last_limb_truncated(const PadicRing& ring, const Tensor& limbs) {
  const std::int64_t base = limb_base(ring);
  if (last_limb_base(ring) == base) return limbs;
  const Tensor is_last = along_axis(iota(ring.limbs()) == ring.limbs() - 1, 0, limbs.rank());
  const Wide whole{limbs, static_cast<double>(base)};
  return where(is_last, divided(whole, last_limb_base(ring)).remainder, limbs);
}

Tensor carried(const PadicRing& ring, const Wide& sums) {
  const std::int64_t base = limb_base(ring);
  if (ring.limbs() == 1) return divided(sums, base).remainder;

  std::vector<Tensor> planes{sums.low};
  if (sums.estimate) planes.push_back(*sums.estimate);
  const auto step = [&](const Tensor& carry, const std::vector<Tensor>& plane) {
    Wide here = sums;
    here.low = plane.front();
    if (sums.estimate) here.estimate = plane.back();
    const Division parts =
        divided(here + Wide{carry, sums.bound / static_cast<double>(base - 1) + 1}, base);
    return std::pair{parts.quotient, parts.remainder};
  };
  const Tensor none = zeros(with_axis(sums.low.shape(), 0, {}), DType::i64);
  return with_last_limb_truncated(ring, scan(step, none, planes).second);
}

}  // namespace topos::detail::modular
