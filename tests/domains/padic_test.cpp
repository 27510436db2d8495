// p-adic numbers against GMP's integers. TOPOS_PADIC_ROUNDS sets the random rings on each device.

#include "topos/padic.hpp"

#include <limits>
#include <random>

#include <gmock/gmock.h>
#include <gmpxx.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

/// A number and the digits that are known of it.
struct Ball {
  mpz_class centre;
  int known;
};

/// Row-major numbers.
struct Balls {
  std::int64_t rows, columns;
  std::vector<Ball> all;

  const Ball& at(std::int64_t row, std::int64_t column) const {
    return all[row * columns + column];
  }
};

/// The same ring in GMP, and random numbers of it.
class GmpRing {
 public:
  GmpRing(const PadicRing& of, unsigned seed) : ring(of), random_(seed) { bits_.seed(seed); }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  mpz_class power(std::int64_t digits) const {
    mpz_class result;
    mpz_ui_pow_ui(result.get_mpz_t(), ring.prime(), digits);
    return result;
  }

  Ball reduced(const mpz_class& x, int known) const {
    Ball result{0, std::min(known, ring.precision())};
    mpz_mod(result.centre.get_mpz_t(), x.get_mpz_t(), power(result.known).get_mpz_t());
    return result;
  }

  int valuation(const Ball& x) const {
    mpz_class rest;
    if (x.centre == 0) return x.known;
    return static_cast<int>(
        mpz_remove(rest.get_mpz_t(), x.centre.get_mpz_t(), power(1).get_mpz_t()));
  }

  Ball plus(const Ball& a, const Ball& b) const {
    return reduced(a.centre + b.centre, std::min(a.known, b.known));
  }
  Ball times(const Ball& a, const Ball& b) const {
    return reduced(a.centre * b.centre, std::min(a.known + valuation(b), b.known + valuation(a)));
  }
  Ball inverse(const Ball& x) const {
    Ball result{0, x.known};
    mpz_invert(result.centre.get_mpz_t(), x.centre.get_mpz_t(), power(x.known).get_mpz_t());
    return result;
  }
  Ball exact(const mpz_class& x) const { return reduced(x, ring.precision()); }

  Balls product(const Balls& a, const Balls& b) const {
    return table(a.rows, b.columns, [&](std::int64_t i, std::int64_t j) {
      Ball total = exact(0);
      for (std::int64_t k = 0; k < a.columns; ++k)
        total = plus(total, times(a.at(i, k), b.at(k, j)));
      return total;
    });
  }

  /// Often the largest, or a multiple of a power of the prime.
  Ball draw(bool as_ball) {
    const int digits = ring.precision();
    mpz_class x = bits_.get_z_range(power(digits));
    if (between(0, 3) == 0) x = -1;
    if (between(0, 2) == 0) x *= power(between(0, digits));
    return reduced(x, as_ball ? static_cast<int>(between(digits / 2, digits + 2)) : digits);
  }

  template <class Element>
  static Balls table(std::int64_t rows, std::int64_t columns, Element element) {
    Balls made{rows, columns, {}};
    for (std::int64_t i = 0; i < rows * columns; ++i)
      made.all.push_back(element(i / columns, i % columns));
    return made;
  }

  Balls draw(std::int64_t rows, std::int64_t columns, bool as_ball) {
    return table(rows, columns, [&](auto, auto) { return draw(as_ball); });
  }

  PadicScalar scalar_of(const Ball& x) const { return {x.centre.get_str(), ring}; }

  PadicTensor tensor_of(const Balls& x, bool as_ball) const {
    std::vector<PadicScalar> centres;
    std::vector<int> known;
    for (const Ball& each : x.all) {
      centres.push_back(scalar_of(each));
      known.push_back(each.known);
    }
    const PadicTensor made = padic(centres, {x.rows, x.columns}, ring);
    return as_ball ? ball(made.to("cpu"), tensor(known, made.shape())) : made;
  }

