// Elementwise operations and sums of p-adic tensors.

#include <bit>
#include <limits>
#include <numeric>

#include "core/domains/multiplier.hpp"
#include "core/domains/wide.hpp"
#include "topos/control.hpp"

namespace topos {
namespace detail::modular {
namespace {

/// Adds to `limbs` a carry of 0 or -1 from the limb before. Each is within the base of zero.
Tensor borrowed(const PadicRing& ring, const Tensor& limbs, std::int64_t offset) {
  const auto step = [&](const Tensor& carry, const Tensor& limb) {
    const Tensor total = limb + carry;
    const Tensor sign = right_shift(total, 63);
    return std::pair{sign, total + (sign & limb_base(ring))};
  };
  const Tensor first = full(with_axis(limbs.shape(), 0, {}), offset, DType::i64);
  if (ring.limbs() == 1) return step(first, limbs).second;
  return with_last_limb_truncated(ring, scan(step, first, limbs).second);
}

/// The inverse of an odd number modulo 2^64. Each of Newton's steps doubles the bits.
std::uint64_t wrapping_inverse(std::uint64_t odd) {
  std::uint64_t x = odd;
  for (int bits = 3; bits < 64; bits *= 2) x *= 2 - odd * x;
  return x;
}

using Binary = FunctionRef<Planar(const PadicRing&, const Planar&, const Planar&)>;

PadicTensor elementwise(std::string_view operation, const PadicTensor& a, const PadicTensor& b,
                        Binary function) {
  const PadicRing& ring = common_ring(operation, a.ring(), b.ring());
  const std::optional<Shape> shape = broadcast_shapes(a.shape(), b.shape());
  if (!shape) fail("{}: the shapes {} and {} do not broadcast", operation, a.shape(), b.shape());
  return computed(ring, [&] {
    return function(ring, PadicHandles::planar(a).broadcast(*shape),
                    PadicHandles::planar(b).broadcast(*shape));
  });
}

std::optional<Tensor> lesser(const std::optional<Tensor>& a, const std::optional<Tensor>& b) {
  if (a && b) return minimum(*a, *b);
  return a ? a : b;
}

/// The inverse of each first digit, by Fermat's theorem.
Tensor first_digit_inverse(std::int64_t prime, const Tensor& digit) {
  const PadicRing field(prime, 1);
  const auto exponent = static_cast<std::uint64_t>(prime - 2);
  std::vector<bool> bits;
  for (std::uint64_t bit = std::bit_floor(exponent) / 2; bit > 0; bit /= 2)
    bits.push_back((exponent & bit) != 0);
  if (bits.empty()) return digit;
  const auto step = [&](const Tensor& power, const Tensor& bit) {
    return std::pair{multiplied(field, multiplied(field, power, power), where(bit, digit, 1)),
                     std::tuple{}};
  };
  return scan(step, digit, tensor(bits, {std::ssize(bits)})).first;
}

}  // namespace

// a + b is a - (-1 - b) - 1, and the limbs of -1 - b need no carry.
Tensor added(const PadicRing& ring, const Tensor& a, const Tensor& b) {
  const Tensor complement = (limb_base(ring) - 1) - b;
  return borrowed(ring, a - complement, -1);
}

Tensor subtracted(const PadicRing& ring, const Tensor& a, const Tensor& b) {
  return borrowed(ring, a - b, 0);
}

Tensor multiplied(const PadicRing& ring, const Tensor& a, const Tensor& b) {
  const auto apply = [&](const Tensor& left, const Tensor& right) {
    return ring.limbs() == 1 ? left * reshape(right, left.shape()) : sum(left * right, {1});
  };
  return Multiplier(ring, 1).product(a, b, {apply, 1});
}

// A binary search, with no division: multiplying by the inverse of an odd divisor modulo 2^64 takes
// its multiples to their quotients, and so every other number to something larger.
Tensor valuations(const PadicRing& ring, const Tensor& limbs) {
  const Tensor whole = cast(limbs, DType::u64);
  Tensor rest = whole;
  Tensor count = along_axis(iota(ring.limbs(), DType::u64) * ring.limb_digits(), 0, limbs.rank());
  for (auto digits = static_cast<int>(std::bit_floor(ring.limb_digits() - 1U)); digits > 0;
       digits /= 2) {
    const auto divisor = static_cast<std::uint64_t>(power_of(ring, digits));
    // Rotating does the same for a power of two.
    const Tensor quotient = ring.prime() == 2
                                ? right_shift(rest, digits) | left_shift(rest, 64 - digits)
                                : rest * wrapping_inverse(divisor);
    const Tensor divides = quotient <= std::numeric_limits<std::uint64_t>::max() / divisor;
    rest = where(divides, quotient, rest);
    count = where(divides, count + digits, count);
  }
  const Tensor each = cast(where(whole == 0, ring.precision(), count), DType::i32);
  return ring.limbs() == 1 ? reshape(each, with_axis(each.shape(), 0, {})) : min(each, {0});
}

Tensor known_valuations(const PadicRing& ring, const Planar& x) {
  const Tensor of_centre = valuations(ring, x.limbs);
  return x.known ? minimum(of_centre, *x.known) : of_centre;
}

std::optional<Tensor> product_precision(
    const PadicRing& ring, const Planar& a, const Planar& b,
    FunctionRef<Tensor(const Tensor&, const Tensor&)> least_sum) {
  std::optional<Tensor> least;
  if (a.known) least = least_sum(*a.known, known_valuations(ring, b));
  if (b.known) least = lesser(least, least_sum(known_valuations(ring, a), *b.known));
  if (least) least = minimum(*least, ring.precision());
  return least;
}

}  // namespace detail::modular

using namespace detail;
using namespace detail::modular;

PadicTensor operator+(const PadicTensor& a, const PadicTensor& b) {
  return elementwise("add", a, b, [](const PadicRing& ring, const Planar& x, const Planar& y) {
    return Planar{added(ring, x.limbs, y.limbs), lesser(x.known, y.known)};
  });
}

PadicTensor operator-(const PadicTensor& a, const PadicTensor& b) {
  return elementwise("subtract", a, b, [](const PadicRing& ring, const Planar& x, const Planar& y) {
    return Planar{subtracted(ring, x.limbs, y.limbs), lesser(x.known, y.known)};
  });
}

PadicTensor operator*(const PadicTensor& a, const PadicTensor& b) {
  return elementwise("multiply", a, b, [](const PadicRing& ring, const Planar& x, const Planar& y) {
    const auto plus = [](const Tensor& first, const Tensor& second) { return first + second; };
    return Planar{multiplied(ring, x.limbs, y.limbs), product_precision(ring, x, y, plus)};
  });
}

PadicTensor operator-(const PadicTensor& x) { return PadicScalar(0, x.ring()) - x; }

Tensor operator==(const PadicTensor& a, const PadicTensor& b) {
  common_ring("equal", a.ring(), b.ring());
  return as_one_operation([&] { return all((a - b).limbs() == 0, {-1}); });
}

Tensor operator!=(const PadicTensor& a, const PadicTensor& b) {
  return as_one_operation([&] { return ~(a == b); });
}

Tensor valuation(const PadicTensor& x) {
  return as_one_operation([&] { return known_valuations(x.ring(), PadicHandles::planar(x)); });
}

// Each of Newton's steps doubles the digits that are right.
PadicTensor inverse(const PadicTensor& x) {
  const PadicRing& ring = x.ring();
  return computed(ring, [&] {
    const Planar unit = PadicHandles::planar(x);
    const Wide first{slice(unit.limbs, 0, 0, 1), static_cast<double>(limb_base(ring))};
    const Tensor digit = divided(first, ring.prime()).remainder;
    require(reshape(digit, x.shape()) != 0,
            fmt::format("only a unit has an inverse, so {} must not divide it", ring.prime()));
    const auto step = [&](const Tensor& y, const Tensor& /*turn*/) {
      const Tensor square = multiplied(ring, multiplied(ring, y, y), unit.limbs);
      return std::pair{subtracted(ring, added(ring, y, y), square), std::tuple{}};
    };
    const Tensor turns = iota(std::bit_width(ring.precision() - 1U));
    const Tensor lowest = first_digit_inverse(ring.prime(), digit);
    return Planar{scan(step, pad_axis(lowest, 0, {0, ring.limbs() - 1}), turns).first, unit.known};
  });
}

PadicTensor sum(const PadicTensor& x) {
  Axes axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  return sum(x, axes);
}

PadicTensor sum(const PadicTensor& x, const Axes& axes, ReduceOptions options) {
  // The tree of a sum is never 128 roundings deep.
  constexpr double kRelativeError = 0x1p-46;
  const PadicRing& ring = x.ring();
  const Axes resolved = resolve_axes("sum", axes, x.shape());
  Axes planar_axes;
  double terms = 1;
  for (const int axis : resolved) {
    planar_axes.push_back(axis + 1);
    terms *= static_cast<double>(x.shape()[axis]);
  }
  return computed(ring, [&] {
    const Planar parts = PadicHandles::planar(x);
    Wide sums{sum(parts.limbs, planar_axes, options), terms * static_cast<double>(limb_base(ring))};
    if (sums.bound >= Wide::kNarrow) {
      sums.estimate = sum(cast(parts.limbs, DType::f64), planar_axes, options);
      sums.error = sums.bound * kRelativeError;
    }
    Planar total{carried(ring, sums)};
    if (parts.known) {
      total.known = terms > 0
                        ? min(*parts.known, resolved, options)
                        : full(with_axis(sums.low.shape(), 0, {}), ring.precision(), DType::i32);
    }
    return total;
  });
}

}  // namespace topos
