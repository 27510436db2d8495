// What the second stage reads of the first is kept in memory between them, and cannot vanish in a
// fused step. So it reads the sources of views, pads and cheap elementwise work, and repeats those.

#include <algorithm>
#include <map>
#include <ranges>

#include "core/ops/primitives.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

/// Chooses the known values that the second stage computes again.
class Recomputation {
 public:
  Recomputation(const Program& program, const PerValue<bool>& unknown)
      : program_(program), buffered_(program.forms.size()), recipes_(program.forms.size()) {
    for (const ValueId output : program.outputs) buffered_[output] = true;
    for (const Equation& equation : std::views::reverse(program.equations)) note_buffers(equation);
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
    /// The computed values that are kept for it.
    std::vector<ValueId> sources;
  };

  /// True if the result has nothing that its operand does not have in as few bytes.
  bool only_spreads(const Equation& equation) const {
    if (equation.primitive == &kCast) {
      return size_of(program_.forms[equation.results[0]].dtype) >=
             size_of(program_.forms[equation.operands[0]].dtype);
    }
    return equation.family() == Family::view || equation.family() == Family::pad ||
           equation.family() == Family::iota;
  }

  /// A factor of a product and a value that is broadcast are read many times, so they have a buffer
  /// in any case. Keeping their sources would only add another.
  void note_buffers(const Equation& equation) {
    const bool repeats =
        equation.family() == Family::matmul || equation.family() == Family::sparse_matmul ||
        equation.family() == Family::sampled_matmul || equation.primitive == &kBroadcast;
    if (!repeats && !(only_spreads(equation) && buffered_[equation.results[0]])) return;
    for (const ValueId operand : equation.operands) buffered_[operand] = true;
  }

  void choose(const Equation& equation) {
    const ValueId result = equation.results[0];
    Recipe recipe{&equation, only_spreads(equation) ? 0 : 1};
    for (const ValueId operand : equation.operands) {
      recipe.operations += recipes_[operand].operations;
      for (const ValueId source : recipes_[operand].sources) {
        if (std::ranges::count(recipe.sources, source) == 0) recipe.sources.push_back(source);
      }
    }
    const auto is_large = [&](ValueId source) {
      return program_.forms[source].shape.elements() >= program_.forms[result].shape.elements();
    };
    const bool is_cheap = equation.family() == Family::elementwise &&
                          !equation.primitive->is_costly && !buffered_[result] &&
                          recipe.operations <= kMostOperations &&
                          std::ranges::count_if(recipe.sources, is_large) <= 1;
    recipes_[result] =
        is_cheap || only_spreads(equation) ? std::move(recipe) : Recipe{.sources = {result}};
  }

  const Program& program_;
  PerValue<bool> buffered_;
  PerValue<Recipe> recipes_;
};

/// Builds the second stage.
class LateStage {
 public:
  LateStage(const Program& program, const PerValue<bool>& unknown)
      : unknown_(unknown),
        recomputation_(program, unknown),
        late_{.forms = program.forms},
        is_residual_(program.forms.size()) {}

  void add(Equation equation) {
    copies_.clear();
    for (ValueId& operand : equation.operands) {
      if (!unknown_[operand]) operand = supply(operand);
    }
    late_.equations.push_back(std::move(equation));
  }

  bool is_residual(ValueId value) const { return is_residual_[value]; }
  Program take() && { return std::move(late_); }

 private:
  ValueId supply(ValueId known) {
    const Equation* original = recomputation_.repeated(known);
    if (original == nullptr) {
      is_residual_[known] = true;
      return known;
    }
    if (const auto made = copies_.find(known); made != copies_.end()) return made->second;
    Equation copy = *original;
    for (ValueId& operand : copy.operands) operand = supply(operand);
    copy.results = {late_.forms.add(late_.forms[known])};
    late_.equations.push_back(copy);
    return copies_[known] = copy.results[0];
  }

  const PerValue<bool>& unknown_;
  Recomputation recomputation_;
  Program late_;
  PerValue<bool> is_residual_;
  /// Those made for the equation that is being added.
  std::map<ValueId, ValueId> copies_;
};

}  // namespace

Stages partially_evaluate(const ClosedProgram& closed, const Flags& unknown) {
  const Program& program = *closed.program;
  PerValue<bool> is_unknown(program.forms.size());
  for (std::size_t i = 0; i < unknown.size(); ++i)
    is_unknown[arguments_of(program)[i]] = unknown[i];
  const auto is_late = [&](const Equation& equation) {
    return std::ranges::any_of(equation.operands, [&](ValueId v) -> bool { return is_unknown[v]; });
  };
  for (const Equation& equation : program.equations) {
    for (const ValueId result : equation.results) is_unknown[result] = is_late(equation);
  }

  Program early{.forms = program.forms, .constants = program.constants};
  LateStage builder(program, is_unknown);
  for (const Equation& equation : program.equations) {
    is_late(equation) ? builder.add(equation) : early.equations.push_back(equation);
  }

  Stages stages;
  std::vector<ValueId> residuals;
  for (const ValueId parameter : program.parameters) {
    if (is_unknown[parameter]) continue;
    if (builder.is_residual(parameter)) {
      stages.forwarded.push_back(early.parameters.size());
      residuals.push_back(parameter);
    }
    early.parameters.push_back(parameter);
  }
  for (const ValueId output : program.outputs) {
    if (!is_unknown[output]) early.outputs.push_back(output);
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
  for (const ValueId output : program.outputs) {
    if (is_unknown[output]) late.outputs.push_back(output);
  }
  stages.known = {std::make_shared<const Program>(std::move(early)), closed.constants};
  stages.unknown = std::make_shared<const Program>(std::move(late));
  stages.unknown_outputs = items_of(is_unknown, program.outputs);
  return stages;
}

}  // namespace topos::detail
