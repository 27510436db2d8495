// One number on the host, by the schoolbook methods.

#include <ostream>

#include "core/domains/padic.hpp"

namespace topos {
namespace detail::modular {
namespace {

/// Sets `limbs` from `first` on to themselves plus `factor` times `other`, plus `carry`.
void add_multiple(const PadicRing& ring, std::vector<std::int64_t>& limbs, std::size_t first,
                  std::uint64_t factor, const std::vector<std::int64_t>& other, Uint128 carry = 0) {
  const std::int64_t base = limb_base(ring);
  for (std::size_t i = first; i < limbs.size(); ++i, carry /= base) {
    carry += Uint128{factor} * other[i - first] + limbs[i];
    limbs[i] = static_cast<std::int64_t>(carry % base);
  }
  limbs.back() %= last_limb_base(ring);
}

}  // namespace

PadicScalar PadicHandles::scalar(const PadicRing& ring, std::vector<std::int64_t> limbs) {
  PadicScalar made(0, ring);
  made.limbs_ = std::move(limbs);
  return made;
}

}  // namespace detail::modular

using namespace detail;
using namespace detail::modular;

PadicScalar::PadicScalar(std::int64_t integer, const PadicRing& ring)
    : ring_(ring), limbs_(ring.limbs()) {
  const auto bits = static_cast<std::uint64_t>(integer);
  add_multiple(ring, limbs_, 0, 0, limbs_, integer < 0 ? -bits : bits);
  if (integer < 0) *this = -*this;
}

PadicScalar::PadicScalar(std::string_view decimal, const PadicRing& ring) : PadicScalar(0, ring) {
  const bool negative = decimal.starts_with('-');
  const std::string_view digits = decimal.substr(negative || decimal.starts_with('+') ? 1 : 0);
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos)
    fail("PadicScalar: '{:.40}' is not a decimal integer", decimal);
  for (const char digit : digits) add_multiple(ring, limbs_, 0, 9, limbs_, digit - '0');
  if (negative) *this = -*this;
}

PadicScalar operator+(const PadicScalar& a, const PadicScalar& b) {
  std::vector<std::int64_t> limbs = a.limbs();
  add_multiple(common_ring("add", a.ring(), b.ring()), limbs, 0, 1, b.limbs());
  return PadicHandles::scalar(a.ring(), std::move(limbs));
}

PadicScalar operator-(const PadicScalar& x) {
  std::vector<std::int64_t> limbs = x.limbs();
  const std::int64_t largest = limb_base(x.ring()) - 1;
  for (std::int64_t& limb : limbs) limb = largest - limb;
  add_multiple(x.ring(), limbs, 0, 0, limbs, 1);
  return PadicHandles::scalar(x.ring(), std::move(limbs));
}

PadicScalar operator-(const PadicScalar& a, const PadicScalar& b) {
  common_ring("subtract", a.ring(), b.ring());
  return a + -b;
}

PadicScalar operator*(const PadicScalar& a, const PadicScalar& b) {
  const PadicRing& ring = common_ring("multiply", a.ring(), b.ring());
  std::vector<std::int64_t> limbs(ring.limbs());
  for (std::size_t i = 0; i < limbs.size(); ++i)
    add_multiple(ring, limbs, i, a.limbs()[i], b.limbs());
  return PadicHandles::scalar(ring, std::move(limbs));
}

int valuation(const PadicScalar& x) {
  int count = 0;
  for (std::int64_t limb : x.limbs()) {
    if (limb != 0) {
      for (; limb % x.ring().prime() == 0; limb /= x.ring().prime()) ++count;
      return count;
    }
    count += x.ring().limb_digits();
  }
  return x.ring().precision();
}

// Fermat's theorem gives the first digit, and each of Newton's steps doubles the digits.
PadicScalar inverse(const PadicScalar& x) {
  const PadicRing& ring = x.ring();
  const std::int64_t prime = ring.prime();
  if (valuation(x) > 0) fail("inverse: {} is no unit, since {} divides it", to_string(x), prime);
  PadicScalar y(static_cast<std::int64_t>(modular_power(x.limbs()[0], prime - 2, prime)), ring);
  for (int digits = 1; digits < ring.precision(); digits *= 2) y = y + y - x * y * y;
  return y;
}

std::string to_string(const PadicScalar& x) {
  constexpr std::uint64_t kGroup = 1'000'000'000'000'000'000;
  const std::int64_t base = limb_base(x.ring());
  std::vector<std::uint64_t> groups{0};
  for (std::size_t i = x.limbs().size(); i-- > 0;) {
    Uint128 carry = x.limbs()[i];
    for (std::size_t at = 0; at < groups.size() || carry > 0; ++at, carry /= kGroup) {
      if (at == groups.size()) groups.push_back(0);
      carry += Uint128{groups[at]} * base;
      groups[at] = static_cast<std::uint64_t>(carry % kGroup);
    }
  }
  return fmt::format("{}{:018}", groups.back(), fmt::join(groups.rbegin() + 1, groups.rend(), ""));
}

std::ostream& operator<<(std::ostream& stream, const PadicScalar& x) {
  return stream << to_string(x);
}

}  // namespace topos
