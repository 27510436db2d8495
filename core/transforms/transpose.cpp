#include <algorithm>
#include <ranges>

#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

/// The values that depend on constants alone. Each is recorded when first read, so that it lives
/// no longer than the part of the backward pass that needs it.
class Coefficients {
 public:
  explicit Coefficients(const ClosedProgram& closed)
      : values_(closed.program->forms.size()), producers_(closed.program->forms.size()) {
    const Program& program = *closed.program;
    for (std::size_t i = 0; i < program.constants; ++i)
      values_[program.parameters[i]] = closed.constants[i];
    for (const Equation& equation : program.equations) {
      if (!std::ranges::all_of(equation.operands, [&](ValueId v) { return has(v); })) continue;
      for (const ValueId result : equation.results) producers_[result] = &equation;
    }
  }

  bool has(ValueId value) const {
    return producers_[value] != nullptr || !Handles::empty(values_[value]);
  }

  std::optional<Tensor> find(ValueId value) {
    if (!has(value)) return std::nullopt;
    if (Handles::empty(values_[value])) {
      for (const ValueId operand : producers_[value]->operands) find(operand);
      record_again(*producers_[value], values_);
    }
    return values_[value];
  }

 private:
  PerValue<Tensor> values_;
  PerValue<const Equation*> producers_;
};

}  // namespace

std::vector<Tangent> pull_back(const ClosedProgram& linear, Tangents cotangents) {
  const Program& program = *linear.program;
  Coefficients coefficients(linear);
  const auto is_wanted = [&](ValueId value) {
    return !coefficients.has(value) && program.forms[value].shape.elements() > 0;
  };
  PerValue<Tangent> totals(program.forms.size());
  const auto add = [&](ValueId value, const Tangent& part) {
    totals[value] = totals[value] + part;
  };
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (is_wanted(program.outputs[i])) add(program.outputs[i], cotangents[i]);
  }

  for (const Equation& equation : std::views::reverse(program.equations)) {
    if (equation.results.empty() || totals[equation.results[0]].is_zero()) continue;
    const std::vector<Form> forms = items_of(program.forms, equation.operands);
    std::vector<std::optional<Tensor>> known;
    known.reserve(forms.size());
    for (const ValueId operand : equation.operands) known.push_back(coefficients.find(operand));
    const Transposing at{{*equation.primitive, equation.attributes}, forms, known};
    if (equation.primitive->transpose == nullptr) at.fail_nonlinear();

    const Tensor& dy = totals[equation.results[0]].value();
    for (std::size_t i = 0; i < forms.size(); ++i) {
      if (is_wanted(equation.operands[i]))
        add(equation.operands[i], equation.primitive->transpose(at, i, dy));
    }
  }
  return items_of(totals, arguments_of(program));
}

}  // namespace topos::detail
