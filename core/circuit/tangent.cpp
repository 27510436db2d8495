// Forward mode. Each tangent follows its value, so the live set only doubles.

#include "core/circuit/derivation.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::circuit {
namespace {

class TangentWriter {
 public:
  TangentWriter(const CompiledCircuit& circuit, const std::vector<bool>& varies)
      : out_(circuit),
        in_(out_.original()),
        columns_(out_.add_operands(std::vector(varies.size(), true))),
        tangent_columns_(out_.add_operands(varies)) {}

  CompiledCircuit::Ref derive(std::span<const WireId> roots) {
    tangents_.reserve(in_.size());
    for (WireId wire = 0; wire < in_.size(); ++wire) {
      out_.copy(wire, columns_);
      const Sum sum = tangent(in_.operations[wire]);
      tangents_.push_back(sum.empty() ? kNoWire : out_.wire_of(sum));
    }
    if (std::ranges::all_of(roots, [&](WireId root) { return tangents_[root] == kNoWire; }))
      return nullptr;
    return out_.finish(map_to_vector(roots, [&](WireId root) { return tangent_or_zero(root); }));
  }

 private:
  using Sum = Derivation::Sum;

  WireId tangent_or_zero(WireId wire) {
    return tangents_[wire] == kNoWire ? out_.wire_of({}) : tangents_[wire];
  }

  Sum tangent(FormView form) const {
    Sum sum;
    for (const Term& term : form.terms) {
      if (tangents_[term.wire] != kNoWire) sum.push_back({tangents_[term.wire], term.weight});
    }
    return sum;
  }

  Sum tangent(const Operation& op) {
    if (op.slope == Slope::none) return {};
    if (op.kind == Kind::source) {
      const std::uint32_t column = tangent_columns_[op.subject];
      return column == kNoWire ? Sum{} : Sum{{out_.source(column), 1}};
    }
    if (op.kind == Kind::read) return of_read(op);
    if (has_gate(op.kind)) return of_gated(op);
    return op.kind == Kind::affine || op.slope == Slope::through ? tangent(in_.left(op)) : Sum{};
  }

  Sum of_gated(const Operation& op) {
    const FormView left = in_.left(op);
    const FormView gate = in_.right(op);
    Sum sum;
    if (const Sum d_left = tangent(left); !d_left.empty())
      sum.push_back({out_.gate(op.kind, d_left, gate, op.slope), 1});
    Sum d_gate = tangent(gate);
    if (d_gate.empty() || (op.kind != Kind::reglu && op.kind != Kind::product)) return sum;
    if (op.kind == Kind::reglu) {
      const Kind mask = op.slope == Slope::through ? Kind::if_not_negative : Kind::if_positive;
      d_gate = {{out_.gate(mask, d_gate, gate), 1}};
    }
    sum.push_back(left.terms.empty() ? Term{out_.wire_of(d_gate), left.bias}
                                     : Term{out_.gate(Kind::product, d_gate, left), 1});
    return sum;
  }

  Sum of_read(const Operation& op) {
    const Sum index_terms = out_.copied(in_.left(op));
    const FormView index{op.left_bias, index_terms};
    Sum sum;
    if (!tangent(in_.right(op)).empty()) {
      Sum table;
      for (const Term& entry : in_.right(op).terms)
        table.push_back({tangent_or_zero(entry.wire), 1});
      sum.push_back({out_.add(op, index, {0, table}), 1});
    }
    const Sum d_index = op.slope == Slope::through ? tangent(in_.left(op)) : Sum{};
    if (d_index.empty() || op.right_terms < 2) return sum;
    // The next entry less this one, and 0 where either is outside the table.
    const Sum table = out_.copied(in_.right(op));
    const Operation inside{.kind = Kind::read, .below = TableEdge::zero, .above = TableEdge::zero};
    const Sum rise{{out_.add(inside, index, {0, std::span(table).subspan(1)}), 1},
                   {out_.add(inside, index, {0, std::span(table).first(table.size() - 1)}), -1}};
    sum.push_back({out_.add({Kind::product}, {0, d_index}, {0, rise}), 1});
    return sum;
  }

  Derivation out_;
  const Netlist& in_;
  std::vector<std::uint32_t> columns_, tangent_columns_;
  /// For each original wire, or kNoWire if it is zero.
  std::vector<WireId> tangents_;
};

}  // namespace

CompiledCircuit::Ref CompiledCircuit::tangent(const std::vector<bool>& varies) const {
  const Lock lock(mutex_);
  if (const auto known = tangents_.find(varies); known != tangents_.end()) return known->second;
  return tangents_[varies] = TangentWriter(*this, varies).derive(plain_.roots);
}

}  // namespace topos::detail::circuit
