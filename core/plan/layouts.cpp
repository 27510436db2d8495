// A convolution computes with its channels last, and transposes its result for the caller. Moving
// that transposition past the work that follows lets the work ride in the convolution's epilogue,
// lets pools and statistics read memory in its own order, and lets the transposition cancel against
// the one that starts the next convolution.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/ops/primitives.hpp"
#include "core/plan/rewrites.hpp"
#include "core/program/items.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// A transposition that has been moved to its place. A second choice would move it back.
const Primitive& settled_transpose() {
  static const Primitive kSettled = kTranspose;
  return kSettled;
}

bool is_windowing(const Equation& equation) {
  return equation.family() == Family::pad || std::holds_alternative<Window>(equation.attributes);
}

/// The values that a reduction reads, directly or through pads, windows and casts.
PerValue<bool> reduced_values(const Program& program) {
  PerValue<bool> reduced(program.forms.size());
  for (const Equation& equation : std::views::reverse(program.equations)) {
    const bool passes_on = is_windowing(equation) || equation.primitive == &kCast;
    if (std::holds_alternative<Reduction>(equation.attributes) ||
        (passes_on && reduced[equation.results[0]])) {
      reduced[equation.operands[0]] = true;
    }
  }
  return reduced;
}

/// For each value, how many folds in a row read it. Each takes one of its last axes.
PerValue<int> folds_ahead(const Program& program) {
  PerValue<int> ahead(program.forms.size());
  for (const Equation& equation : std::views::reverse(program.equations)) {
    if (equation.family() == Family::fold)
      ahead[equation.operands[0]] = ahead[equation.results[0]] + 1;
  }
  return ahead;
}

/// Axes that a reshape turns into other axes, apart from all the rest.
struct Regrouping {
  Axes from, to;
};

/// The smallest regroupings between two shapes that are not empty, after one for the axes of length
/// 1.
std::vector<Regrouping> regroupings(const Shape& from, const Shape& to) {
  std::vector<Regrouping> groups(1);
  std::int64_t taken = 1, given = 1;
  for (int i = 0, j = 0; i < from.rank() || j < to.rank();) {
    if (i < from.rank() && from[i] == 1) {
      groups[0].from.push_back(i++);
    } else if (j < to.rank() && to[j] == 1) {
      groups[0].to.push_back(j++);
    } else if (taken <= given) {
      if (taken == given) groups.emplace_back();
      groups.back().from.push_back(i);
      taken *= from[i++];
    } else {
      groups.back().to.push_back(j);
      given *= to[j++];
    }
  }
  return groups;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Program& program)
      : program_{program.forms, program.parameters, program.constants, {}, program.outputs},
        sources_(program.forms.size()),
        computed_(program.forms.size()),
        reduced_(reduced_values(program)),
        folds_ahead_(folds_ahead(program)) {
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

    if (equation.primitive == &settled_transpose()) {
      program_.equations.emplace_back(equation).primitive = &kTranspose;
      return;
    }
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
    if (!computed_[equation.operands[0]]) return std::nullopt;
    if (equation.primitive == &kReshape) return reshaping(equation, source);
    if (equation.primitive == &kBroadcast) return broadcasting(equation, source);
    if (equation.family() == Family::fold) return folding(equation, source);
    return std::nullopt;
  }

  /// The value that `source` stands for, with its axes in the order of `layout`.
  ValueId laid_out(const Source& source, Axes layout) {
    for (int& axis : layout) axis = source.order[axis];
    if (std::ranges::is_sorted(layout)) return source.value;
    return emit({&kTranspose, Permutation{std::move(layout)}, {source.value}});
  }

  ToShape shape_in(const Axes& layout, ValueId value) const {
    return {map_to_vector(layout, [&](int axis) { return program_.forms[value].shape[axis]; })};
  }

  /// Axes that merge lie where the innermost of them did. Those of length 1 go first, so that a
  /// broadcast leaves the innermost axis as it is.
  std::optional<Source> reshaping(const Equation& equation, const Source& source) {
    const ValueId result = equation.results[0];
    if (program_.forms[result].shape.elements() == 0) return std::nullopt;
    std::vector<Regrouping> groups =
        regroupings(program_.forms[equation.operands[0]].shape, program_.forms[result].shape);
    const auto place = [&](const Regrouping& group) {
      int innermost = 0;
      for (const int axis : group.from) innermost = std::max(innermost, source.order[axis]);
      return innermost;
    };
    const std::span others = std::span(groups).subspan(1);
    if (std::ranges::is_sorted(others, {}, place)) return std::nullopt;
    std::ranges::sort(others, {}, place);
    Regrouping layouts;
    for (const Regrouping& group : groups) {
      layouts.from.insert(layouts.from.end(), group.from.begin(), group.from.end());
      layouts.to.insert(layouts.to.end(), group.to.begin(), group.to.end());
    }
    return Source{emit({&kReshape, shape_in(layouts.to, result), {laid_out(source, layouts.from)}}),
                  inverse_of(layouts.to)};
  }

  Source broadcasting(const Equation& equation, const Source& source) {
    const ToShape shape = shape_in(inverse_of(source.order), equation.results[0]);
    return {emit({&kBroadcast, shape, {source.value}}), source.order};
  }

  /// The axes of taps stay last.
  std::optional<Source> folding(Equation equation, const Source& source) {
    Axes layout(source.order.size());
    std::iota(layout.begin(), layout.end(), 0);
    std::ranges::sort(layout.begin(), layout.end() - folds_ahead_[equation.operands[0]], {},
                      [&](int axis) { return source.order[axis]; });
    if (std::ranges::is_sorted(layout)) return std::nullopt;
    equation.operands[0] = laid_out(source, layout);
    layout.pop_back();
    const Axes order = inverse_of(layout);
    int& axis = std::get<Folding>(equation.attributes).axis;
    axis = order[axis];
    return Source{emit(std::move(equation)), order};
  }

  Source side_by_side(Equation equation, const Axes& order) {
    const Axes inverse = inverse_of(order);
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
    const std::vector<Form> operands = items_of(program_.forms, equation.operands);
    const Primitive& primitive = *equation.primitive;
    equation.results = {
        program_.forms.add(primitive.forms({primitive, equation.attributes, operands})[0])};
    return program_.equations.emplace_back(std::move(equation)).results[0];
  }

  Program program_;
  /// These cover the original values only.
  PerValue<std::optional<Source>> sources_;
  PerValue<bool> computed_;
  PerValue<bool> reduced_;
  PerValue<int> folds_ahead_;
};

}  // namespace

Program choose_layouts(const Program& program) { return LayoutChooser(program).take(); }

Program settle_layouts(const Program& program) {
  Program settled = choose_layouts(program);
  for (Equation& equation : settled.equations) {
    if (equation.primitive == &kTranspose) equation.primitive = &settled_transpose();
  }
  return settled;
}

}  // namespace topos::detail
