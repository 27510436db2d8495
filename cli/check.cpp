#include "cli/chosen_jobs.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/reference.hpp"
#include "cli/stopwatch.hpp"
#include "topos/error.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

CheckReport::Case check_job(const Workload& workload, const Job& job, const Judge& judge) {
  CheckReport::Case outcome{job.hardware()};
  const Progress progress("running on " + outcome.hardware.name());
  const Stopwatch stopwatch;
  try {
    const io::Model& model = workload.model;
    const io::NamedTensors parts = model(job.place(model, workload.inputs));
    job.wait();  // A GPU's failed `require` comes out here, even if no result has an element.
    const auto results = job.collect(parts);
    if (std::optional<Verdict> verdict = judge.verdict(job, results)) {
      outcome.digest = digest(in_order(model, *results));
      outcome.verdict = std::move(*verdict);
    }
  } catch (const DeviceError& error) {
    if (rank_count() > 1) throw;   // The ranks are out of step from here on.
    outcome.fault = error.what();  // One faulty device does not hide the others' verdicts.
  } catch (const RequireError& error) {
    if (rank_count() > 1 || !judge.is_known_to_run()) throw;
    outcome.fault = std::string("it fails a check that these inputs pass: ") + error.what();
  }
  if (outcome.fault) job.drop_faults();
  outcome.seconds = stopwatch.seconds();
  return outcome;
}

}  // namespace

std::optional<CheckReport> check(const Arguments& arguments) {
  const std::vector<Job> chosen = jobs_to_check(arguments);
  const bool reports = this_rank() == 0;
  if (arguments.junit && reports) io::check_text_writable(*arguments.junit);
  const Workload workload = load_workload(arguments);
  std::optional<io::Source> saved;
  if (arguments.expect) saved.emplace(*arguments.expect, arguments.expect_format);
  const Judge judge(workload, chosen, saved);

  CheckReport report{workload.subject, arguments.expect, judge.expected_digest()};
  for (const Job& job : chosen) report.cases.push_back(check_job(workload, job, judge));
  if (!reports) return std::nullopt;
  if (arguments.junit) io::save_text(*arguments.junit, to_junit(report));
  return report;
}

}  // namespace topos::cli
