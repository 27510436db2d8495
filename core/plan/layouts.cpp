// A convolution computes with its channels last, and transposes its result for the caller. Moving
// that transposition past the work that follows lets the work ride in the convolution's store, lets
// pools and statistics read memory in its own order, and lets the transposition cancel against the
// one that starts the next convolution.

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"

namespace topos::detail {
namespace {

bool is_windowing(const Equation& equation) {
  return equation.family() == Family::pad || std::holds_alternative<Window>(equation.attributes);
}

/// The values that a reduction reads, directly or through pads, windows and casts.
PerValue<bool> reduced_values(const Program& program) {
  PerValue<bool> reduced(program.forms.size());
  for (auto equation = program.equations.rbegin(); equation != program.equations.rend();
       ++equation) {
    const bool passes_on = is_windowing(*equation) || equation->primitive == &kCast;
    if (std::holds_alternative<Reduction>(equation->attributes) ||
        (passes_on && reduced[equation->results[0]])) {
      reduced[equation->operands[0]] = true;
    }
  }
  return reduced;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Program& program)
      : program_{program.forms, program.parameters, program.constants, {}, program.outputs},
        sources_(program.forms.size()),
        computed_(program.forms.size()),
        reduced_(reduced_values(program)) {
    for (const Equation& equation : program.equations) add(equation);
  }

  Program take() && { return without_dead_equations(std::move(program_)); }

 private:
  /// What a value is the transposition of: its axis i is that value's axis `order[i]`.
  struct Source {
    ValueId value;
    Axes order;
  };

  void add(const Equation& equation) {
    const bool computes = equation.family() != Family::view || computed_[equation.operands[0]];
    for (const ValueId result : equation.results) computed_[result] = computes;

    if (equation.primitive == &kTranspose) {
      Source source{equation.operands[0], std::get<Permutation>(equation.attributes).order};
      if (const std::optional<Source>& earlier = sources_[source.value]) {
        source.value = earlier->value;
        for (int& axis : source.order) axis = earlier->order[axis];
      }
      return transposes(equation.results[0], std::move(source));
    }
    std::optional<Source> moved = in_layout(equation);
    if (!moved) return program_.equations.push_back(equation);
    transposes(equation.results[0], std::move(*moved));
  }

  void transposes(ValueId result, Source source) {
    if (std::ranges::is_sorted(source.order)) {
      return program_.equations.push_back(
          {&kReshape, ToShape{program_.forms[result].shape}, {source.value}, {result}});
    }
    program_.equations.push_back(
        {&kTranspose, Permutation{source.order}, {source.value}, {result}});
    sources_[result] = std::move(source);
  }

  /// Adds the equation's work in the layout of a transposed operand, if that keeps its bits and
  /// pays. An argument's layout is followed only by reductions, since other work can transpose it
  /// as it loads.
  std::optional<Source> in_layout(const Equation& equation) {
    if (equation.family() == Family::elementwise || equation.family() == Family::concatenate) {
      const auto leader = std::ranges::find_if(
          equation.operands, [&](ValueId value) { return sources_[value] && computed_[value]; });
      if (leader == equation.operands.end()) return std::nullopt;
      return side_by_side(equation, sources_[*leader]->order);
    }
    if (equation.operands.empty() || !sources_[equation.operands[0]]) return std::nullopt;
    const Source source = *sources_[equation.operands[0]];
    if (std::holds_alternative<Reduction>(equation.attributes)) return reduction(equation, source);
    if (is_windowing(equation) && reduced_[equation.results[0]]) return windowing(equation, source);
    return std::nullopt;
  }

  Source side_by_side(Equation equation, const Axes& order) {
    Axes inverse(order.size());
    for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
    for (ValueId& operand : equation.operands) {
      const bool is_there = sources_[operand] && sources_[operand]->order == order;
      operand = is_there ? sources_[operand]->value
                         : emit({&kTranspose, Permutation{inverse}, {operand}});
    }
    if (auto* along = std::get_if<Along>(&equation.attributes)) along->axis = order[along->axis];
    return {emit(std::move(equation)), order};
  }

  Source windowing(Equation equation, Source source) {
    equation.operands[0] = source.value;
    if (auto* window = std::get_if<Window>(&equation.attributes)) {
      window->axis = source.order[window->axis];
      source.order.push_back(static_cast<int>(source.order.size()));
    } else {
      std::vector<Padding>& padding = std::get<Borders>(equation.attributes).padding;
      const std::vector<Padding> given = padding;
      for (std::size_t axis = 0; axis < given.size(); ++axis)
        padding[source.order[axis]] = given[axis];
    }
    return {emit(std::move(equation)), std::move(source.order)};
  }

  /// The order of a sum follows its axes, so those must keep their own order.
  std::optional<Source> reduction(Equation equation, const Source& source) {
    Axes& axes = std::get<Reduction>(equation.attributes).axes;
    for (int& axis : axes) axis = source.order[axis];
    if (!std::ranges::is_sorted(axes)) return std::nullopt;
    // The moments stand before the kept axes.
    Axes order = equation.family() == Family::moments ? Axes{0} : Axes{};
    const auto leading = static_cast<int>(order.size());
    for (const int axis : source.order) {
      const auto next = std::ranges::lower_bound(axes, axis);
      if (next == axes.end() || *next != axis)
        order.push_back(leading + axis - static_cast<int>(next - axes.begin()));
    }
    equation.operands[0] = source.value;
    return Source{emit(std::move(equation)), std::move(order)};
  }

  /// Adds the equation with a new result.
  ValueId emit(Equation equation) {
    std::vector<Form> operands;
    operands.reserve(equation.operands.size());
    for (const ValueId operand : equation.operands) operands.push_back(program_.forms[operand]);
    const Primitive& primitive = *equation.primitive;
    equation.results = {
        program_.forms.add(primitive.forms(primitive, equation.attributes, operands)[0])};
    return program_.equations.emplace_back(std::move(equation)).results[0];
  }

  Program program_;
  /// These three cover the original values only.
  PerValue<std::optional<Source>> sources_;
  PerValue<bool> computed_;
  PerValue<bool> reduced_;
};

}  // namespace

Program choose_layouts(const Program& program) { return LayoutChooser(program).take(); }

}  // namespace topos::detail
