#pragma once

// One program or body, while its equations become statements.

#include <optional>

#include "core/plan/candidate.hpp"
#include "io/stablehlo/ops.hpp"

namespace topos::io::stablehlo {

/// What stands for a value of the program.
struct Binding {
  /// Empty for a pattern.
  std::optional<Value> value;
  /// Set for a constant, in a body too. Every pattern is one.
  std::optional<Tensor> constant;
};

struct Scope {
  Module& module;
  const detail::Graph& graph;
  detail::PerValue<Binding> bindings;

  const Value& operator[](detail::ValueId value) const { return *bindings[value].value; }
  /// The number in every element of `value`, if that is a view of a scalar constant.
  std::optional<double> number(detail::ValueId value) const;
};

/// The result of an equation that has one, and is no construct.
Value equation_value(const Scope& scope, const detail::Equation& equation);

// The root of a candidate as one operation, or nothing if that cannot say it. A pattern that has no
// overload is written equation by equation.

std::optional<Value> fused(const Scope& scope, const detail::Candidate& candidate,
                           const detail::WindowProduct& product);
std::optional<Value> fused(const Scope& scope, const detail::Candidate& candidate,
                           const detail::ReduceWindow& reduction);
std::optional<Value> fused(const Scope& scope, const detail::Candidate& candidate,
                           const detail::WindowFold& fold);
std::optional<Value> fused(const Scope& scope, const detail::Candidate& candidate,
                           const detail::BatchNorm& norm);

/// The value of a scalar.
double number_in(const Tensor& scalar);

}  // namespace topos::io::stablehlo
