#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"
#include "core/plan/rewrites.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// Far more than any pattern has, since a matcher needs its views as they were recorded.
constexpr int kLongestViewChain = 32;

/// What a view shows, as far back as strides can say it.
struct Shown {
  ValueId source;
  Access access;
  /// The views since the source, or since the last one that was made to read it directly.
  int depth = 0;
};

std::optional<Shown> shown_by(const Equation& view, const PerValue<Form>& forms,
                              const std::optional<Shown>& earlier) {
  const std::int64_t elements = forms[view.results[0]].shape.elements();
  const std::optional<Access> own =
      elements > 0 ? through(view, forms, Access::identity(elements)) : std::nullopt;
  if (!own) return std::nullopt;
  if (auto both = earlier ? through_view(*own, earlier->access) : std::nullopt)
    return Shown{earlier->source, std::move(*both), earlier->depth + 1};
  return Shown{view.operands[0], *own, 1};
}

/// Appends the equations by which `result` reads its source directly.
void add_shortcut(Program& program, const Shown& shown, ValueId result) {
  const Form form = program.forms[result];
  const Access& access = shown.access;
  ValueId read = shown.source;
  if (!access.is_identity() || program.forms[read].bytes() != form.bytes()) {
    const Strided view{map_to_vector(access.axes, &Access::Axis::length),
                       map_to_vector(access.axes, &Access::Axis::stride), access.offset};
    read = program.forms.add({form.dtype, view.shape});
    program.equations.push_back({&kStrided, view, {shown.source}, {read}});
  }
  program.equations.push_back({&kReshape, ToShape{form.shape}, {read}, {result}});
}

}  // namespace

Program shorten_view_chains(Program program) {
  if (std::ranges::count(program.equations, Family::view, &Equation::family) <= kLongestViewChain)
    return program;
  PerValue<std::optional<Shown>> known(program.forms.size());
  for (Equation& equation : std::exchange(program.equations, {})) {
    if (equation.family() == Family::view) {
      std::optional<Shown>& shown = known[equation.results[0]];
      shown = shown_by(equation, program.forms, known[equation.operands[0]]);
      if (shown && shown->depth > kLongestViewChain) {
        shown->depth = 0;
        add_shortcut(program, *shown, equation.results[0]);
        continue;
      }
    }
    program.equations.push_back(std::move(equation));
  }
  return program;
}

}  // namespace topos::detail