  static void expect_equal(const char* what, const PadicTensor& found, const Balls& expected) {
    const PadicTensor here = found.to("cpu");
    const std::vector<PadicScalar> centres = here.to_vector();
    const std::vector<int> known = precision(here).to_vector<int>();
    ASSERT_EQ(centres.size(), expected.all.size()) << what;
    for (std::size_t i = 0; i < centres.size(); ++i) {
      ASSERT_EQ(to_string(centres[i]), expected.all[i].centre.get_str()) << what << ", at " << i;
      ASSERT_EQ(known[i], expected.all[i].known) << what << ", at " << i;
    }
  }

  const PadicRing ring;

 private:
  std::mt19937_64 random_;
  gmp_randclass bits_{gmp_randinit_default};
};

/// A prime of 2 to 63 bits, to a power of up to `most_bits`.
PadicRing random_ring(unsigned seed, int most_bits) {
  std::mt19937_64 random(seed);
  const int bits = static_cast<int>(2 + random() % (seed % 2 == 0 ? 62 : 10));
  mpz_class prime = (random() >> (64 - bits)) / 8 * 7;
  mpz_nextprime(prime.get_mpz_t(), prime.get_mpz_t());
  return {prime.get_si(), 1 + static_cast<int>(random() % std::max(most_bits / bits, 1))};
}

constexpr std::int64_t kLargestPrime = 9'223'372'036'854'775'783;
constexpr std::int64_t kMersenne61 = (std::int64_t{1} << 61) - 1;

