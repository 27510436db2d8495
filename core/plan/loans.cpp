// Finds the arguments whose buffers each output could take over. A call that fails a check
// must leave its arguments as they were, so none is overwritten before the last check.

#include <algorithm>
#include <map>

#include "core/plan/plan.hpp"

namespace topos::detail {
namespace {

/// A map that reads each element only to write the same position may overwrite it.
bool may_overwrite(const Step& step, ValueId argument) {
  const auto* map = std::get_if<MapStep>(&step.work);
  return map != nullptr && std::ranges::all_of(map->value.nodes, [&](const Expression::Node& node) {
           return !node.reads_value() || node.value != argument ||
                  (node.kind == Expression::Node::Kind::load && node.access.is_identity() &&
                   node.dtype == map->value.dtype());
         });
}

bool makes_check(const Step& step) {
  const auto* control = std::get_if<ControlStep>(&step.work);
  if (control == nullptr) return std::holds_alternative<RequireStep>(step.work);
  return std::ranges::any_of(control->bodies,
                             [](const Body& body) { return body.plan->checked_steps > 0; });
}

}  // namespace

std::size_t count_checked_steps(const Plan& plan) {
  return plan.steps.rend() - std::find_if(plan.steps.rbegin(), plan.steps.rend(), makes_check);
}

std::vector<Loan> find_loans(const Plan& plan) {
  // Enough for a parameter, its gradient and its optimiser's state. It bounds the work of a call.
  constexpr std::size_t kMostLenders = 4;
  const auto is = [&](ValueId value, Location::Kind kind) {
    return plan.locations[value].kind == kind && !plan.form(value).is_pattern();
  };
  std::map<ValueId, std::size_t> last_reader;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    for (const ValueId value : reads(plan.steps[i])) last_reader[value] = i;
  }

  std::vector<Loan> loans;
  // The arguments that no later step reads, by their bytes. The last to be read is last.
  std::map<std::size_t, std::vector<std::size_t>> finished;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const auto finish = [&](bool overwritable) {
      for (const ValueId value : reads(step)) {
        if (is(value, Location::Kind::argument) && last_reader[value] == i &&
            may_overwrite(step, value) == overwritable) {
          finished[plan.form(value).bytes()].push_back(plan.locations[value].index);
        }
      }
    };
    finish(true);
    for (const ValueId result : step.results) {
      if (i < plan.checked_steps || !is(result, Location::Kind::output)) continue;
      const std::size_t bytes = plan.form(result).bytes();
      const std::vector<std::size_t>& lenders = finished[bytes];
      for (std::size_t k = 1; k <= std::min(lenders.size(), kMostLenders); ++k)
        loans.push_back({lenders[lenders.size() - k], plan.locations[result].index, bytes, i});
    }
    finish(false);
  }
  return loans;
}

}  // namespace topos::detail
