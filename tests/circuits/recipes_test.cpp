// Each construct against plain C++, compiled and run on the CPU.

#include <cmath>
#include <functional>

#include <gmock/gmock.h>

#include "tests/circuits/random_circuit.hpp"

namespace topos::test {
namespace {

using Floats = std::vector<float>;
using Wires = std::vector<Wire>;

/// A source, and the values to try in it.
struct Tried {
  WireRange range;
  Floats values;
};

Tried whole_numbers(int first, int last, int step = 1) {
  Tried all{{static_cast<double>(first), static_cast<double>(last), 1}};
  for (int value = first; value < last; value += step)
    all.values.push_back(static_cast<float>(value));
  all.values.push_back(static_cast<float>(last));
  return all;
}

/// These values, their neighbours and their opposites, up to `largest`.
Tried floats_near(const Floats& values, float largest) {
  Tried all{{-largest, largest}};
  for (const float value : values) {
    for (const float x : {value, std::nextafter(value, 0.0F), std::nextafter(value, largest)})
      all.values.insert(all.values.end(), {x, -x});
  }
  return all;
}

/// Runs every combination of the sources' values. Each result must also lie in its wire's range.
void expect_plain(const std::vector<Tried>& sources,
                  const std::function<Wires(Circuit&, const Wires&)>& build,
                  const std::function<std::vector<double>(const Floats&)>& plain) {
  Circuit circuit;
  Wires wires;
  std::vector<Floats> records{{}};
  for (const Tried& source : sources) {
    wires.push_back(circuit.source(source.range));
    for (const Floats& start : std::exchange(records, {})) {
      for (const float value : source.values) records.emplace_back(start).push_back(value);
    }
  }
  const Wires roots = build(circuit, wires);
  Floats flat;
  for (const Floats& record : records) flat.insert(flat.end(), record.begin(), record.end());
  const Tensor x = tensor(flat, {std::ssize(records), std::ssize(sources)}).to("cpu");
  const Floats found = circuit.compile(roots)(x).to_vector<float>();

  auto next = found.begin();
  for (const Floats& record : records) {
    const std::vector<double> expected = plain(record);
    ASSERT_EQ(expected.size(), roots.size());
    for (std::size_t i = 0; i < roots.size(); ++i, ++next) {
      const auto [min, max, grid] = circuit.range(roots[i]);
      ASSERT_TRUE(*next == expected[i] && min <= *next && *next <= max &&
                  (grid == 0 || std::fmod(*next, grid) == 0))
          << "root " << i << " of " << testing::PrintToString(record) << " is " << *next << ", not "
          << expected[i] << ", in [" << min << ", " << max << "] by " << grid;
    }
  }
}

template <class... Numbers>
std::vector<double> numbers(Numbers... values) {
  return {static_cast<double>(values)...};
}

void expect_comparisons(const Tried& a, const Tried& b) {
  expect_plain(
      {a, b},
      [](Circuit& c, const Wires& w) -> Wires {
        return {c.equal(w[0], w[1]),      c.not_equal(w[0], w[1]), c.less(w[0], w[1]),
                c.less_equal(w[0], w[1]), c.greater(w[0], w[1]),   c.greater_equal(w[0], w[1]),
                c.minimum(w[0], w[1]),    c.maximum(w[0], w[1]),   c.abs(w[0]),
                c.greater(w[0], 0.1),     c.equal(w[0], w[0]),     c.clamp(w[0], -1, 2.5)};
      },
      [](const Floats& x) {
        return numbers(x[0] == x[1], x[0] != x[1], x[0]<x[1], x[0] <= x[1], x[0]> x[1],
                       x[0] >= x[1], std::min(x[0], x[1]), std::max(x[0], x[1]), std::abs(x[0]),
                       x[0] > 0.1F, true, std::clamp(x[0], -1.0F, 2.5F));
      });
}

TEST(CircuitRecipes, CompareOnAGrid) {
  expect_comparisons(whole_numbers(-5, 6), {{-2, 2, 0.25}, {-2, -0.25, 0, 0.25, 1, 1.75, 2}});
}

TEST(CircuitRecipes, CompareIntegersWhoseDifferenceRounds) {
  const Tried large{{-(1 << 24), 1 << 24, 1},
                    {-(1 << 24), 1 - (1 << 24), 0, 1, (1 << 24) - 1, 1 << 24}};
  expect_comparisons(large, large);
}

TEST(CircuitRecipes, CompareAnyFiniteFloats) {
  using Limits = std::numeric_limits<float>;
  const Tried any = floats_near({0, Limits::min(), 0.1F, 1, 1e20F, Limits::max()}, Limits::max());
  expect_comparisons(any, any);
}

TEST(CircuitRecipes, MultiplyWhateverTheSigns) {
  const Tried any = floats_near({0, 1e-30F, 0.3F, 7}, 10);
  const Tried positive{{0, 10}, {0, 0.7F, 10}};
  const Tried negative{{-10, 0}, {0, -0.7F, -10}};
  for (const Tried& a : {any, positive, negative, whole_numbers(-3, 3)}) {
    for (const Tried& b : {any, positive, negative, whole_numbers(-3, 3)}) {
      expect_plain(
          {a, b},
          [](Circuit& c, const Wires& w) -> Wires {
            return {c.multiply(w[0], w[1]), c.multiply(3, w[0])};
          },
          [](const Floats& x) { return numbers(x[0] * x[1], 3 * x[0]); });
    }
  }
}

TEST(CircuitRecipes, LogicAndSelect) {
  const Tried bit = whole_numbers(0, 1);
  expect_plain(
      {bit, bit, bit, floats_near({0.3F, 1e30F}, 1e31F)},
      [](Circuit& c, const Wires& w) -> Wires {
        const Wire one = c.affine(1);
        return {c.logical_not(w[0]),
                c.logical_and({w[0], w[1], w[2]}),
                c.logical_or({w[0], w[1], w[2]}),
                c.logical_xor(c.logical_xor(w[0], w[1]), w[2]),
                c.logical_xor(w[0], one),
                c.logical_xor(w[0], w[0]),
                c.logical_and({}),
                c.logical_or({}),
                c.select(w[0], w[3], 0.7),
                c.select(w[0], 0.1, 0.7),
                c.select(w[0], 5, -3),
                c.select(one, w[3], w[1]),
                c.boolean(0.3 * c.logical_xor(w[0], w[1]) + 0.4)};
      },
      [](const Floats& x) {
        const bool a = x[0] == 1, b = x[1] == 1, c = x[2] == 1;
        return numbers(!a, a && b && c, a || b || c, (a != b) != c, !a, false, true, false,
                       a ? 0.7F : x[3], a ? 0.7F : 0.1F, a ? -3 : 5, b, a != b);
      });
}

TEST(CircuitRecipes, RoundAndFloor) {
  expect_plain(
      {floats_near({0, 0.5F, 1, 1.5F, 2.5F, 1000, 4194303, 4194303.5F}, 4194303.75F)},
      [](Circuit& c, const Wires& w) -> Wires {
        return {c.round(w[0]), c.floor(w[0]), c.floor(-2.5)};
      },
      [](const Floats& x) { return numbers(std::rint(x[0]), std::floor(x[0]), -3); });
}

TEST(CircuitRecipes, SplitIntoBits) {
  for (const Tried& source : {whole_numbers(0, 300), whole_numbers(0, (1 << 24) - 1, 65'521)}) {
    expect_plain(
        {source}, [](Circuit& c, const Wires& w) { return c.bits(w[0], 24); },
        [](const Floats& x) {
          std::vector<double> bits(24);
          for (int k = 0; k < 24; ++k) bits[k] = static_cast<int>(x[0]) >> k & 1;
          return bits;
        });
  }
}

std::vector<double> floor_division(double x, double divisor) {
  const double quotient = std::floor(x / divisor);
  return {quotient, x - quotient * divisor};
}

TEST(CircuitRecipes, DivideByAConstant) {
  for (const int divisor : {1, 2, 3, 7, 10, 255, 65'536, 3'000'001}) {
    for (const Tried& source :
         {whole_numbers(-40, 40), whole_numbers(1 - (1 << 22), (1 << 22) - 1, 9973)}) {
      expect_plain(
          {source},
          [&](Circuit& c, const Wires& w) -> Wires {
            const auto [quotient, remainder] = c.divide(w[0], divisor);
            return {quotient, remainder};
          },
          [&](const Floats& x) { return floor_division(x[0], divisor); });
    }
  }
}

TEST(CircuitRecipes, DivideByAWire) {
  for (const auto& sources :
       {std::vector{whole_numbers(0, 70), whole_numbers(1, 12)},
        std::vector{whole_numbers(0, 1 << 24, 999'983), whole_numbers(1, 99'999, 7001)}}) {
    expect_plain(
        sources,
        [](Circuit& c, const Wires& w) -> Wires {
          const auto [quotient, remainder] = c.divide(w[0], w[1]);
          return {quotient, remainder};
        },
        [](const Floats& x) { return floor_division(x[0], x[1]); });
  }
}

TEST(CircuitRecipes, WideIntegersAsLimbs) {
  const Tried limb = whole_numbers(0, 1023, 500);
  expect_plain(
      std::vector(6, limb),
      [](Circuit& c, const Wires& w) {
        Wires all = c.multiply_limbs({w[0], w[1], w[2]}, {w[3], w[4], w[5]}, 10);
        for (const double sign : {1, -1}) {
          for (const Wire part :
               c.carry({w[0] + sign * w[3], w[1] + sign * w[4], w[2] + sign * w[5]}, 10))
            all.push_back(part);
        }
        return all;
      },
      [](const Floats& x) {
        const auto wide = [&](int i) {
          return static_cast<std::uint64_t>(x[i] + x[i + 1] * 0x1p10 + x[i + 2] * 0x1p20);
        };
        std::vector<double> limbs;
        for (const auto& [value, count] :
             {std::pair{wide(0) * wide(3), 6}, {wide(0) + wide(3), 3}, {wide(0) - wide(3), 3}}) {
          for (int i = 0; i < count; ++i)
            limbs.push_back(static_cast<double>(value >> 10 * i & 1023));
        }
        return limbs;
      });
}

TEST(CircuitRecipes, ArraysAreReadWrittenAndSearched) {
  const Tried entry{{-4, 4}, {-3.3F, 0.1F, 4}};
  expect_plain(
      {entry, entry, entry, whole_numbers(-1, 3)},
      [](Circuit& c, const Wires& w) {
        const Wires table{w[0], w[1], w[2]};
        Wires all = c.write(table, w[3], 0.7);
        const Wires members = c.one_hot(w[3], 3);
        all.insert(all.end(), {members[0], members[2], c.masked_sum(members, table),
                               c.read(table, w[3]), c.argmax(table), c.write(table, 1, 9)[1]});
        return all;
      },
      [](const Floats& x) {
        const int at = static_cast<int>(x[3]);
        return numbers(at == 0 ? 0.7F : x[0], at == 1 ? 0.7F : x[1], at == 2 ? 0.7F : x[2], at == 0,
                       at == 2, at >= 0 && at < 3 ? x[at] : 0, x[std::clamp(at, 0, 2)],
                       std::max_element(x.begin(), x.begin() + 3) - x.begin(), 9);
      });
}

}  // namespace
}  // namespace topos::test
