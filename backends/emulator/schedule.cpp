#include "backends/emulator/schedule.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "backends/gpu/driver/plugin.hpp"
#include "core/tensor/parse.hpp"

namespace topos::plugin {

Schedule Schedule::from_environment() {
  const char* value = std::getenv("TOPOS_EMULATOR_ORDER");
  const std::string_view text = value != nullptr ? value : "";
  if (text == "forward") {
    return {Order::forward, 0};
  }
  if (text == "reversed") {
    return {Order::reversed, 0};
  }
  constexpr std::string_view kSeeded = "shuffled:";
  std::optional<std::uint64_t> seed;
  if (text.empty() || text == "shuffled") {
    seed = 0;
  } else if (text.starts_with(kSeeded)) {
    seed = detail::parse<std::uint64_t>(text.substr(kSeeded.size()));
  }
  if (!seed) {
    fail("TOPOS_EMULATOR_ORDER is '{}', expected forward, reversed, shuffled or shuffled:SEED",
         text);
  }
  // The generator's first numbers follow a small seed closely, so the seed is scrambled first.
  return {Order::shuffled, std::mt19937_64(*seed)()};
}

void Schedule::arrange(std::span<int> turns) {
  std::iota(turns.begin(), turns.end(), 0);
  if (order_ == Order::reversed) {
    std::ranges::reverse(turns);
  } else if (order_ == Order::shuffled) {
    std::ranges::shuffle(turns, random_);
  }
}

Schedule::Walk Schedule::walk(std::uint64_t count) {
  if (order_ == Order::forward) {
    return {0, 1};
  }
  if (order_ == Order::reversed) {
    return {count - 1, count - 1};
  }
  std::uniform_int_distribution<std::uint64_t> any(0, count - 1);
  Walk walk{any(random_), any(random_)};
  while (std::gcd(walk.step, count) != 1) {
    ++walk.step;
  }
  return walk;
}

}  // namespace topos::plugin
