#include "core/plan/plan.hpp"

#include <algorithm>
#include <unordered_set>

#include <fmt/format.h>

#include "core/plan/control.hpp"
#include "core/plan/rewrites.hpp"
#include "core/program/verify.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

/// The pattern must outlive the claim.
template <class Pattern>
void set_way(Claim& claim, const Pattern& pattern) {
  if constexpr (requires { &Pattern::work; }) {
    claim.work = std::bind_front(&Pattern::work, &pattern);
  } else {
    claim.is_recomputed = std::bind_front(&Pattern::is_recomputed, &pattern);
  }
}

}  // namespace

std::string value_name(ValueId value) { return fmt::format("v{}", index_of(value)); }

Discovery discover(const Graph& graph) {
  Discovery discovery;
  [&]<class... Patterns>(std::type_identity<std::variant<Patterns...>>) {
    (Patterns::match(graph, discovery), ...);
  }(std::type_identity<FusedPattern>());
  return discovery;
}

Discovery elect(const Graph& graph, Discovery discovery, const Repertoire& repertoire) {
  Discovery elected{{}, std::move(discovery.notes)};
  std::vector<bool> claimed(graph.program().equations.size());
  for (Candidate& candidate : discovery.candidates) {
    if (std::ranges::any_of(candidate.equations, [&](auto i) -> bool { return claimed[i]; }))
      continue;
    if (const auto why = repertoire.refusal ? repertoire.refusal(candidate) : std::nullopt) {
      elected.notes.push_back(fmt::format("the {} that gives {} is passed over: {}", candidate.name,
                                          value_name(candidate.root), *why));
      continue;
    }
    for (const EquationIndex index : candidate.equations) claimed[index] = true;
    elected.candidates.push_back(std::move(candidate));
  }
  return elected;
}

Plan make_plan(ProgramRef program, const Repertoire& repertoire) {
  Program rewritten = hoist_invariants(*program);
  verify_after("hoisting invariants", rewritten);
  rewritten = shorten_view_chains(std::move(rewritten));
  verify_after("shortening chains of views", rewritten);
  program = made_by("choosing layouts", choose_layouts(rewritten));
  const Graph graph(*program);
  Discovery elected = elect(graph, discover(graph), repertoire);
  std::vector<Claim> claims = control_steps(graph, repertoire, elected.notes);
  for (Candidate& candidate : elected.candidates) {
    Claim& claim = claims.emplace_back(candidate.name, std::move(candidate.equations));
    std::visit([&](const auto& pattern) { set_way(claim, pattern); }, candidate.pattern);
  }
  Plan plan{.program = std::move(program),
            .steps = fuse(graph, claims),
            .notes = std::move(elected.notes)};
  if (is_verifying()) verify(plan);
  assign_locations(plan);
  plan.checked_steps = count_checked_steps(plan);
  plan.loans = find_loans(plan);
  return plan;
}

void verify(const Plan& plan) {
  const Program& program = *plan.program;
  PerValue<bool> is_written(program.forms.size());
  for (const ValueId parameter : program.parameters) is_written[parameter] = true;
  const auto expect_written = [&](ValueId value, bool expected, std::string_view otherwise) {
    if (is_written[value] == expected || plan.form(value).shape.elements() == 0) return;
    fail<std::logic_error>("fusion made a malformed plan: {} {}", value_name(value), otherwise);
  };
  for (const Step& step : plan.steps) {
    for (const ValueId value : reads(step))
      expect_written(value, true, "is read before it is written");
    for (const ValueId value : step.results) {
      expect_written(value, false, "is written twice");
      is_written[value] = true;
    }
  }
  for (const ValueId output : program.outputs)
    expect_written(output, true, "is an output that no step writes");
}

std::vector<const Expression*> expressions(const Step& step) {
  Reads declared = std::visit([](const auto& work) { return work.reads(); }, step.work);
  std::erase(declared.expressions, nullptr);
  return std::move(declared.expressions);
}

std::vector<ValueId> reads(const Step& step) {
  std::vector<ValueId> all =
      std::visit([](const auto& work) { return work.reads().buffers; }, step.work);
  for (const Expression* expression : expressions(step)) {
    for (const Expression::Node& node : expression->nodes) {
      if (node.reads_value()) all.push_back(node.value);
    }
  }
  std::unordered_set<ValueId> seen;
  std::erase_if(all, [&](ValueId value) { return !seen.insert(value).second; });
  return all;
}

}  // namespace topos::detail
