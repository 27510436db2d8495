// Runs operations that are called outside any trace.

#include <list>
#include <mutex>
#include <unordered_map>

#include "core/program/trace.hpp"
#include "core/runtime/prepared.hpp"
#include "core/runtime/reports.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

/// The most recently used plans, by the text of their programs.
class PlanCache {
 public:
  std::shared_ptr<const Prepared> find(const std::string& key) {
    const Lock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }

  void add(std::string key, std::shared_ptr<const Prepared> compiled) {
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
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const Prepared>>>;

  std::mutex mutex_;
  Entries recent_;
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
};

std::vector<Tensor> run_cached(const ClosedProgram& closed) {
  // Never destroyed, like the backends that its plans run on.
  static PlanCache& cache = *new PlanCache;

  const Numerics numerics = current_numerics();
  std::string key = to_string(numerics) + to_string(*closed.program);
  std::shared_ptr<const Prepared> compiled = cache.find(key);
  if (!compiled) {
    auto open = std::make_shared<Program>(*closed.program);
    open->constants = 0;
    compiled = std::make_shared<const Prepared>(ClosedProgram{open}, numerics);
    cache.add(std::move(key), compiled);
  }
  return compiled->run(closed.constants);
}

}  // namespace

std::vector<Tensor> execute_plan(const ClosedProgram& closed) {
  return run_cached(reading_in_place(closed));
}

std::vector<Tensor> execute(const ClosedProgram& closed) {
  if (auto views = as_views(closed)) return std::move(*views);
  if (!has_reports(*closed.program)) return execute_plan(closed);
  const Hoisted hoisted = hoist_reports(closed);
  return run_and_report(hoisted, {}, current_numerics(),
                        [&] { return execute_plan(hoisted.closed); });
}

}  // namespace topos::detail
