#include "core/dispatch/site.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <unordered_map>

#include "core/control/reports.hpp"
#include "core/dispatch/buckets.hpp"
#include "core/dispatch/prepared.hpp"
#include "core/ops/primitives.hpp"
#include "core/program/scopes.hpp"
#include "core/program/trace.hpp"
#include "core/runtime/donation.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/hash.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail {
namespace {

/// Records the call in the open trace.
std::vector<Tensor> record_call(const ClosedProgram& callee, const std::vector<Tensor>& arguments) {
  std::vector<Tensor> operands = callee.constants;
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  const Program& program = *callee.program;
  std::vector<Tensor> results = bind_all(kCall, Callee{callee.program}, operands);
  // No equation makes a pattern, so one that is returned is an operand, and stays as well known.
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!form_of(results[i]).is_pattern()) continue;
    const auto parameter = std::ranges::find(program.parameters, program.outputs[i]);
    results[i] = operands[parameter - program.parameters.begin()];
  }
  return results;
}

/// The forms that a call is traced for. They are copied only if they are not the arguments' own.
class CallForms {
 public:
  CallForms(const std::vector<Tensor>& arguments, bool is_nested) : arguments_(arguments) {
    const auto is_pattern = [](const Tensor& argument) { return form_of(argument).is_pattern(); };
    if (!is_nested && std::ranges::any_of(arguments, is_pattern))
      bucketed_ = bucketed(forms_of(arguments));
  }

  std::vector<Form> copy() const { return bucketed_ ? *bucketed_ : forms_of(arguments_); }
  bool operator==(const std::vector<Form>& forms) const {
    return bucketed_ ? *bucketed_ == forms : std::ranges::equal(arguments_, forms, {}, form_of);
  }

 private:
  const std::vector<Tensor>& arguments_;
  std::optional<std::vector<Form>> bucketed_;
};

}  // namespace

/// A trace, what it was traced for, and its plan once one has been needed.
class SiteEntry {
 public:
  SiteEntry(const Call& call, std::vector<Form> forms, Numerics numerics, const ScopeLog& log,
            Captures captures)
      : traced(trace_call(call, forms)),
        scopes_(log.reads()),
        signature_(call.signature),
        structure_(call.arguments.structure),
        forms_(std::move(forms)),
        numerics_(numerics),
        replaces_capture_(captures == Captures::callers &&
                          could_replace_capture(*traced.closed.program)) {}

  bool serves(const Call& call, const CallForms& forms, Numerics numerics) const {
    if (signature_ != call.signature || numerics_ != numerics || forms != forms_ ||
        structure_ != call.arguments.structure) {
      return false;
    }
    const auto hold = [&](const PatternFacts& facts) {
      return facts.hold_for(call.arguments.tensors);
    };
    return std::ranges::all_of(traced.facts, hold) && still_hold(scopes_);
  }

  /// A hash of the calls that it serves.
  std::uint64_t question() const {
    std::string text = fmt::format("{} {} {}", signature_, to_string(numerics_), structure_);
    const auto add_form = [&](const Form& form) {
      text += form.placement ? fmt::format(" {} on {}", form, *form.placement)
                             : fmt::format(" {}", form);
    };
    std::ranges::for_each(forms_, add_form);
    for (const auto& [argument, entries, fixed, equals] : traced.facts) {
      text += fmt::format(" ({} {} [{}])", entries.value_or(-1),
                          fixed ? hash_of_content(*fixed) : 0, fmt::join(equals, " "));
    }
    for (const auto& [scope, form] : scopes_) {
      text += fmt::format(" @{}", static_cast<std::uint64_t>(scope));
      if (form) add_form(*form);
    }
    return hash_of(text);
  }

  /// A hash of what it computes.
  std::uint64_t answer() const {
    std::uint64_t hash = hash_of(to_string(*traced.closed.program));
    for (const Tensor& constant : traced.closed.constants)
      hash = chained(hash, hash_of_content(constant));
    return hash;
  }

