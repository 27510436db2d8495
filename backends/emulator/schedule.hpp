#pragma once

#include <cstdint>
#include <random>
#include <span>

namespace topos::plugin {

/// The order in which blocks, a block's warps and a warp's lanes take their turns.
class Schedule {
 public:
  /// From $TOPOS_EMULATOR_ORDER: `forward`, `reversed`, `shuffled` (the default) or
  /// `shuffled:SEED`.
  static Schedule from_environment();

  /// Fills `turns` with the numbers below its size, in a new order each time if shuffled.
  void arrange(std::span<int> turns);

  /// `first`, `first + step`, ... modulo `count` visit every number below `count`.
  struct Walk {
    std::uint64_t first;
    std::uint64_t step;
  };
  Walk walk(std::uint64_t count);

 private:
  enum class Order { forward, reversed, shuffled };

  Schedule(Order order, std::uint64_t seed) : order_(order), random_(seed) {}

  Order order_;
  std::minstd_rand random_;
};

}  // namespace topos::plugin
