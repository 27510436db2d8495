// Runs operations that are called outside any trace.

#include <list>
#include <mutex>
#include <unordered_map>

#include "core/program/execute_named.hpp"
#include "core/program/trace.hpp"
#include "core/runtime/prepared.hpp"
#include "core/runtime/reports.hpp"
#include "core/runtime/site.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/locks.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

Prepared taking_constants(const Program& program) {
  auto open = std::make_shared<Program>(program);
  open->constants = 0;
  return {ClosedProgram{open}, current_numerics()};
}

/// It takes its program's constants at run time, so it keeps nothing that is made from them.
struct CachedPlan {
  explicit CachedPlan(const ClosedProgram& closed)
      : prepared(taking_constants(*closed.program)), constants(closed.constants) {}

  Prepared prepared;
  /// Those that are the same in every call.
  std::vector<Tensor> constants;
};

/// The most recently used plans, by the text of their programs or by their names.
class PlanCache {
 public:
  std::shared_ptr<const CachedPlan> find(const std::string& key) {
    const Lock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }

  void add(std::string key, std::shared_ptr<const CachedPlan> compiled) {
    const Lock lock(mutex_);
    if (by_key_.contains(key)) return;
    recent_.emplace_front(std::move(key), std::move(compiled));
    by_key_.emplace(recent_.front().first, recent_.begin());
    if (recent_.size() > kMostPlans) {
      by_key_.erase(recent_.back().first);
      recent_.pop_back();
    }
  }

 private:
  static constexpr std::size_t kMostPlans = 1024;
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const CachedPlan>>>;

  std::mutex mutex_;
  Entries recent_;
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
};

std::shared_ptr<const CachedPlan> cached_plan(std::string_view text,
                                              FunctionRef<ClosedProgram()> program) {
  // Never destroyed, like the backends that its plans run on.
  static PlanCache& cache = *new PlanCache;

  std::string key = to_string(current_numerics()).append(text);
  std::shared_ptr<const CachedPlan> plan = cache.find(key);
  if (!plan) {
    plan = std::make_shared<const CachedPlan>(program());
    cache.add(std::move(key), plan);
  }
  return plan;
}

}  // namespace

std::vector<Tensor> execute_plan(const ClosedProgram& closed) {
  const ClosedProgram in_place = reading_in_place(closed);
  // A view's base does not show whether a result could replace the view.
  Donation donation{.is_final = in_place.program != closed.program};
  return cached_plan(to_string(*in_place.program), [&] { return ClosedProgram{in_place.program}; })
      ->prepared.run(in_place.constants, &donation);
}

std::vector<Tensor> execute_named(std::string_view name, const std::vector<Tensor>& arguments,
                                  FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> body) {
  const IeeeMode mode;
  const std::vector<Form> forms = forms_of(arguments);
  const ClosedProgram signature = trace_program(forms, [](std::vector<Tensor> x) { return x; });
  const auto plan = cached_plan(to_string(*signature.program).append(name),
                                [&] { return trace_program(forms, body); });
  std::vector<Tensor> operands = plan->constants;
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  return plan->prepared.run(std::move(operands));
}

std::vector<Tensor> execute(const ClosedProgram& closed) {
  if (auto views = as_views(closed)) return std::move(*views);
  if (!has_reports(*closed.program)) return execute_plan(closed);
  const Hoisted hoisted = hoist_reports(closed);
  return run_and_report(hoisted, {}, current_numerics(),
                        [&] { return execute_plan(hoisted.closed); });
}

}  // namespace topos::detail
