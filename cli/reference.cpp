#include "cli/reference.hpp"

#include <algorithm>

#include "cli/progress.hpp"
#include "core/check/witnesses.hpp"
#include "io/conformance/witness_model.hpp"
#include "topos/counterexamples.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

constexpr const char* kAnyModelsResults =
    "the saved results hold no finite number but zero, and do not record their model; save them "
    "as .safetensors";

std::vector<Tensor> reference_results(const io::Model& model, const io::NamedTensors& inputs) {
  const Progress progress("running on reference");
  const NumericsScope exact(Numerics::exact);
  return in_order(model, model.to(DeviceId(DeviceKind::reference))(inputs));
}

}  // namespace

bool has_only_the_reference(std::span<const Job> jobs) {
  return std::ranges::all_of(jobs, [](const Job& job) {
    return std::ranges::all_of(
        job.devices(), [](DeviceId device) { return device.kind() == DeviceKind::reference; });
  });
}

Judge::Judge(const Workload& workload, std::span<const Job> jobs,
             const std::optional<io::Source>& saved)
    : workload_(workload) {
  const auto& [model, inputs, subject] = workload;
  const bool judges = this_rank() == 0;
  if (judges) {
    const auto [results, records_origin] =
        saved ? load_expected(*saved, workload) : Expected{reference_results(model, inputs), true};
    expected_ = results;
    is_known_to_run_ = records_origin;
    const bool is_silent = !detail::any_says_something(expected_);
    if (is_silent && !records_origin) {
      inconclusive_ = kAnyModelsResults;
    } else if ((is_silent || !saved) && has_only_the_reference(jobs)) {
      inconclusive_ = detail::kOnlyTheReference;
    }
  }
  if (sum_over_ranks(judges && !inconclusive_ && detail::needs_witnesses(expected_) ? 1 : 0) == 0)
    return;

  {
    const Progress progress("seeking values that say something");
    witnesses_ = io::witness_model(model, inputs);
  }
  if (!judges) return;
  if (witnesses_) {
    expected_witnesses_ = reference_results(*witnesses_, inputs);
  } else if (!detail::any_says_something(expected_)) {
    inconclusive_ = detail::kNothingToCompare;
  }
}

std::optional<Verdict> Judge::verdict(const Job& job,
                                      const std::optional<io::NamedTensors>& results) const {
  const std::optional<io::NamedTensors> witnessed =
      witnesses_ ? job.collect((*witnesses_)(job.place(workload_.model, workload_.inputs)))
                 : std::nullopt;
  if (!results) return std::nullopt;
  Verdict verdict = compared(job, workload_.model, *results, expected_);
  if (verdict.differs()) return verdict;
  if (witnessed) {
    Verdict earlier = compared(job, *witnesses_, *witnessed, expected_witnesses_);
    if (earlier.differs() || !detail::any_says_something(expected_)) verdict = std::move(earlier);
    verdict.witnesses = std::ssize(expected_witnesses_);
  }
  verdict.inconclusive = inconclusive_;
  return verdict;
}

Verdict Judge::compared(const Job& job, const io::Model& model, const io::NamedTensors& found,
                        const std::vector<Tensor>& expected) const {
  const Numerics numerics = workload_.subject.numerics;
  Verdict verdict{compare(in_order(model, found), expected, numerics)};
  if (const std::optional<Mismatch>& first = verdict.comparison.first_element)
    verdict.output = model.outputs()[first->result].name;
  if (verdict.differs() && job.devices().size() == 1 && rank_count() == 1) {
    verdict.divergence =
        io::find_divergence(model, workload_.inputs, job.devices()[0].local(), numerics);
  }
  return verdict;
}

}  // namespace topos::cli
