// What the second stage reads of the first is kept in memory between them, and cannot vanish in a
// fused step. So it reads the sources of views, pads and cheap elementwise work, and repeats those.

#include <algorithm>
#include <map>

#include "core/ops/primitives.hpp"
#include "core/transforms/buffered.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

/// Chooses the known values that the second stage computes again.
class Recomputation {
 public:
  Recomputation(const Program& program, const PerValue<bool>& unknown, Residuals residuals)
      : program_(program),
        residuals_(residuals),
        buffered_(buffered_values(program)),
        recipes_(program.forms.size()) {
    for (const Equation& equation : program.equations) {
      if (!equation.results.empty() && !unknown[equation.results[0]]) choose(equation);
    }
  }

  /// The equation to repeat for `value`, or null if it is to be kept.
  const Equation* repeated(ValueId value) const { return recipes_[value].equation; }

 private:
  /// Enough for a normalisation, an activation and a mask. It bounds the size of each copy.
  static constexpr int kMostOperations = 12;

  struct Recipe {
    const Equation* equation = nullptr;
    int operations = 0;
    /// The two largest of the computed values that are kept for it.
    std::vector<ValueId> sources;
  };

  void choose(const Equation& equation) {
    if (equation.primitive->construct != nullptr) {
      for (const ValueId result : equation.results) recipes_[result] = {.sources = {result}};
      return;
    }
    const ValueId result = equation.results[0];
    const auto elements = [&](ValueId value) { return program_.forms[value].shape.elements(); };
    Recipe recipe{&equation, only_rearranges(equation, program_.forms) ? 0 : 1};
    for (const ValueId operand : equation.operands) {
      recipe.operations =
          std::min(recipe.operations + recipes_[operand].operations, kMostOperations + 1);
      for (const ValueId source : recipes_[operand].sources) {
        if (std::ranges::count(recipe.sources, source) == 0) recipe.sources.push_back(source);
      }
      std::ranges::sort(recipe.sources, std::greater(), elements);
      if (recipe.sources.size() > 2) recipe.sources.resize(2);
    }
    const auto is_large = [&](ValueId source) { return elements(source) >= elements(result); };
    const bool is_short = !buffered_[result] && recipe.operations <= kMostOperations;
    const bool is_cheap = equation.family() == Family::elementwise &&
                          !equation.primitive->is_costly &&
                          (is_short || residuals_ == Residuals::fewest) &&
                          std::ranges::count_if(recipe.sources, is_large) <= 1;
    recipes_[result] = is_cheap || only_rearranges(equation, program_.forms)
                           ? std::move(recipe)
                           : Recipe{.sources = {result}};
  }

  const Program& program_;
  Residuals residuals_;
  PerValue<bool> buffered_;
  PerValue<Recipe> recipes_;
};

/// Builds the second stage.
class LateStage {
 public:
  LateStage(const Program& program, const PerValue<bool>& unknown, Residuals residuals)
      : unknown_(unknown),
        shares_copies_(residuals == Residuals::fewest),
        recomputation_(program, unknown, residuals),
        late_{.forms = program.forms},
        is_residual_(program.forms.size()) {}

  void add(Equation equation) {
    if (!shares_copies_) copies_.clear();
    for (ValueId& operand : equation.operands) {
      if (!unknown_[operand]) operand = supply(operand);
    }
    late_.equations.push_back(std::move(equation));
  }

  void add_output(ValueId value) {
    if (!shares_copies_) copies_.clear();
    late_.outputs.push_back(unknown_[value] ? value : supply(value));
  }

  bool is_residual(ValueId value) const { return is_residual_[value]; }
  Program take() && { return std::move(late_); }

 private:
  /// The copy that has been made of a value or, if it is not repeated, the value as a residual.
  ValueId late_value_of(ValueId known) {
    if (recomputation_.repeated(known) != nullptr) return copies_.at(known);
    is_residual_[known] = true;
    return known;
  }

  ValueId supply(ValueId known) {
    const auto pending = [&](ValueId value) {
      return copies_.contains(value) ? nullptr : recomputation_.repeated(value);
    };
    make_on_demand(known, pending, [&](const Equation& original) {
      const ValueId value = original.results[0];
      Equation& copy = late_.equations.emplace_back(original);
      for (ValueId& operand : copy.operands) operand = late_value_of(operand);
      copy.results = {copies_[value] = late_.forms.add(late_.forms[value])};
    });
    return late_value_of(known);
  }

