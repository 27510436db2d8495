// A convolution computes with its channels last, and transposes its result for the caller. Moving
// that transposition past the work that follows lets the work ride in the convolution's store, and
// lets the transposition cancel against the one that starts the next convolution.

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"

namespace topos::detail {
namespace {

class LayoutChooser {
 public:
  explicit LayoutChooser(const Program& program)
      : program_{program.forms, program.parameters, program.constants, {}, program.outputs},
        sources_(program.forms.size()),
        computed_(program.forms.size()) {
    for (const Equation& equation : program.equations) add(equation);
  }

  Program take() && { return std::move(program_); }

 private:
  /// What a value is the transposition of.
  struct Source {
    ValueId value;
    Axes order;
  };

  void add(Equation equation) {
    const auto is_computed = [&](ValueId value) -> bool { return computed_[value]; };
    const bool computes = equation.family() != Family::view || is_computed(equation.operands[0]);
    for (const ValueId result : equation.results) computed_[result] = computes;

    const auto leader =
        std::ranges::find_if(equation.operands, [&](ValueId v) { return sources_[v].has_value(); });
    if (leader != equation.operands.end() &&
        (equation.family() == Family::elementwise || equation.family() == Family::concatenate)) {
      equation = in_layout(equation, sources_[*leader]->order);
    } else if (equation.primitive != &kTranspose || !computes) {
      return program_.equations.push_back(std::move(equation));
    }
    sources_[equation.results[0]] = {equation.operands[0],
                                     std::get<Permutation>(equation.attributes).order};
    program_.equations.push_back(std::move(equation));
  }

  /// Adds the equation's work in the layout that `order` transposes, and gives that transposition.
  Equation in_layout(Equation equation, const Axes& order) {
    Axes inverse(order.size());
    for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
    const auto like = [&](ValueId value) {
      return program_.forms.add(
          kTranspose.forms(kTranspose, Permutation{inverse}, {&program_.forms[value], 1})[0]);
    };

    for (ValueId& operand : equation.operands) {
      if (sources_[operand] && sources_[operand]->order == order) {
        operand = sources_[operand]->value;
      } else {
        program_.equations.push_back(
            {&kTranspose, Permutation{inverse}, {operand}, {like(operand)}});
        operand = program_.equations.back().results[0];
      }
    }
    if (auto* along = std::get_if<Along>(&equation.attributes)) along->axis = order[along->axis];
    const ValueId result = std::exchange(equation.results[0], like(equation.results[0]));
    program_.equations.push_back(equation);
    return {&kTranspose, Permutation{order}, equation.results, {result}};
  }

  Program program_;
  /// These two cover the original values only.
  PerValue<std::optional<Source>> sources_;
  PerValue<bool> computed_;
};

}  // namespace

Program choose_layouts(const Program& program) { return LayoutChooser(program).take(); }

}  // namespace topos::detail
