#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/program/primitive.hpp"
#include "core/tensor/state.hpp"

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

using ProgramRef = std::shared_ptr<const Program>;

/// A program with the values of its constants.
struct ClosedProgram {
  ProgramRef program;
  std::vector<Tensor> constants;
};

/// True if the equation must run even when nothing reads its results.
bool has_effect(const Equation& equation);

/// Leaves out the equations that no output and no effect needs.
Program without_dead_equations(Program program);

/// Also leaves out the constants that nothing then reads.
ClosedProgram prune(const ClosedProgram& closed);

/// Replaces each call, at any depth, by its callee's equations.
Program inline_calls(const Program& program);

/// Paths in the argument and result trees, for people to read.
struct LeafNames {
  std::vector<std::string> arguments;
  std::vector<std::string> results;
};

/// The program as text, with its values numbered by first appearance.
std::string to_string(const Program& program, const LeafNames& names = {});

/// An equation's primitive and attributes, such as "transpose{1, 0}".
std::string describe(const Primitive& primitive, const Attributes& attributes);

}  // namespace topos::detail
