#pragma once

// Compiles elementwise work into passes over a strip of elements. Consecutive arithmetic in one
// dtype is one pass of the accumulator machine, and any other node is a pass of its own.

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
  /// The kind of prefetch that goes with the first instruction to name it.
  std::optional<Operation> prefetch;
};

/// Its places are indices of values.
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
  void run(const Place* places, std::int64_t count) const;
};

/// Moves each accumulated value whose one reader is accumulated too to just before that reader, so
/// that it need not be stored.
std::vector<std::size_t> in_cascades(std::span<const Value> values,
                                     std::span<const std::size_t> order);

/// The passes that compute the values of `order`, which ends with any that must outlast them or has
/// given those slots. New slots are numbered from `slots` on, which counts them.
std::vector<Pass> compile(std::span<Value> values, std::span<const std::size_t> order,
                          std::uint32_t& slots, Target target);

}  // namespace topos::detail::cpu::accumulator
