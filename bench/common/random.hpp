#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

namespace topos::bench {

/// Uniformly distributed between -1 and 1.
inline std::vector<float> random_values(std::int64_t count, std::mt19937& random) {
  std::uniform_real_distribution<float> value(-1, 1);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return value(random); });
  return values;
}

}  // namespace topos::bench
