// Operands for the tests of kernels/math, the same on every platform, and a matcher for results.

#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include <gtest/gtest.h>

#include "kernels/math/types.hpp"

namespace topos::math::test {

using Floats = testing::Types<f32, f64>;
using Integers = testing::Types<i8, u8, i32, u32, i64, u64>;

/// Values at which an operation is likeliest to go wrong.
template <Numeric T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, 1, 2, 3, 7, 100, Limits::max(), Limits::max() / 2};
  if constexpr (Floating<T>) {
    values.insert(values.end(),
                  {0.5, 1.5, 2.5, 1 - Limits::epsilon() / 2, 1 + Limits::epsilon(),
                   1 / Limits::epsilon() + 1, 2 / Limits::epsilon(), Limits::epsilon(),
                   Limits::min(), Limits::min() - Limits::denorm_min(), Limits::denorm_min(),
                   3 * Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()});
  } else {
    values.insert(values.end(), {kWidth<T> - 1, kWidth<T>, Limits::max() / 2 + 1, Limits::min()});
  }
  for (const T value : std::vector(values)) {
    values.push_back(static_cast<T>(Integer<T> && value == Limits::min() ? value + 1 : -value));
  }
  return values;
}

/// A seeded stream of operands. The standard's distributions differ between libraries, so it uses
/// none.
class Sampler {
 public:
  /// From 0 up to, but without, the limit.
  int below(int limit) { return static_cast<int>(engine_() % limit); }

  /// From -1 to 1.
  f64 unit() { return std::ldexp(static_cast<f64>(any<i64>()), 1 - kWidth<i64>); }

  /// Every bit pattern alike.
  template <class T>
  T any() {
    return std::bit_cast<T>(static_cast<Bits<T>>(engine_()));
  }

  /// A mix of all bit patterns and of the sizes that programs use.
  template <Numeric T>
  T next() {
    if constexpr (Integer<T>) {
      const int shift = below(kWidth<T>);
      return static_cast<T>(any<T>() >> shift);
    } else {
      switch (below(4)) {
        case 0:
          return any<T>();
        case 1:
          return scaled<T>(1);
        case 2:
          return scaled<T>(below(11));
        default:
          return scaled<T>(below(100) - 60);
      }
    }
  }

 private:
  template <Floating T>
  T scaled(int exponent) {
    return static_cast<T>(std::ldexp(unit(), exponent));
  }

  std::mt19937_64 engine_{1};
};

template <class T>
struct Operands {
  T a;
  T b;
};

/// Every pair of edge values, then `count` random pairs.
template <Numeric T>
std::vector<Operands<T>> operand_pairs(int count) {
  std::vector<Operands<T>> pairs;
  for (const T a : edge_values<T>()) {
    for (const T b : edge_values<T>()) {
      pairs.push_back({a, b});
    }
  }
  Sampler sampler;
  for (int i = 0; i < count; ++i) {
    pairs.push_back({sampler.next<T>(), sampler.next<T>()});
  }
  return pairs;
}

/// Equality that tells -0 from +0 and takes any NaN for any other.
template <class T>
testing::AssertionResult identical(T found, std::type_identity_t<T> expected) {
  const bool both_nan = std::isnan(found) && std::isnan(expected);
  if (both_nan || (found == expected && std::signbit(found) == std::signbit(expected))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "found " << found << ", expected " << expected;
}

}  // namespace topos::math::test