/// One for each way to multiply, and the edges between words and limbs.
std::vector<PadicRing> edge_rings() {
  return {{2, 1},
          {3, 1},
          {5, 3},
          {2, 32},
          {2, 62},
          {2, 63},
          {2, 200},
          {7, 8},
          {3, 18},
          {3, 28},
          {3, 39},
          {3, 40},
          {5, 331},
          {65'537, 9},
          {kMersenne61, 1},
          {kLargestPrime, 1},
          {kLargestPrime, 3}};
}

class PadicOnDevices : public DeviceTest {
 protected:
  bool runs_on_host() const {
    return device().kind() == DeviceKind::cpu || device().kind() == DeviceKind::reference;
  }

  /// Every operation as one program, on random shapes.
  void compare_with_gmp(const PadicRing& ring, unsigned seed, bool as_ball) const {
    SCOPED_TRACE(to_string(ring) + (as_ball ? " ball" : "") + ", seed " + std::to_string(seed));
    GmpRing gmp(ring, seed);
    const std::int64_t m = gmp.between(1, 7), k = gmp.between(1, 19), n = gmp.between(1, 5);
    const Balls a = gmp.draw(m, k, as_ball), b = gmp.draw(k, n, as_ball && seed % 3 != 0);
    const Balls row = gmp.draw(1, k, false);
    const Balls units = gmp.table(1, n, [&](auto, auto) {
      const Ball x = gmp.draw(as_ball);
      return gmp.reduced(x.centre + (x.centre % ring.prime() == 0 ? 1 : 0), std::max(x.known, 1));
    });

    // The entries of `a` that a pattern keeps, in falling order of their columns.
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> columns;
    Balls thinned{m, k, std::vector(m * k, gmp.exact(0))}, entries{1, 0, {}};
    for (std::int64_t i = 0; i < m; ++i) {
      for (auto j = static_cast<std::int32_t>(k); j-- > 0 && i != 2;) {
        if (gmp.between(0, 1) == 0) continue;
        columns.push_back(j);
        entries.all.push_back(thinned.all[i * k + j] = a.at(i, j));
      }
      offsets.push_back(entries.columns = std::ssize(columns));
    }
    const SparseTensor pattern = csr(offsets, columns, std::vector<int>(columns.size()), {m, k});

    const auto all = jit([&](const std::vector<PadicTensor>& in) {
      const PadicTensor &x = in[0], &y = in[1], &z = in[2];
      const PadicSparse sparse{pattern, reshape(in[4], {pattern.entries()})};
      return std::pair{std::vector{x + z, z - x, x * z, sum(x, {1}), matmul(x, y),
                                   skipping_matmul(x, y, {.block = 2}).product, matmul(sparse, y),
                                   matmul(transpose(x), sparse), inverse(in[3])},
                       valuation(x)};
    });
    std::vector in{gmp.tensor_of(a, as_ball), gmp.tensor_of(b, as_ball && seed % 3 != 0),
                   gmp.tensor_of(row, false), gmp.tensor_of(units, as_ball),
                   gmp.tensor_of(entries, as_ball)};
    for (PadicTensor& each : in) each = each.to(device());
    const auto [found, valuations] = all(in);

    const auto each = [&](auto function) {
      return gmp.table(m, k, [&](auto i, auto j) { return function(a.at(i, j), row.at(0, j)); });
    };
    const Balls a_transposed = gmp.table(k, m, [&](auto i, auto j) { return a.at(j, i); });
    gmp.expect_equal("+", found[0], each([&](auto x, auto z) { return gmp.plus(x, z); }));
    gmp.expect_equal("-", found[1],
                     each([&](auto x, auto z) { return gmp.plus({-x.centre, x.known}, z); }));
    gmp.expect_equal("*", found[2], each([&](auto x, auto z) { return gmp.times(x, z); }));
    gmp.expect_equal("sum", found[3], gmp.product(a, {k, 1, std::vector(k, gmp.exact(1))}));
    gmp.expect_equal("matmul", found[4], gmp.product(a, b));
    gmp.expect_equal("skipping_matmul", found[5], gmp.product(a, b));
    gmp.expect_equal("sparse times dense", found[6], gmp.product(thinned, b));
    gmp.expect_equal("dense times sparse", found[7], gmp.product(a_transposed, thinned));
    gmp.expect_equal("inverse", found[8],
                     gmp.table(1, n, [&](auto, auto j) { return gmp.inverse(units.at(0, j)); }));
    const std::vector<int> counts = valuations.to_vector<int>();
    for (std::size_t i = 0; i < counts.size(); ++i) ASSERT_EQ(counts[i], gmp.valuation(a.all[i]));
  }
};

// A program takes an emulator many seconds to compile, so each has one ring unless asked for more.
TEST_P(PadicOnDevices, EveryOperationEqualsGmp) {
  const char* asked = std::getenv("TOPOS_PADIC_ROUNDS");
  const unsigned rounds = asked != nullptr ? std::stoi(asked) : runs_on_host() ? 6 : 0;
  const unsigned first = std::hash<std::string>{}(GetParam().name) % 1000 * 1000;
  for (unsigned seed = first; seed < first + rounds; ++seed)
    compare_with_gmp(random_ring(seed, seed % 3 == 0 ? 63 : 400), seed, seed % 4 >= 2);
  if (device().kind() != DeviceKind::emu64) compare_with_gmp({3, 81}, 1, false);
  if (device().kind() != DeviceKind::emu32) compare_with_gmp({5, 27}, 2, true);
}

TOPOS_ON_SETUPS(PadicOnDevices, all_setups());

class PadicOnCpu : public PadicOnDevices {};

TEST_P(PadicOnCpu, TheEdgesOfEachMethodEqualGmp) {
  unsigned seed = 0;
  for (const PadicRing& ring : edge_rings()) {
    compare_with_gmp(ring, seed, seed % 4 == 1);
    ++seed;
  }
}

TOPOS_ON_SETUPS(PadicOnCpu, std::vector<DeviceSetup>({{"cpu", "cpu"}}));

PadicTensor on_cpu(const std::vector<std::int64_t>& values, const Shape& shape,
                   const PadicRing& ring) {
  return padic(tensor(values, shape).to("cpu"), ring);
}

// -1 has the largest limbs, so these sums reach the bounds that choose the method.
TEST(Padic, LongSumsOfTheLargestNumbersAreExact) {
  for (const PadicRing& ring : edge_rings()) {
    for (const std::int64_t length : {1000, 8192, 20'001}) {
      if (ring.limbs() > 5 && length > 1000) continue;
      const PadicTensor x = padic(full({length}, -1, DType::i32).to("cpu"), ring);
      EXPECT_EQ(matmul(x, x).item(), PadicScalar(length, ring)) << to_string(ring);
      EXPECT_EQ(sum(x).item(), PadicScalar(-length, ring)) << to_string(ring);
    }
  }
}

TEST(Padic, IntegersOfAnyDTypeBecomeTheirResidues) {
  using Limits = std::numeric_limits<std::int64_t>;
  const std::vector<std::int64_t> values{0, -1, 12'345, Limits::min(), Limits::max()};
  const Tensor integers = tensor(values, {5}).to("cpu");
  for (const PadicRing& ring : edge_rings()) {
    SCOPED_TRACE(to_string(ring));
    const GmpRing gmp(ring, 0);
    gmp.expect_equal("i64", padic(integers, ring),
                     gmp.table(1, 5, [&](auto, auto j) { return gmp.exact(values[j]); }));
    gmp.expect_equal("u64", padic(cast(integers, DType::u64), ring),
                     gmp.table(1, 5, [&](auto, auto j) {
                       return gmp.exact(static_cast<std::uint64_t>(values[j]));
                     }));
  }
  const PadicRing ring(3, 60);
  const Tensor limbs = tensor<std::int64_t>({-1, 0, 0}, {3}).to("cpu");
  EXPECT_EQ(padic_from_limbs(limbs, ring).item(), PadicScalar(-1, ring));
}

TEST(Padic, ScalarsEqualGmp) {
  std::vector<PadicRing> rings = edge_rings();
  for (unsigned seed = 0; seed < 40; ++seed) rings.push_back(random_ring(seed, 500));
  for (const PadicRing& ring : rings) {
    SCOPED_TRACE(to_string(ring));
    GmpRing gmp(ring, 1);
    for (int round = 0; round < 8; ++round) {
      const Ball a = gmp.draw(false), b = gmp.draw(false);
      const PadicScalar x = gmp.scalar_of(a), y = gmp.scalar_of(b);
      EXPECT_EQ(to_string(x + y), gmp.plus(a, b).centre.get_str());
      EXPECT_EQ(to_string(x - y), gmp.exact(a.centre - b.centre).centre.get_str());
      EXPECT_EQ(to_string(x * y), gmp.times(a, b).centre.get_str());
      EXPECT_EQ(x * -y, PadicScalar(mpz_class(-a.centre * b.centre).get_str(), ring));
      EXPECT_EQ(valuation(x), gmp.valuation(a));
      if (gmp.valuation(a) > 0) continue;
      EXPECT_EQ(to_string(inverse(x)), gmp.inverse(a).centre.get_str());
    }
  }
}

TEST(Padic, TermsWhoseValuationsReachThePrecisionAreSkipped) {
  const PadicRing ring(5, 3);
  const SkippingProduct dot =
      skipping_matmul(on_cpu({1, 25, 5, 2}, {4}, ring), on_cpu({3, 5, 25, 4}, {4}, ring));
  EXPECT_EQ(to_string(dot.product.item()), "11");
  EXPECT_EQ(dot.skipped_terms.item<std::int64_t>(), 2);

  // Blocks of 2 and of 1 rows. The first skips one position of the inner axis, and the last both.
  const PadicTensor a = on_cpu({5, 1, 10, 5, 25, 0}, {3, 2}, ring);
  const PadicTensor b = on_cpu({25, 50, 1, 2}, {2, 2}, ring);
  const SkippingProduct blocks = skipping_matmul(a, b, {.block = 2});
  EXPECT_EQ(blocks.product.to_vector(), on_cpu({1, 2, 5, 10, 0, 0}, {3, 2}, ring).to_vector());
  EXPECT_EQ(blocks.skipped_tiles.item<std::int64_t>(), 3);
  EXPECT_EQ(blocks.skipped_terms.item<std::int64_t>(), 8);
}

TEST(Padic, GroupsOfUnlikeBlocksSkipOnlyWhatVanishes) {
  GmpRing gmp({3, 50}, 3);
  const auto graded = [&](std::int64_t i, std::int64_t j) {
    return gmp.exact(gmp.draw(false).centre * gmp.power((i / 3 * 11 + j / 3 * 17) % 50));
  };
  const Balls a = gmp.table(20, 43, graded), b = gmp.table(43, 19, graded);
  const SkippingProduct found =
      skipping_matmul(gmp.tensor_of(a, false).to("cpu"), gmp.tensor_of(b, false), {.block = 3});
  gmp.expect_equal("product", found.product, gmp.product(a, b));
  EXPECT_GT(found.skipped_terms.item<std::int64_t>(), 20 * 43 * 19 / 4);
}

TEST(Padic, BatchesBroadcastAndAxesMayBeEmpty) {
  const PadicRing ring(7, 30);
  const Tensor a = reshape(iota(24) - 9, {2, 1, 3, 4}).to("cpu");
  const Tensor b = reshape(iota(24) - 15, {3, 4, 2}).to("cpu");
  const Tensor vector = iota(4).to("cpu"), none = zeros({3, 0}, DType::i64).to("cpu");
  for (const auto& [x, y] : {std::pair{a, b},
                             {a, vector},
                             {vector, b},
                             {none, transpose(none)},
                             {transpose(none), reshape(iota(6), {3, 2})}}) {
    const PadicTensor product = matmul(padic(x, ring), padic(y, ring));
    EXPECT_EQ(product.shape(), matmul(x, y).shape());
    EXPECT_EQ(product.to_vector(), padic(matmul(x, y), ring).to_vector());
  }
  EXPECT_EQ(precision(sum(ball(padic(none, ring), 2))).item<int>(), 30);
}

TEST(Padic, ATensorIsATreeWhoseRingSelectsTheTrace) {
  const auto square = jit([](const PadicTensor& x) { return x * x; });
  const PadicTensor five = on_cpu({12, 7}, {2}, {5, 3}), seven = on_cpu({12, 7}, {2}, {7, 2});
  EXPECT_EQ(to_string(square(five).to_vector()[0]), "19");
  EXPECT_EQ(to_string(square(seven).to_vector()[0]), "46");

  const PadicTensor wide = ball(on_cpu({-1, 2, 3, 5}, {2, 2}, {5, 60}), 50);
  const PadicTensor totals = vmap([](const PadicTensor& row) { return sum(row * row); })(wide);
  EXPECT_TRUE(all(totals == on_cpu({5, 34}, {2}, {5, 60})).item<bool>());
  EXPECT_TRUE(any(totals != on_cpu({5, 35}, {2}, {5, 60})).item<bool>());

  EXPECT_EQ(five.representation().id(), "dense_tensor:contiguous:cpu");
  EXPECT_EQ(wide.representation().id(), "dense_tensor:padic_ball:cpu");
  EXPECT_EQ(on_cpu({1}, {1}, {2, 65}).representation().id(), "dense_tensor:padic_limb_array:cpu");
  EXPECT_EQ(five.to_vector()[0].representation().id(), "padic_scalar");
}

TEST(Padic, BadInputNamesItsCause) {
  const PadicRing ring(5, 3);
  const PadicTensor x = on_cpu({1, 2, 10}, {3}, ring);
  // A strong pseudoprime to the first nine prime bases.
  EXPECT_THAT(thrown([] { PadicRing(3'825'123'056'546'413'051, 1); }), HasSubstr("is not a prime"));
  EXPECT_THAT(thrown([] { PadicRing(1, 1); }), HasSubstr("1 is not a prime"));
  EXPECT_THAT(thrown([] { PadicRing(5, 0); }), HasSubstr("the precision is 0"));
  EXPECT_THAT(thrown([&] { PadicScalar("1.5", ring); }),
              HasSubstr("'1.5' is not a decimal integer"));
  EXPECT_THAT(thrown([&] { inverse(PadicScalar(10, ring)); }), HasSubstr("10 is no unit"));
  EXPECT_THAT(thrown([&] { x + PadicScalar(1, {5, 4}); }),
              HasSubstr("Z/5^3, but the other is in Z/5^4"));
  EXPECT_THAT(thrown([&] { x* on_cpu({1, 2}, {2}, ring); }),
              HasSubstr("[3] and [2] do not broadcast"));
  EXPECT_THAT(thrown([&] { matmul(x, on_cpu({1, 2}, {2}, ring)); }), HasSubstr("has 3 columns"));
  EXPECT_THAT(thrown([&] { padic(ones({1}), ring); }), HasSubstr("f32"));
  EXPECT_THAT(thrown<RequireError>([&] { inverse(x); }), HasSubstr("at [2]"));
  EXPECT_THAT(thrown<RequireError>([&] { ball(x, -1); }), HasSubstr("0 or more"));
}

}  // namespace
}  // namespace topos::test
