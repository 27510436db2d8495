#include "core/plan/view_chains.hpp"

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/graph.hpp"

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

  Strided as_strided() const {
    Strided view{.offset = access.offset};
    std::vector<std::int64_t> lengths;
    for (const auto [length, stride] : access.axes) {
      lengths.push_back(length);
      view.strides.push_back(stride);
    }
    view.shape = std::move(lengths);
    return view;
  }
};

std::optional<Shown> shown_by(const Graph& graph, const Equation& view,
                              const std::optional<Shown>& earlier) {
  const std::int64_t elements = graph.form(view.results[0]).shape.elements();
  const std::optional<Access> own =
      elements > 0 ? graph.through(view, Access::identity(elements)) : std::nullopt;
  if (!own) return std::nullopt;
  if (earlier) {
    const Strided below = earlier->as_strided();
    if (auto both = through_view(*own, below.shape, {below.strides, below.offset}))
      return Shown{earlier->source, std::move(*both), earlier->depth + 1};
  }
  return Shown{view.operands[0], *own, 1};
}

/// By position in the program, the views that are to read their sources directly.
std::vector<std::pair<EquationIndex, Shown>> shortcuts_in(const Program& program) {
  const Graph graph(program);
  PerValue<std::optional<Shown>> known(program.forms.size());
  std::vector<std::pair<EquationIndex, Shown>> shortcuts;
  for (const Equation& view : program.equations) {
    if (view.family() != Family::view) continue;
    std::optional<Shown>& shown = known[view.results[0]];
    shown = shown_by(graph, view, known[view.operands[0]]);
    if (!shown || shown->depth <= kLongestViewChain) continue;
    shown->depth = 0;
    shortcuts.emplace_back(graph.index_of(view), *shown);
  }
  return shortcuts;
}

}  // namespace

Program shorten_view_chains(Program program) {
  if (std::ranges::count(program.equations, Family::view, &Equation::family) <= kLongestViewChain)
    return program;
  const std::vector<std::pair<EquationIndex, Shown>> shortcuts = shortcuts_in(program);
  std::vector<Equation> given = std::exchange(program.equations, {});
  auto next = shortcuts.begin();
  for (EquationIndex index = 0; index < given.size(); ++index) {
    if (next == shortcuts.end() || next->first != index) {
      program.equations.push_back(std::move(given[index]));
      continue;
    }
    const Shown& shown = next++->second;
    const ValueId result = given[index].results[0];
    const Form form = program.forms[result];
    ValueId read = shown.source;
    if (!shown.access.is_identity() || program.forms[read].bytes() != form.bytes()) {
      const Strided view = shown.as_strided();
      read = program.forms.add({form.dtype, view.shape});
      program.equations.push_back({&kStrided, view, {shown.source}, {read}});
    }
    program.equations.push_back({&kReshape, ToShape{form.shape}, {read}, {result}});
  }
  return program;
}

}  // namespace topos::detail
