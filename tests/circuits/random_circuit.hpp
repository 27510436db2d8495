#pragma once

#include <vector>

#include "tests/support/data.hpp"
#include "topos/circuit.hpp"

namespace topos::test {

inline constexpr WireRange kBitRange{.min = 0, .max = 1, .grid = 1};

/// A seeded circuit with every operation, both kinds of group, and sources with and without
/// declarations.
class RandomCircuit {
 public:
  RandomCircuit(std::uint64_t seed, int operations);

  const Circuit& circuit() const { return circuit_; }
  const std::vector<Wire>& roots() const { return roots_; }

  /// Records that keep every declaration. The undeclared sources have NaNs, infinities, subnormals
  /// and both zeros among their values.
  Tensor lawful_records(std::int64_t count);
  /// Records with such values in every source, which break the groups too.
  Tensor wild_records(std::int64_t count);

 private:
  static constexpr int kMembers = 4;

  std::int64_t below(std::size_t count) { return random_.integer(0, std::int64_t(count) - 1); }
  bool one_in(int count) { return below(count) == 0; }
  Wire pick(const std::vector<Wire>& wires);
  std::vector<Wire> pick(const std::vector<Wire>& wires, std::size_t count);
  LinearForm form(const std::vector<Wire>& wires, int most_terms);
  float any_float();
  Wire operation();

  Random random_;
  Circuit circuit_;
  std::vector<std::vector<Wire>> groups_;
  /// Every wire, and those with a modest finite range.
  std::vector<Wire> all_, tame_;
  std::vector<Wire> roots_;
};

}  // namespace topos::test
