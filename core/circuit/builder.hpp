#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/circuit/netlist.hpp"
#include "core/tensor/float_mode.hpp"

namespace topos::detail::circuit {

/// Positions in a table or a group are computed in f32, with a place before and after it.
inline constexpr std::size_t kLongestTable = std::size_t{1} << 23;

/// A form in f32, as an operation would store it.
struct Canonical {
  float bias = 0;
  std::vector<Term> terms;
  Bounds bounds;
  /// What its terms alone say, which may be less.
  Bounds own_bounds;
  /// The largest magnitude of any product or partial sum.
  double reach = 0;

  /// Whether it is exact, and no multiple of `grid` was lost when its terms were merged.
  bool is_exact_on(float grid) const { return bounds.is_exact() && reach < kExactSteps * grid; }
  bool is_constant() const { return terms.empty(); }
  FormView view() const { return {bias, terms}; }
};

/// What stands behind a Circuit: canonical forms, bounds, and each distinct operation once.
class Builder {
 public:
  /// One call of the public interface. While it lives, arithmetic is IEEE's and errors start with
  /// its name, or with that of the call that it is part of.
  class Call {
   public:
    Call(Builder& builder, std::string_view name);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    Builder* operator->() const { return &builder_; }
    Builder& operator*() const { return builder_; }

   private:
    Builder& builder_;
    std::optional<IeeeMode> outermost_;
  };

  Builder();

  const Netlist& netlist() const { return netlist_; }
  /// As they were declared.
  const std::vector<Bounds>& sources() const { return sources_; }
  /// What this circuit's wires carry.
  std::uint32_t serial() const { return serial_; }

  /// Throws InputError for a wire that is not this circuit's.
  WireId id(Wire wire) const {
    if (wire.circuit_ != serial_) refuse(wire);
    return wire.index_;
  }
  std::vector<WireId> ids(const std::vector<Wire>& wires) const;
  Bounds bounds(Wire wire) const { return netlist_.bounds[id(wire)]; }
  Bounds bounds(const LinearForm& form) const;
  bool is_constant(Wire wire) const { return netlist_.operations[id(wire)].is_constant(); }
  bool is_member(Wire wire) const { return notes_[id(wire)].is_member; }
  /// Whether these, in any order, are the members of a declared group.
  bool is_group(const std::vector<Wire>& wires) const;

  Canonical canonical(const LinearForm& form, Rounding rounding = Rounding::free) const;
  /// Whether the form would not round even with a step of its grid more or less in its bias.
  bool has_room(const Canonical& form) const;

  Wire source(const WireRange& declared);
  Wire affine(const LinearForm& form, Rounding rounding = Rounding::free,
              Slope slope = Slope::plain);
  Wire reglu(const LinearForm& left, const LinearForm& gate, Rounding rounding = Rounding::free,
             Slope slope = Slope::plain);
  Wire boolean(const LinearForm& score, Slope slope);
  Wire read(const std::vector<Wire>& table, const LinearForm& index, ReadOptions options);
  /// For a group that is one-hot by construction.
  void declare(const std::vector<Wire>& members, OneHot kind);
  /// For a group that a user says is one-hot, and that calls therefore check.
  void promise(const std::vector<Wire>& members, OneHot kind);
  const std::vector<Group>& promises() const { return promises_; }

  /// Notes what a construct knows of its result, and interval arithmetic does not.
  Wire narrowed(Wire wire, const Bounds& known);

  /// Throws the InputError "CALL: `problem`".
  [[noreturn]] void refuse(const std::string& problem) const;
  /// The same for an `operand` whose bounds are not as `expected`.
  [[noreturn]] void refuse(std::string_view operand, const Bounds& found, std::string_view expected,
                           std::string_view remedy) const;

 private:
  struct Notes {
    bool is_narrowed = false;
    bool is_member = false;
  };

  /// A place in the open-addressed table of operations.
  struct Entry {
    std::uint32_t hash = 0;
    WireId wire = kNoWire;
  };

  [[noreturn]] void refuse(Wire stranger) const;
  Wire wire_of(WireId id) const;
  inline float single(double number) const;
  inline bool is_inlined(WireId wire) const;
  Canonical merged(const LinearForm& form, bool inlines) const;
  void set_bounds(Canonical& form) const;
  Wire shared(const Operation& operation, FormView left, FormView right, const Bounds& bounds);
  void make_room();

  std::uint32_t serial_;
  std::string_view call_;
  Netlist netlist_;
  std::vector<Notes> notes_;
  std::vector<Bounds> sources_;
  std::vector<Entry> table_;
  /// For `merged`.
  mutable std::vector<std::pair<WireId, double>> unmerged_;
  std::map<std::vector<WireId>, std::size_t> groups_;
  std::vector<Group> promises_;
};

/// For example "[0, 100] on a grid of 1".
std::string to_string(const Bounds& bounds);

constexpr Slope slope_of(StepSlope slope) {
  return slope == StepSlope::straight_through ? Slope::through : Slope::plain;
}

}  // namespace topos::detail::circuit
