#include <algorithm>
#include <span>

#include "cli/chosen_jobs.hpp"
#include "cli/commands.hpp"
#include "cli/reference.hpp"
#include "cli/timed_model.hpp"
#include "io/conformance/saved_results.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

/// On the host, what a first call adds is lost in a call this long, so `run` makes no second one.
constexpr double kLongCallSeconds = 5;

std::vector<std::int64_t> alive_rows(const Tensor& result) {
  const std::vector<float> values = result.to_vector<float>();
  const std::int64_t width = result.shape()[1];
  std::vector<std::int64_t> alive;
  for (std::int64_t row = 0; row < result.shape()[0]; ++row) {
    const auto record = std::span(values).subspan(row * width, width);
    if (std::ranges::any_of(record, [](float value) { return value != 0; })) {
      alive.push_back(row + 1);
    }
  }
  return alive;
}

}  // namespace

std::optional<RunReport> run(const Arguments& arguments) {
  const Job job = only_job(arguments);
  if (arguments.output && this_rank() == 0) io::check_tensors_writable(*arguments.output);
  const Workload workload = load_workload(arguments);

  RunReport report{.output_file = arguments.output};
  std::optional<io::NamedTensors> results;
  {
    TimedModel timed(workload, job);
    // Ranks must make the same calls, so theirs cannot depend on a clock.
    report.warm = job.devices()[0].is_gpu() || rank_count() > 1 ||
                  timed.first_call_seconds() < kLongCallSeconds;
    if (report.warm) timed.call();
    if (const auto outcome = timed.outcome()) {
      report.measurement = outcome->measurement;
      results = outcome->results;
    }
  }
  if (arguments.check) {
    const Judge judge(workload, {&job, 1});
    if (const std::optional<Verdict> verdict = judge.verdict(job, results))
      report.check = {judge.expected_digest(), *verdict};
  }
  if (!results) return std::nullopt;
  if (workload.subject.network) {
    const Tensor& only = results->begin()->second;
    report.rows = only.shape()[0];
    report.alive_rows = alive_rows(only);
  }
  if (arguments.output) {
    io::save_results(*arguments.output, *results,
                     {workload.model, arguments.model, workload.inputs});
  }
  return report;
}

}  // namespace topos::cli
