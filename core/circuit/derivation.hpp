#pragma once

// The derivative of a circuit is a circuit, so it runs in one launch and can be derived again. It
// repeats the values that it needs, and a backward pass keeps only the sources.

#include <algorithm>

#include "core/circuit/compiled.hpp"

namespace topos::detail::circuit {

/// The netlist of a derivative, while it is written. The wires of the original are copied into it,
/// in any order that puts each after those that it reads.
class Derivation {
 public:
  /// A weighted sum of new wires. With no term it is known to be zero.
  using Sum = std::vector<Term>;

  explicit Derivation(const CompiledCircuit& circuit)
      : circuit_(circuit), copies_(circuit.plain().netlist.size(), kNoWire) {}

  const Netlist& original() const { return circuit_.plain().netlist; }

  /// Adds an operand of `width` columns, and gives the first of them.
  std::uint32_t add_operand(std::uint32_t width) {
    widths_.push_back(width);
    return std::exchange(columns_, columns_ + width);
  }

  /// Adds the original's operands that are `wanted`. Gives the new column of each old one, or
  /// kNoWire.
  std::vector<std::uint32_t> add_operands(const std::vector<bool>& wanted) {
    std::vector<std::uint32_t> columns;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const std::uint32_t width = circuit_.widths()[i];
      const std::uint32_t first = wanted[i] ? add_operand(width) : 0;
      for (std::uint32_t k = 0; k < width; ++k) columns.push_back(wanted[i] ? first + k : kNoWire);
    }
    return columns;
  }

  /// `columns` are as `add_operands` gave them.
  void copy(WireId wire, std::span<const std::uint32_t> columns) {
    Operation op = original().operations[wire];
    if (op.kind == Kind::source) op.subject = columns[op.subject];
    copies_[wire] =
        out_.add(op, {op.left_bias, copied(original().left(op))},
                 {op.right_bias, copied(original().right(op))}, original().bounds[wire]);
  }

  /// The terms of an original form, over the copies of its wires.
  Sum copied(FormView form) const {
    Sum terms(form.terms.begin(), form.terms.end());
    for (Term& term : terms) term.wire = copies_[term.wire];
    return terms;
  }

  WireId add(const Operation& op, FormView left = {}, FormView right = {}) {
    return out_.add(op, left, right);
  }
  WireId source(std::uint32_t column) { return add({.kind = Kind::source, .subject = column}); }

  /// `x` in place of the left form of an operation whose right form is the original `gate`.
  WireId gate(Kind kind, const Sum& x, FormView gate, Slope slope = Slope::plain) {
    return add({kind, slope}, {0, x}, {gate.bias, copied(gate)});
  }

  WireId wire_of(const Sum& sum) {
    if (sum.size() == 1 && sum[0].weight == 1) return sum[0].wire;
    if (!sum.empty()) return add({Kind::affine}, {0, sum});
    if (zero_ == kNoWire) zero_ = add({Kind::affine});
    return zero_;
  }

  CompiledCircuit::Ref finish(std::span<const WireId> roots) {
    for (Group group : original().groups) {
      for (WireId& member : group.members) member = copies_[member];
      if (std::ranges::count(group.members, kNoWire) == 0) out_.groups.push_back(std::move(group));
    }
    return std::make_shared<const CompiledCircuit>(prune(out_, roots), widths_, circuit_.options());
  }

 private:
  const CompiledCircuit& circuit_;
  Netlist out_;
  std::vector<WireId> copies_;
  std::vector<std::uint32_t> widths_;
  std::uint32_t columns_ = 0;
  WireId zero_ = kNoWire;
};

}  // namespace topos::detail::circuit