  /// A plan, and the arguments that it reads in place.
  struct Planned {
    Planned(const ClosedProgram& closed, std::vector<ViewedArgument> views, Numerics numerics)
        : viewed(std::move(views)), compiled(reading_in_place(closed, viewed), numerics) {}

    std::vector<Tensor> run(std::vector<Tensor> arguments, Donation& donation) const {
      // A view's base does not show whether a result could replace the view.
      donation.is_final = donation.is_final || !viewed.empty();
      return compiled.run(with_bases(std::move(arguments), viewed), &donation);
    }

    std::vector<ViewedArgument> viewed;
    Prepared compiled;
  };

  const Planned& planned(const std::vector<Tensor>& arguments) {
    std::vector<ViewedArgument> viewed = viewed_arguments(*traced.closed.program, arguments);
    const Planned* const first = first_plan_.load(std::memory_order_acquire);
    if (first != nullptr && first->viewed == viewed) return *first;
    const Lock lock(mutex_);
    auto known = std::ranges::find(plans_, viewed, &Planned::viewed);
    if (known == plans_.end() && plans_.size() >= kMostLayouts) {
      viewed.clear();
      known = std::ranges::find(plans_, viewed, &Planned::viewed);
    }
    if (known != plans_.end()) return *known;
    if (!hoisted_ && has_reports(*traced.closed.program)) hoisted_ = hoist_reports(traced.closed);
    plans_.emplace_back(hoisted_ ? hoisted_->closed : traced.closed, std::move(viewed), numerics_);
    first_plan_.store(&plans_.front(), std::memory_order_release);
    return plans_.back();
  }

  std::vector<Tensor> run(const Planned& plan, std::vector<Tensor> arguments,
                          Donation& donation) const {
    donation.is_final = donation.is_final || replaces_capture_;
    if (!hoisted_) return plan.run(std::move(arguments), donation);
    // After a failed check, the arguments are read again for the rows that came before it.
    donation.spare.clear();
    return run_and_report(
        *hoisted_, [&] { return plan.run(arguments, donation); },
        [&](const ClosedProgram& other) { return Prepared(other, numerics_).run(arguments); });
  }

  std::shared_ptr<const LinearizedCall> linearized() {
    const Lock lock(mutex_);
    if (!linearized_) linearized_ = std::make_shared<const LinearizedCall>(traced);
    return linearized_;
  }

  const TracedCall traced;

 private:
  /// Arguments in any further layout are copied.
  static constexpr std::size_t kMostLayouts = 8;

  /// The maps and collects that the function asked for.
  ScopeReads scopes_;
  const void* signature_;
  std::string structure_;
  std::vector<Form> forms_;
  Numerics numerics_;
  bool replaces_capture_;
  std::mutex mutex_;
  std::optional<Hoisted> hoisted_;
  std::list<Planned> plans_;
  /// Most sites have no other, and a call finds it without the mutex.
  std::atomic<const Planned*> first_plan_ = nullptr;
  std::shared_ptr<const LinearizedCall> linearized_;
};

class SiteCache {
 public:
  SiteCache(const JitOptions& options, Captures captures)
      : options_(options), captures_(captures) {}

  std::shared_ptr<SiteEntry> entry(const Call& call) {
    // Inside a trace the forms and the mode are already the outer function's.
    const bool nested = Trace::current() != nullptr;
    const Numerics numerics =
        nested || !options_.numerics ? current_numerics() : *options_.numerics;
    const CallForms forms(call.arguments.tensors, nested);
    if (auto known = find(call, forms, numerics)) return known;

    // One thread at a time runs the function, which may keep state of its own.
    const std::lock_guard tracing(tracing_);
    if (auto known = find(call, forms, numerics)) return known;
    const NumericsScope scope(numerics);
    const ScopeLog log;
    auto made = std::make_shared<SiteEntry>(call, forms.copy(), numerics, log, captures_);
    // For `vjp` and `linearize` the function is this very site, which has just kept its own trace.
    if (auto known = find(call, forms, numerics)) return known;
    if (!made->traced.is_captive) keep(made);
    return made;
  }

