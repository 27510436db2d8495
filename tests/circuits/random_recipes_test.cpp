// Constructs stacked at random on awkward ranges and constants. The builder's own mistakes reach
// the plain evaluator too, so each value is compared with plain C++ on its operands' values.

#include <array>
#include <cmath>
#include <span>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/circuit.hpp"

namespace topos::test {
namespace {

using Three = std::array<Wire, 3>;
using Numbers = std::array<double, 3>;

struct Construct {
  const char* name;
  /// `k` is an f32 constant.
  Wire (*build)(Circuit& c, Three w, double k);
  /// Null for a form, which the builder may reorder. Only its range is checked.
  double (*plain)(Numbers x, double k);
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CONSTRUCT(built, expected)                                                  \
  Construct {                                                                       \
    #built, [](Circuit& c, Three w, [[maybe_unused]] double k) { return c.built; }, \
        [](Numbers x, [[maybe_unused]] double k) -> double { return (expected); }   \
  }
// NOLINTEND(bugprone-macro-parentheses)

const std::array kConstructs{
    Construct{"w + k", [](Circuit& c, Three w, double k) { return c.affine(w[0] + k); }, nullptr},
    Construct{"k w - w", [](Circuit& c, Three w, double k) { return c.affine(k * w[0] - w[1]); },
              nullptr},
    CONSTRUCT(multiply(w[0], w[1]), x[0] * x[1]),
    CONSTRUCT(multiply(w[0], k), x[0] * k),
    CONSTRUCT(abs(w[0]), std::abs(x[0])),
    CONSTRUCT(maximum(w[0], w[1]), std::max(x[0], x[1])),
    CONSTRUCT(minimum(w[0], k), std::min(x[0], k)),
    CONSTRUCT(round(w[0]), std::rint(x[0])),
    CONSTRUCT(floor(w[0]), std::floor(x[0])),
    CONSTRUCT(less(w[0], w[1]), x[0] < x[1]),
    CONSTRUCT(less_equal(w[0], k), x[0] <= k),
    CONSTRUCT(equal(w[0], k), x[0] == k),
    CONSTRUCT(select(w[2], w[0], w[1]), x[2] != 0 ? x[1] : x[0]),
    CONSTRUCT(select(w[0], -1, k), x[0] != 0 ? k : -1),
    CONSTRUCT(logical_not(w[0]), x[0] == 0),
    CONSTRUCT(logical_xor(w[0], w[1]), x[0] != x[1]),
    CONSTRUCT(divide(w[0], w[1]).quotient, std::floor(x[0] / x[1])),
    CONSTRUCT(divide(w[0], k).remainder, x[0] - std::floor(x[0] / k) * k),
    CONSTRUCT(argmax({w[0], w[1], w[2]}), std::ranges::max_element(x) - x.begin()),
};
#undef CONSTRUCT

constexpr std::array kAwkwardConstants{0.0F,       1.0F,    -1.0F,       3.0F,   0.25F,
                                       0.7F,       -0.3F,   1e-5F,       1e-40F, -1000.0F,
                                       4194303.0F, 0x1p24F, -16777215.0F};
constexpr std::array<WireRange, 10> kAwkwardRanges{{{0, 1, 1},
                                                    {0, 1, 1},
                                                    {-20, 20, 1},
                                                    {1, 9, 1},
                                                    {-4, 4, 0.25},
                                                    {-1, 1},
                                                    {0, 2000, 1},
                                                    {16777000, 16777216, 1},
                                                    {-4194303, 4194303, 1},
                                                    {0x1p30, 0x1p30 + 128000, 128}}};

TEST(RandomRecipes, GivePlainValuesWithinTheirRanges) {
  constexpr std::size_t kSources = 4;
  struct Made {
    const Construct* construct;
    std::array<std::size_t, 3> operands;
    double k;
  };
  for (int seed = 0; seed < 600; ++seed) {
    Random random(seed);
    const auto place_in = [&](const auto& list) -> std::size_t {
      return random.integer(0, std::ssize(list) - 1);
    };
    Circuit circuit;
    std::vector<Wire> wires;
    while (wires.size() < kSources)
      wires.push_back(circuit.source(kAwkwardRanges[place_in(kAwkwardRanges)]));
    std::vector<Made> made;
    for (int attempt = 0; attempt < 30; ++attempt) {
      const Made next{&kConstructs[place_in(kConstructs)],
                      {place_in(wires), place_in(wires), place_in(wires)},
                      kAwkwardConstants[place_in(kAwkwardConstants)]};
      const auto [a, b, c] = next.operands;
      try {
        wires.push_back(next.construct->build(circuit, {wires[a], wires[b], wires[c]}, next.k));
      } catch (const InputError&) {
        continue;  // Its operands lack a declaration that it needs.
      }
      made.push_back(next);
    }

    for (int record = 0; record < 12; ++record) {
      std::vector<float> sources;
      for (const Wire source : std::span(wires).first(kSources)) {
        const auto [min, max, grid] = circuit.range(source);
        const double x =
            min + (max - min) * std::clamp<std::int64_t>(random.integer(-8, 40), 0, 32) / 32;
        sources.push_back(static_cast<float>(grid > 0 ? std::floor(x / grid) * grid : x));
      }
      const std::vector<float> values = circuit.evaluate(wires, sources);
      for (std::size_t i = 0; i < made.size() && std::isfinite(values[kSources + i]); ++i) {
        const auto& [construct, operands, k] = made[i];
        const Numbers x{values[operands[0]], values[operands[1]], values[operands[2]]};
        const float found = values[kSources + i];
        const auto [min, max, grid] = circuit.range(wires[kSources + i]);
        const bool is_right =
            construct->plain == nullptr || found == static_cast<float>(construct->plain(x, k));
        ASSERT_TRUE(is_right && found >= min && found <= max &&
                    (grid == 0 || std::fmod(found, grid) == 0))
            << "seed " << seed << ": " << construct->name << " of " << testing::PrintToString(x)
            << " and " << k << " is " << found << ", in [" << min << ", " << max << "] by " << grid;
      }
    }
  }
}

}  // namespace
}  // namespace topos::test
