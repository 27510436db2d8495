#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/domains/padic.hpp"
#include "core/domains/wide.hpp"

namespace topos {
namespace detail::modular {
namespace {

constexpr std::int64_t kMostDigits = 65'536;
/// Limbs below this multiply whole, in sums of up to 10,000 terms. Longer ones would be halved,
/// which costs more than they save.
constexpr std::int64_t kWholeLimb = std::int64_t{1} << 44;

/// The Miller-Rabin test, with witnesses that no composite below 2^64 passes.
bool is_prime(std::uint64_t n) {
  constexpr std::array<std::uint64_t, 12> kWitnesses{2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37};
  const int twos = std::countr_zero(n - 1);
  return std::ranges::all_of(kWitnesses, [&](std::uint64_t witness) {
    if (n % witness == 0) return n == witness;
    std::uint64_t x = modular_power(witness, (n - 1) >> twos, n);
    if (x == 1) return true;
    for (int i = 1; i < twos && x != n - 1; ++i) x = modular_power(x, 2, n);
    return x == n - 1;
  });
}

/// How many digits keep a number within `limit`; one at the least.
int digits_within(std::int64_t prime, std::int64_t limit) {
  int digits = 1;
  for (std::int64_t power = prime; power <= limit / prime; power *= prime) ++digits;
  return digits;
}

}  // namespace

std::uint64_t modular_power(std::uint64_t base, std::uint64_t exponent, std::uint64_t modulus) {
  Uint128 result = 1;
  for (Uint128 square = base; exponent > 0; exponent /= 2, square = square * square % modulus) {
    if (exponent % 2 == 1) result = result * square % modulus;
  }
  return static_cast<std::uint64_t>(result);
}

std::int64_t power_of(const PadicRing& ring, int digits) {
  std::int64_t power = 1;
  for (int i = 0; i < digits; ++i) power *= ring.prime();
  return power;
}

PadicRing common_ring(std::string_view operation, const PadicRing& a, const PadicRing& b) {
  if (a != b) {
    fail("{}: one operand is in {}, but the other is in {}", operation, to_string(a), to_string(b));
  }
  return a;
}

}  // namespace detail::modular

PadicRing::PadicRing(std::int64_t prime, std::int64_t precision)
    : prime_(prime), precision_(static_cast<int>(precision)), limb_digits_(precision_) {
  using namespace detail::modular;
  if (prime < 2 || !is_prime(prime)) detail::fail("PadicRing: {} is not a prime", prime);
  if (precision < 1 || precision > kMostDigits)
    detail::fail("PadicRing: the precision is {}; expected 1 to {}", precision, kMostDigits);
  if (precision > digits_within(prime, std::numeric_limits<std::int64_t>::max())) {
    const std::int64_t count = parts_of(precision, digits_within(prime, kWholeLimb));
    limb_digits_ = static_cast<int>(parts_of(precision, count));
  }
}

std::string to_string(const PadicRing& ring) {
  return fmt::format("Z/{}^{}", ring.prime(), ring.precision());
}

}  // namespace topos
