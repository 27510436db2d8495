#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/plan/access.hpp"
#include "core/program/program.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// The position of an equation in its program.
using EquationIndex = std::size_t;

/// Given `access` to the result of `view`, the access to its operand, if strides can say it.
std::optional<Access> through(const Equation& view, const PerValue<Form>& forms,
                              const Access& access);

/// A program without calls, with its edges in both directions.
class TOPOS_API Graph {
 public:
  explicit Graph(const Program& program);

  const Program& program() const { return program_; }
  const Form& form(ValueId value) const { return program_.forms[value]; }
  const Equation& equation(EquationIndex index) const { return program_.equations[index]; }

  EquationIndex index_of(const Equation& equation) const {
    return &equation - program_.equations.data();
  }

  /// Null for a parameter.
  const Equation* producer(ValueId value) const { return producers_[value]; }
  /// In program order, each once.
  const std::vector<EquationIndex>& readers(ValueId value) const { return readers_[value]; }
  bool is_output(ValueId value) const { return outputs_[value]; }
  /// Whether one equation reads it, and the caller does not.
  bool is_private(ValueId value) const { return readers(value).size() == 1 && !is_output(value); }
  /// A parameter's place among the parameters.
  std::size_t position(ValueId parameter) const { return positions_[parameter]; }
  bool is_constant(ValueId value) const { return positions_[value] < program_.constants; }
  bool is_empty(ValueId value) const { return form(value).shape.elements() == 0; }

  /// The value whose bytes `value` shares, behind any views that keep the order.
  ValueId storage(ValueId value) const;

  std::optional<Access> through(const Equation& view, const Access& access) const {
    return detail::through(view, program_.forms, access);
  }

  /// The stride along each axis of `value` in whatever it is a view of, if each has one. An axis of
  /// length 1 has the stride 0.
  std::optional<std::vector<std::int64_t>> source_strides(ValueId value) const;

 private:
  const Program& program_;
  PerValue<const Equation*> producers_;
  PerValue<std::vector<EquationIndex>> readers_;
  PerValue<bool> outputs_;
  PerValue<std::size_t> positions_;
};

/// True for the families that can be part of an expression.
constexpr bool is_light(Family family) {
  return family == Family::elementwise || family == Family::view || family == Family::iota ||
         family == Family::gather;
}

/// True for a view whose result has the same bytes as its operand.
inline bool keeps_order(const Equation& equation) {
  return equation.family() == Family::view && equation.primitive->strides == nullptr;
}

}  // namespace topos::detail
