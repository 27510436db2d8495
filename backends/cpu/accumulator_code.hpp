#pragma once

// Compiles elementwise work into passes over a strip of elements. Consecutive arithmetic in one
// dtype is one pass of the accumulator machine, and any other node is a pass of its own.

#include <cstring>
#include <optional>
#include <vector>

#include "backends/cpu/accumulator.hpp"
#include "core/plan/expression.hpp"

namespace topos::detail::cpu::accumulator {

/// A node, or a copy: one that applies no primitive to its one operand.
struct Value : Expression::Node {
  explicit Value(Expression::Node node);

  /// Whether the machine computes it. The constructor sets that wherever it can.
  bool is_accumulated;
  /// The buffer that holds it. Compiling gives a shared one to each value that has none, unless
  /// that value never leaves the accumulator.
  std::optional<std::uint32_t> slot;
  /// Whether it is read from memory in order, so that its first load fetches what follows.
  bool is_stream = false;
  /// Whether its first use, unless that is such a load, fetches a later row of its place.
  bool is_row = false;
};

/// Its places are indices of values, and its instructions read them whole.
struct Pass {
  /// Set for a pass of the machine.
  Interpreter interpreter = nullptr;
  std::vector<Instruction> instructions;

  /// Any other pass computes one value, of `size` bytes. If that applies a primitive, it has a
  /// loop.
  std::uint32_t result = 0;
  std::vector<std::uint32_t> operands;
  Loop loop = nullptr;
  std::size_t size = 0;

  /// For any pass but that of a load, an index or a gather.
  void run(const Place* places, std::int64_t count) const {
    if (interpreter != nullptr) return interpreter(instructions, places, count);
    LoopOperands inputs{};
    for (std::size_t k = 0; k < operands.size(); ++k) inputs[k] = places[operands[k]].data;
    if (loop != nullptr) return loop(places[result].data, inputs, count);
    std::memcpy(places[result].data, places[operands[0]].data, count * size);
  }
};

/// A cascade is a series of accumulated values, each read only by the next. This moves the values
/// of each cascade together, to where its last one stands in `order`, so that only that is stored.
std::vector<std::size_t> in_cascades(std::span<const Value> values,
                                     std::span<const std::size_t> order);

/// The passes that compute the values of `order`. Operands that are not in it must have slots, and
/// so must values that are read after the passes, except the last. `slots` counts the slots.
std::vector<Pass> compile(std::span<Value> values, std::span<const std::size_t> order,
                          std::uint32_t& slots, Target target);

}  // namespace topos::detail::cpu::accumulator
