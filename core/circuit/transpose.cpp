// The transpose of a circuit that is linear in some operands: its other values, and then its linear
// operations backwards.

#include <numeric>

#include "core/circuit/derivation.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail::circuit {
namespace {

class TransposeWriter {
 public:
  TransposeWriter(const CompiledCircuit& circuit, std::vector<bool> unknown)
      : circuit_(circuit), out_(circuit), in_(out_.original()), cotangents_(in_.size()) {
    unknown.flip();
    columns_ = out_.add_operands(unknown);
  }

  CompiledCircuit::Ref derive(std::size_t operand) {
    for (WireId wire = 0; wire < in_.size(); ++wire) {
      const Operation& op = in_.operations[wire];
      is_linear_.push_back(op.kind == Kind::source ? columns_[op.subject] == kNoWire
                                                   : varies(in_.left(op)) || varies(in_.right(op)));
      if (is_linear_[wire] && !is_linear(op)) return nullptr;
      if (!is_linear_[wire]) out_.copy(wire, columns_);
    }
    const std::vector<WireId>& roots = circuit_.plain().roots;
    std::uint32_t column = out_.add_operand(roots.size());
    for (const WireId root : roots) give(root, {out_.source(column++), 1});

    std::vector<WireId> by_column(columns_.size(), out_.wire_of({}));
    for (WireId wire = in_.size(); wire-- > 0;) {
      const Sum cotangent = std::exchange(cotangents_[wire], {});
      if (cotangent.empty()) continue;
      const Operation& op = in_.operations[wire];
      if (op.kind == Kind::source) {
        by_column[op.subject] = out_.wire_of(cotangent);
      } else {
        pull_back(op, cotangent);
      }
    }
    const std::span widths = circuit_.widths();
    const std::uint32_t first = std::reduce(widths.begin(), widths.begin() + operand);
    return out_.finish(std::span(by_column).subspan(first, widths[operand]));
  }

 private:
  using Sum = Derivation::Sum;

  bool varies(FormView form) const {
    return std::ranges::any_of(form.terms,
                               [&](Term term) -> bool { return is_linear_[term.wire]; });
  }

  /// For an operation that reads an unknown.
  bool is_linear(const Operation& op) const {
    if (op.slope == Slope::none || op.kind == Kind::boolean) return false;
    if (op.kind == Kind::read) return !varies(in_.left(op));
    if (op.kind == Kind::product) return !varies(in_.left(op)) || !varies(in_.right(op));
    return !varies(in_.right(op));
  }

  void give(WireId wire, Term part) {
    // A value with many readers sums as it goes, or all their cotangents would stay live.
    constexpr std::size_t kMostWaiting = 6;
    if (!is_linear_[wire]) return;
    Sum& sum = cotangents_[wire];
    sum.push_back(part);
    if (sum.size() >= kMostWaiting) sum = {{out_.wire_of(sum), 1}};
  }

  void propagate(FormView form, WireId cotangent) {
    for (const Term& term : form.terms) give(term.wire, {cotangent, term.weight});
  }

  void pull_back(const Operation& op, const Sum& cotangent) {
    FormView left = in_.left(op);
    FormView right = in_.right(op);
    if (op.kind == Kind::affine) return propagate(left, out_.wire_of(cotangent));
    if (op.kind == Kind::read) return pull_back_read(op, out_.wire_of(cotangent));
    if (!varies(left)) std::swap(left, right);
    propagate(left, out_.gate(op.kind, cotangent, right, op.slope));
  }

  /// Each entry gets the cotangent where the index names it: a read of a table of one, at the index
  /// less the entry's position. Rounding cannot carry that difference into or out of [0, 1).
  void pull_back_read(const Operation& op, WireId cotangent) {
    const Sum index{{out_.add({Kind::affine}, {op.left_bias, out_.copied(in_.left(op))}), 1}};
    const Sum value{{cotangent, 1}};
    const std::span table = in_.right(op).terms;
    for (std::size_t i = 0; i < table.size(); ++i) {
      if (!is_linear_[table[i].wire]) continue;
      const Operation pick{.kind = Kind::read,
                           .below = i == 0 ? op.below : TableEdge::zero,
                           .above = i + 1 == table.size() ? op.above : TableEdge::zero};
      give(table[i].wire, {out_.add(pick, {-static_cast<float>(i), index}, {0, value}), 1});
    }
  }

  const CompiledCircuit& circuit_;
  Derivation out_;
  const Netlist& in_;
  std::vector<std::uint32_t> columns_;
  std::vector<bool> is_linear_;
  std::vector<Sum> cotangents_;
};

}  // namespace

CompiledCircuit::Ref CompiledCircuit::transposed(const std::vector<bool>& unknown,
                                                 std::size_t operand) const {
  const Lock lock(mutex_);
  const std::pair key{unknown, operand};
  if (const auto known = transposes_.find(key); known != transposes_.end()) return known->second;
  return transposes_[key] = TransposeWriter(*this, unknown).derive(operand);
}

}  // namespace topos::detail::circuit