  std::shared_ptr<SiteCache> derived(const Derivation& derivation) {
    const Lock lock(mutex_);
    for (const auto& [known, cache] : derived_) {
      if (known == derivation) return cache;
    }
    if (derived_.size() == kMostDerivations) derived_.erase(derived_.begin());
    return derived_.emplace_back(derivation, make_site_cache(options_, captures_)).second;
  }

 private:
  static constexpr std::size_t kMostTraces = 64;
  static constexpr std::size_t kMostDerivations = 32;

  std::shared_ptr<SiteEntry> find(const Call& call, const CallForms& forms, Numerics numerics) {
    const Lock lock(mutex_);
    const auto found = std::ranges::find_if(
        recent_, [&](const auto& entry) { return entry->serves(call, forms, numerics); });
    if (found == recent_.end()) return nullptr;
    std::rotate(recent_.begin(), found, found + 1);
    return recent_.front();
  }

  /// Makes room by dropping the least recent trace. Throws InputError if `made` takes the place of
  /// a dropped one, and is another program. `tracing_` is held.
  void keep(const std::shared_ptr<SiteEntry>& made) {
    const auto earlier = dropped_.empty() ? dropped_.end() : dropped_.find(made->question());
    if (earlier != dropped_.end() && earlier->second != made->answer()) {
      fail(
          "jit: a tensor or a number that the function captures has changed since it was traced "
          "for these shapes, and that trace is no longer among the {} that are kept; pass the "
          "value as an argument",
          kMostTraces);
    }
    std::shared_ptr<SiteEntry> oldest;
    {
      const Lock lock(mutex_);
      recent_.insert(recent_.begin(), made);
      if (recent_.size() <= kMostTraces) return;
      oldest = std::move(recent_.back());
      recent_.pop_back();
    }
    dropped_.try_emplace(oldest->question(), oldest->answer());
  }

  JitOptions options_;
  Captures captures_;
  Turnstile tracing_;
  /// The answer of each dropped trace, by its question.
  std::unordered_map<std::uint64_t, std::uint64_t> dropped_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<SiteEntry>> recent_;
  std::vector<std::pair<Derivation, std::shared_ptr<SiteCache>>> derived_;
};

std::shared_ptr<SiteCache> make_site_cache(const JitOptions& options, Captures captures) {
  return std::make_shared<SiteCache>(options, captures);
}

std::shared_ptr<SiteCache> derived_cache(SiteCache& cache, const Derivation& derivation) {
  return cache.derived(derivation);
}

LinearizedCall::LinearizedCall(TracedCall call)
    : traced(std::move(call)),
      linearization(traced.closed, Flags(traced.names.arguments.size(), true)) {}

std::shared_ptr<const LinearizedCall> linearize_site(SiteCache& cache, const Call& call) {
  // Inside a trace, a site takes its arguments' forms as they are.
  const Trace nested;
  return cache.entry(call)->linearized();
}

Returned call_site(SiteCache& cache, Call& call) {
  const std::shared_ptr<SiteEntry> entry = cache.entry(call);
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  if (Trace::current() != nullptr)
    return {record_call(entry->traced.closed, arguments), entry->traced.skeleton};
  const SiteEntry::Planned& plan = entry->planned(arguments);
  if (call.donated.empty()) {
    Donation nothing;
    return {entry->run(plan, std::move(call.arguments.tensors), nothing), entry->traced.skeleton};
  }
  const auto run = [&](Donation& donation) { return entry->run(plan, arguments, donation); };
  return {with_donation(call, run), entry->traced.skeleton};
}

ProgramListing list_site(SiteCache& cache, const Call& call) {
  const std::shared_ptr<SiteEntry> entry = cache.entry(call);
  return {to_string(*entry->traced.closed.program, entry->traced.names)};
}

PlanSummary plan_site(SiteCache& cache, const Call& call) {
  return cache.entry(call)->planned(call.arguments.tensors).compiled.summary();
}

}  // namespace topos::detail
