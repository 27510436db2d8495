#include "core/runtime/merging/kept_equations.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// The members' bodies are merged again at each join.
constexpr int kMostMembers = 4;
/// Of each operand.
constexpr int kRecentReaders = 4;
constexpr std::size_t kMostEquationsMoved = 16;

}  // namespace

const Equation& KeptEquations::add(Equation equation, std::size_t index) {
  enter(equation, kept_.size());
  kept_.push_back({std::move(equation), index, kept_.size()});
  return kept_.back().equation;
}

std::optional<std::vector<ValueId>> KeptEquations::join_earlier(Equation later, std::size_t oldest,
                                                                Budget& budget) {
  later.operands = map_to_vector(later.operands, number_);
  std::set<std::size_t> candidates;
  for (const Reading& reading : readings_of(later)) {
    auto recent = readers_[reading] | std::views::reverse | std::views::take(kRecentReaders);
    std::ranges::copy(recent, std::inserter(candidates, candidates.end()));
  }
  for (const std::size_t position : candidates) {
    Kept& first = kept_[position];
    if (first.index < oldest || first.members == kMostMembers || budget <= 0) continue;
    const std::optional<std::vector<std::size_t>> needed = needed_by(position, later.operands);
    std::optional<Joint> joint =
        needed ? join(first.equation, later, forms_, number_, budget) : std::nullopt;
    if (!joint) continue;
    first.equation = std::move(joint->equation);
    ++first.members;
    enter(first.equation, position);
    for (const std::size_t sooner : *needed) kept_[sooner].turn = position;
    return std::move(joint->later_results);
  }
  return std::nullopt;
}

std::vector<Equation> KeptEquations::in_order() && {
  std::ranges::stable_sort(kept_, {},
                           [](const Kept& kept) { return std::pair(kept.turn, kept.members > 1); });
  std::vector<Equation> equations;
  equations.reserve(kept_.size());
  for (Kept& kept : kept_) equations.push_back(std::move(kept.equation));
  return equations;
}

void KeptEquations::enter(const Equation& equation, std::size_t position) {
  for (const ValueId result : equation.results) definers_[result] = position;
  for (const Reading& reading : readings_of(equation)) {
    std::vector<std::size_t>& readers = readers_[reading];
    if (readers.empty() || readers.back() != position) readers.push_back(position);
  }
}

auto KeptEquations::readings_of(const Equation& equation) const -> std::vector<Reading> {
  if (bodies_of(equation.attributes).empty()) return {};
  Reading reading{equation.recomputation, bodies_of(equation.attributes).size()};
  if (const auto* scan = std::get_if<Scan>(&equation.attributes)) reading.trip = scan->trip;
  const Operands operands(equation);
  if (operands.control) reading.control = number_(*operands.control);
  return map_to_vector(operands.given, [&](ValueId operand) {
    reading.operand = number_(operand);
    return reading;
  });
}

std::optional<std::vector<std::size_t>> KeptEquations::needed_by(
    std::size_t position, std::vector<ValueId> values) const {
  std::set<std::size_t> needed;
  while (!values.empty()) {
    const std::optional<std::size_t> definer = definers_[values.back()];
    values.pop_back();
    if (definer == position) return std::nullopt;
    if (!definer || kept_[*definer].turn <= position || !needed.insert(*definer).second) continue;
    // A loop may rely on a check before it to come to an end.
    const Equation& equation = kept_[*definer].equation;
    if (!bodies_of(equation.attributes).empty() || needed.size() > kMostEquationsMoved)
      return std::nullopt;
    values.insert(values.end(), equation.operands.begin(), equation.operands.end());
  }
  return std::vector(needed.begin(), needed.end());
}

}  // namespace topos::detail
