#include <algorithm>
#include <ranges>

#include "core/ops/support.hpp"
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
    const auto pending = [&](ValueId v) {
      return Handles::empty(values_[v]) ? producers_[v] : nullptr;
    };
    make_on_demand(value, pending,
                   [&](const Equation& equation) { record_again(equation, values_); });
    return values_[value];
  }

 private:
  PerValue<Tensor> values_;
  PerValue<const Equation*> producers_;
};

/// Takes the cotangents of a program to where their values lie.
class Homes {
 public:
  explicit Homes(const Program& program)
      : forms_(program.forms), takes_sharding_(program.forms.size()) {
    for (const Equation& equation : program.equations) {
      if (equation.family() == Family::elementwise || equation.primitive == &kBroadcast)
        takes_sharding_[equation.results[0]] = true;
    }
  }

  /// `total + part`, for two cotangents of `value`.
  Tangent sum(ValueId value, const Tangent& total, const Tangent& part) const {
    if (part.is_zero()) return total;
    Tensor term = settled(value, part.value());
    if (total.is_zero() || !total.value().committed() || !term.committed()) return total + term;
    const Placement placement = total.value().placement();
    if (!joined(placement, term.placement(), term.shape())) term = term.to(placement);
    return total + term;
  }

 private:
  Tensor settled(ValueId value, const Tensor& cotangent) const {
    const Form& form = forms_[value];
    const Form& found = form_of(cotangent);
    if (form.placement == found.placement) return cotangent;
    if (!form.placement) {
      if (!found.is_sharded() || takes_sharding_[value]) return cotangent;
      return cotangent.to(Placement::replicated(found.placement->devices()));
    }
    if (!found.placement) return form.is_sharded() ? cotangent.to(*form.placement) : cotangent;
    const bool may_stay = takes_sharding_[value] && Sharding::of(found).refines(Sharding::of(form));
    return may_stay ? cotangent : cotangent.to(*form.placement);
  }

  const PerValue<Form>& forms_;
  /// The transposes of these values' equations work on any window. So the cotangent of a broadcast
  /// bias is summed where it lies, and only the sum is exchanged.
  PerValue<bool> takes_sharding_;
};

}  // namespace

std::vector<Tangent> pull_back(const ClosedProgram& linear, Tangents cotangents) {
  const Program& program = *linear.program;
  Coefficients coefficients(linear);
  const auto is_wanted = [&](ValueId value) {
    return !coefficients.has(value) && program.forms[value].shape.elements() > 0;
  };
  PerValue<Tangent> totals(program.forms.size());
  const Homes homes(program);
  const auto add = [&](ValueId value, const Tangent& part) {
    totals[value] = homes.sum(value, totals[value], part);
  };
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (is_wanted(program.outputs[i])) add(program.outputs[i], cotangents[i]);
  }

  for (const Equation& equation : std::views::reverse(program.equations)) {
    const std::vector<Tangent> dy = items_of(totals, equation.results);
    if (std::ranges::all_of(dy, &Tangent::is_zero)) continue;
    const std::vector<Form> forms = items_of(program.forms, equation.operands);
    const std::vector<std::optional<Tensor>> known = map_to_vector(
        equation.operands, [&](ValueId operand) { return coefficients.find(operand); });
    const Transposing at{{*equation.primitive, equation.attributes}, forms, known};
    const ConstructRules* rules = equation.primitive->construct;
    if (rules != nullptr ? rules->transpose == nullptr : equation.primitive->transpose == nullptr)
      at.fail_nonlinear();

    const std::vector<Tangent> dx =
        rules != nullptr ? rules->transpose(at, dy) : std::vector<Tangent>();
    for (std::size_t i = 0; i < forms.size(); ++i) {
      if (!is_wanted(equation.operands[i])) continue;
      if (rules != nullptr) {
        add(equation.operands[i], dx[i]);
        continue;
      }
      // A rule gives no tensor for an operand that its result does not depend on.
      const Tensor part = equation.primitive->transpose(at, i, dy[0].value());
      if (!Handles::empty(part)) add(equation.operands[i], part);
    }
  }
  return items_of(totals, arguments_of(program));
}

}  // namespace topos::detail