  const PerValue<bool>& unknown_;
  bool shares_copies_;
  Recomputation recomputation_;
  Program late_;
  PerValue<bool> is_residual_;
  /// Unless they are shared, only those made for the equation that is being added.
  std::map<ValueId, ValueId> copies_;
};

/// Each equation of the program goes to one stage as a whole.
Stages in_two_stages(const ClosedProgram& closed, const Flags& unknown, const Flags& late_outputs,
                     Residuals kept) {
  const Program& program = *closed.program;
  PerValue<bool> is_unknown(program.forms.size());
  set_items(is_unknown, arguments_of(program).first(unknown.size()), unknown);
  const auto is_late = [&](const Equation& equation) {
    return std::ranges::any_of(equation.operands, [&](ValueId v) -> bool { return is_unknown[v]; });
  };
  for (const Equation& equation : program.equations) {
    for (const ValueId result : equation.results) is_unknown[result] = is_late(equation);
  }

  Program early{.forms = program.forms, .constants = program.constants};
  LateStage builder(program, is_unknown, kept);
  for (const Equation& equation : program.equations) {
    is_late(equation) ? builder.add(equation) : early.equations.push_back(equation);
  }

  Stages stages;
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    const ValueId output = program.outputs[i];
    stages.unknown_outputs.push_back(is_unknown[output] ||
                                     (i < late_outputs.size() && late_outputs[i]));
    stages.unknown_outputs.back() ? builder.add_output(output) : early.outputs.push_back(output);
  }

  std::vector<ValueId> residuals;
  for (const ValueId parameter : program.parameters) {
    if (is_unknown[parameter]) continue;
    if (builder.is_residual(parameter)) {
      stages.forwarded.push_back(early.parameters.size());
      residuals.push_back(parameter);
    }
    early.parameters.push_back(parameter);
  }
  for (const Equation& equation : early.equations) {
    for (const ValueId result : equation.results) {
      if (!builder.is_residual(result)) continue;
      early.outputs.push_back(result);
      residuals.push_back(result);
    }
  }

  Program late = std::move(builder).take();
  late.constants = residuals.size();
  late.parameters = std::move(residuals);
  for (const ValueId parameter : program.parameters) {
    if (is_unknown[parameter]) late.parameters.push_back(parameter);
  }
  stages.known = {made_by("partially_evaluate", std::move(early)), closed.constants};
  stages.unknown = made_by("partially_evaluate", std::move(late));
  return stages;
}

bool can_be_split(const Equation& equation) {
  const ConstructRules* rules = equation.primitive->construct;
  return rules != nullptr && rules->split != nullptr;
}

}  // namespace

Marked separate(const ClosedProgram& closed, std::span<const Tensor> arguments,
                const Flags& unknown) {
  const Program& program = *closed.program;
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  PerValue<bool> is_unknown(program.forms.size());
  set_items(is_unknown, arguments_of(program), unknown);
  for (const Equation& equation : program.equations) {
    const Flags flags = items_of(is_unknown, equation.operands);
    if (any_set(flags) && can_be_split(equation)) {
      const std::vector<Tensor> x = items_of(values, equation.operands);
      const Marked y = equation.primitive->construct->split(
          {{*equation.primitive, equation.attributes}, x}, flags);
      set_items(values, equation.results, y.values);
      set_items(is_unknown, equation.results, y.flags);
    } else {
      record_again(equation, values);
      for (const ValueId result : equation.results) is_unknown[result] = any_set(flags);
    }
  }
  return {items_of(values, program.outputs), items_of(is_unknown, program.outputs)};
}

Stages partially_evaluate(const ClosedProgram& closed, const Flags& unknown, const Flags& late,
                          Residuals residuals) {
  const Program& program = *closed.program;
  if (std::ranges::none_of(program.equations, can_be_split))
    return in_two_stages(closed, unknown, late, residuals);
  const ClosedProgram separated = trace_program(
      argument_forms(program),
      [&](const std::vector<Tensor>& x) { return separate(closed, x, unknown).values; });
  return in_two_stages(separated, unknown, late, residuals);
}

std::size_t Stages::known_outputs() const { return std::ranges::count(unknown_outputs, false); }

ClosedProgram Stages::rest(std::span<const Tensor> arguments,
                           std::span<const Tensor> computed) const {
  const std::vector<Tensor>& constants = known.constants;
  ClosedProgram closed{unknown};
  for (const std::size_t i : forwarded)
    closed.constants.push_back(i < constants.size() ? constants[i]
                                                    : arguments[i - constants.size()]);
  closed.constants.insert(closed.constants.end(), computed.begin(), computed.end());
  return closed;
}

}  // namespace topos::detail
