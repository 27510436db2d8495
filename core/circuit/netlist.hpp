#pragma once

// A circuit's operations, in the order in which they were written.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/circuit/bounds.hpp"
#include "kernels/circuit_format.hpp"
#include "topos/api.hpp"
#include "topos/circuit.hpp"

namespace topos::detail::circuit {

/// An operation's place in its netlist, which also names its value.
using WireId = std::uint32_t;
inline constexpr WireId kNoWire = ~WireId{0};

using kernels::kBooleanShift;

struct Term {
  WireId wire;
  float weight;
};

/// A bias and terms that lie elsewhere.
struct FormView {
  float bias = 0;
  std::span<const Term> terms;
};

/// Whether a form only copies the wire of its one term.
template <class AnyForm>
bool is_a_wire(const AnyForm& form) {
  return form.bias == 0 && form.terms.size() == 1 && form.terms[0].weight == 1;
}

/// An operation has two forms, `left` and `right`. A table is the wires of `right`.
enum class Kind : std::uint8_t {
  source,
  affine,
  boolean,
  /// `left` is the index.
  read,
  /// Made by the compiler. `left` is a bias, and the table is in the order of a group's members.
  gather,
  /// From here on, `right` is a gate.
  reglu,
  // Only derivatives have these: left * right, and `left` where `right` is so, else +0.
  product,
  if_positive,
  if_not_negative,
};

constexpr bool has_gate(Kind kind) { return kind >= Kind::reglu; }

/// How an operation differentiates.
enum class Slope : std::uint8_t {
  /// As its formula does. Booleans and indices pass nothing, and nor does a relu at 0.
  plain,
  none,
  /// Booleans and indices pass it straight through, and so does a relu at 0.
  through,
};

struct TOPOS_API Operation {
  Kind kind;
  Slope slope = Slope::plain;
  Rounding rounding = Rounding::free;
  TableEdge below = TableEdge::clamp, above = TableEdge::clamp;
  /// A source's column, or a gather's group.
  std::uint32_t subject = 0;

  // Set by `Netlist::add`.
  float left_bias = 0, right_bias = 0;
  std::uint32_t first_term = 0, left_terms = 0, right_terms = 0;

  bool is_constant() const { return kind == Kind::affine && left_terms == 0; }
  /// All that tells it from another operation with the same terms.
  std::array<std::uint32_t, 5> key() const;
};

struct Group {
  std::vector<WireId> members;
  OneHot kind;
};

struct TOPOS_API Netlist {
  std::vector<Operation> operations;
  /// One for each operation.
  std::vector<Bounds> bounds;
  std::vector<Term> terms;
  std::vector<Group> groups;

  WireId size() const { return static_cast<WireId>(operations.size()); }

  /// The forms must not lie in `terms`.
  WireId add(Operation operation, FormView left = {}, FormView right = {}, Bounds range = {});
  void remove_last();

  FormView left(const Operation& op) const {
    return {op.left_bias, {terms.data() + op.first_term, op.left_terms}};
  }
  FormView right(const Operation& op) const {
    return {op.right_bias, {terms.data() + op.first_term + op.left_terms, op.right_terms}};
  }
  /// The terms of both forms.
  std::span<const Term> operands(const Operation& op) const {
    return {terms.data() + op.first_term, op.left_terms + op.right_terms};
  }

  /// Calls `visit` with each wire that `op` reads, a gather's members included.
  template <class Visit>
  void for_each_input(const Operation& op, Visit visit) const {
    for (const Term& term : operands(op)) visit(term.wire);
    if (op.kind != Kind::gather) return;
    for (const WireId member : groups[op.subject].members) visit(member);
  }
};

/// The part of a netlist that some roots need.
struct Pruned {
  Netlist netlist;
  std::vector<WireId> roots;
  /// Where each operation stood before, ascending.
  std::vector<WireId> origins;
};

/// A group stays if all its members do.
TOPOS_API Pruned prune(const Netlist& netlist, std::span<const WireId> roots);

/// The value of an operation that has a gate.
inline float gated(Kind kind, float left, float gate) {
  if (kind == Kind::reglu) return left * (gate <= 0 ? 0 : gate);
  if (kind == Kind::product) return left * gate;
  return (kind == Kind::if_positive ? gate > 0 : gate >= 0) ? left : 0;
}

/// The plain evaluator: every wire's value for one record. The netlist has no gather.
std::vector<float> evaluate(const Netlist& netlist, std::span<const float> sources);

}  // namespace topos::detail::circuit
