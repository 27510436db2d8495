#include "core/plan/plan.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include <fmt/format.h>

#include "core/plan/control.hpp"
#include "core/plan/view_chains.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail {

std::string value_name(ValueId value) { return fmt::format("v{}", index_of(value)); }

std::string_view name_of(FusedPattern pattern) {
  constexpr std::array<std::string_view, 6> kNames{"sparse chain",        "window product",
                                                   "reduce window",       "window fold",
                                                   "batch-norm training", "batch-norm inference"};
  return kNames.at(static_cast<std::size_t>(pattern));
}

Discovery discover(const Graph& graph) {
  constexpr std::array kMatchers{match_sparse_chains, match_window_products, match_reduce_windows,
                                 match_window_folds, match_batch_norms};
  Discovery discovery;
  for (const auto match : kMatchers) match(graph, discovery);
  return discovery;
}

Discovery elect(const Graph& graph, Discovery discovery, const Repertoire& repertoire) {
  Discovery elected{{}, std::move(discovery.notes)};
  std::vector<bool> claimed(graph.program().equations.size());
  for (Candidate& candidate : discovery.candidates) {
    if (std::ranges::any_of(candidate.equations, [&](auto i) -> bool { return claimed[i]; }))
      continue;
    if (const auto why = repertoire.refusal ? repertoire.refusal(candidate) : std::nullopt) {
      elected.notes.push_back(fmt::format("the {} that gives {} is passed over: {}",
                                          name_of(candidate.pattern), value_name(candidate.root),
                                          *why));
      continue;
    }
    for (const EquationIndex index : candidate.equations) claimed[index] = true;
    elected.candidates.push_back(std::move(candidate));
  }
  return elected;
}

Plan make_plan(ProgramRef program, const Repertoire& repertoire) {
  program = std::make_shared<const Program>(
      choose_layouts(shorten_view_chains(hoist_invariants(*program))));
  const Graph graph(*program);
  Discovery elected = elect(graph, discover(graph), repertoire);
  std::map<EquationIndex, Step> control = control_steps(graph, repertoire, elected.notes);
  Plan plan{.program = std::move(program),
            .steps = fuse(graph, std::move(elected.candidates), std::move(control)),
            .notes = std::move(elected.notes)};
  assign_locations(plan);
  plan.checked_steps = count_checked_steps(plan);
  plan.loans = find_loans(plan);
  return plan;
}

std::vector<const Expression*> expressions(const Step& step) {
  using List = std::vector<const Expression*>;
  const auto with_fills = [](List list, std::initializer_list<const Patches*> all) {
    for (const Patches* patches : all) {
      if (patches != nullptr && patches->fill) list.push_back(&*patches->fill);
    }
    return list;
  };
  return std::visit(Overloaded{
                        [](const MapStep& s) { return List{&s.value}; },
                        [](const ConcatenateStep& s) {
                          List list;
                          for (const ConcatenateStep::Piece& piece : s.pieces)
                            list.push_back(&piece.value);
                          return list;
                        },
                        [](const PadStep& s) { return List{&s.value, &s.fill}; },
                        [](const RunningSumStep& s) { return List{&s.load}; },
                        [](const SortStep& s) { return List{&s.keys}; },
                        [](const ScatterStep& s) { return List{&s.base, &s.indices, &s.updates}; },
                        [](const ReduceStep& s) { return List{&s.load, &s.epilogue}; },
                        [](const MomentsStep& s) { return List{&s.load}; },
                        [&](const ReduceWindowStep& s) {
                          return with_fills({&s.image, &s.epilogue}, {&s.patches});
                        },
                        [&](const MatmulStep& s) {
                          return with_fills({&s.left, &s.right, &s.epilogue},
                                            {s.left_patches ? &*s.left_patches : nullptr,
                                             s.right_patches ? &*s.right_patches : nullptr});
                        },
                        [](const FoldStep& s) {
                          const auto* product = std::get_if<MatmulStep>(&s.terms);
                          return product != nullptr ? List{&product->left, &product->right}
                                                    : List{&std::get<Expression>(s.terms)};
                        },
                        [](const SparseStep& s) { return List{&s.epilogue}; },
                        [](const SampledStep&) { return List{}; },
                        [](const CircuitStep&) { return List{}; },
                        [](const ControlStep&) { return List{}; },
                        [](const LaneLoopStep& s) { return List{&s.work}; },
                        [](const RequireStep& s) {
                          return s.indices ? List{&s.condition, &*s.indices} : List{&s.condition};
                        },
                        [](const ChainStep& s) {
                          List list;
                          for (const ChainLayer& layer : s.layers)
                            list.push_back(&layer.activation);
                          return list;
                        },
                    },
                    step.work);
}

std::vector<ValueId> reads(const Step& step) {
  std::vector<ValueId> all;
  if (const auto* sparse = std::get_if<SparseStep>(&step.work)) {
    all = {sparse->pattern, sparse->values, sparse->dense};
  } else if (const auto* sampled = std::get_if<SampledStep>(&step.work)) {
    all = {sampled->pattern, sampled->left, sampled->right};
  } else if (const auto* circuit = std::get_if<CircuitStep>(&step.work)) {
    all = circuit->operands;
  } else if (const auto* chain = std::get_if<ChainStep>(&step.work)) {
    all = {chain->input};
    for (const ChainLayer& layer : chain->layers)
      all.insert(all.end(), {layer.pattern, layer.values});
  } else if (const auto* control = std::get_if<ControlStep>(&step.work)) {
    all = operands_of(*control);
  } else if (const auto* lanes = std::get_if<LaneLoopStep>(&step.work); lanes && lanes->count) {
    all = {*lanes->count};
  }
  for (const Expression* expression : expressions(step)) {
    for (const Expression::Node& node : expression->nodes) {
      if (node.reads_value()) all.push_back(node.value);
    }
  }
  std::unordered_set<ValueId> seen;
  std::erase_if(all, [&](ValueId value) { return !seen.insert(value).second; });
  return all;
}

std::vector<ValueId> writes(const Step& step) {
  if (step.result) return {*step.result};
  if (const auto* control = std::get_if<ControlStep>(&step.work)) return results_of(*control);
  const auto* lanes = std::get_if<LaneLoopStep>(&step.work);
  if (lanes == nullptr) return {};
  std::vector<ValueId> all;
  all.reserve(lanes->carries.size() + lanes->outputs.size());
  for (const LaneLoopStep::Carried& carry : lanes->carries) all.push_back(carry.next.value);
  for (const LaneLoopStep::Output& output : lanes->outputs) all.push_back(output.row.value);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

}  // namespace topos::detail
