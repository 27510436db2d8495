#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/program/primitive.hpp"
#include "core/tensor/function_ref.hpp"
#include "core/tensor/state.hpp"
#include "topos/api.hpp"

namespace topos::detail {

constexpr std::size_t index_of(ValueId value) { return static_cast<std::size_t>(value); }

/// One `T` for each value of a program.
template <class T>
class PerValue {
 public:
  PerValue() = default;
  explicit PerValue(std::size_t count, const T& initial = T{}) : items_(count, initial) {}

  decltype(auto) operator[](ValueId value) { return items_[index_of(value)]; }
  decltype(auto) operator[](ValueId value) const { return items_[index_of(value)]; }
  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  bool operator==(const PerValue&) const = default;

  /// Makes room for one more value, and names it.
  ValueId add(T item) {
    items_.push_back(std::move(item));
    return static_cast<ValueId>(items_.size() - 1);
  }

 private:
  std::vector<T> items_;
};

struct Equation {
  const Primitive* primitive;
  Attributes attributes;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  /// Set by `lowered`: a number for the `remat` that it came from, whose work is done again on
  /// purpose, or 0.
  std::size_t recomputation = 0;

  Family family() const { return primitive->family; }
};

/// A function in static single assignment. Each value is a parameter, or a result of one equation
/// that stands before all its readers.
struct Program {
  PerValue<Form> forms;
  /// The first `constants` of them stand for captured tensors and C++ numbers.
  std::vector<ValueId> parameters;
  std::size_t constants = 0;
  std::vector<Equation> equations;
  std::vector<ValueId> outputs;
};

/// A program with the values of its constants.
struct ClosedProgram {
  ProgramRef program;
  std::vector<Tensor> constants;
};

/// One for each parameter, operand or result.
using Flags = std::vector<bool>;

/// The programs that an equation carries.
TOPOS_API std::span<const ProgramRef> bodies_of(const Attributes& attributes);
TOPOS_API std::span<ProgramRef> bodies_of(Attributes& attributes);

/// The map, total, probe or linear solve that an equation names, or null.
const ScopeId* scope_in(const Attributes& attributes);
ScopeId* scope_in(Attributes& attributes);

/// The first equation that passes `test`, among these and those in their bodies, or null.
const Equation* find_within(std::span<const Equation> equations,
                            FunctionRef<bool(const Equation&)> test);

/// True if the equation must run even when nothing reads its results.
TOPOS_API bool has_effect(const Equation& equation);

/// Leaves out the equations, and the parts of constructs, that no output and no effect needs.
Program without_dead_equations(Program program);

/// Also leaves out the constants that nothing then reads.
TOPOS_API ClosedProgram prune(const ClosedProgram& closed);

/// Which of its parameters an equation reads or the program returns.
TOPOS_API Flags parameters_read(const Program& program);

/// Appends the equations of `source`, applied to `arguments`, and gives its outputs.
std::vector<ValueId> append(Program& target, const Program& source,
                            const std::vector<ValueId>& arguments);

/// Replaces each call of a jitted function, at any depth, by its callee's equations.
TOPOS_API Program inline_calls(const Program& program);

/// The program as a backend takes it: pruned, and with nothing of `Family::call` at any depth.
/// Throws InputError if it needs a value that only a derivation could have given a meaning.
TOPOS_API ClosedProgram lowered(const ClosedProgram& closed);

/// Paths in the argument and result trees, for people to read.
struct LeafNames {
  std::vector<std::string> arguments;
  std::vector<std::string> results;
};

/// The program as text, with its values numbered by first appearance.
TOPOS_API std::string to_string(const Program& program, const LeafNames& names = {});

/// An equation's primitive and attributes, such as "transpose{1, 0}".
TOPOS_API std::string describe(const Primitive& primitive, const Attributes& attributes);

}  // namespace topos::detail
