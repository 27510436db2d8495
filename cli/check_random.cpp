// `topos check --random`: each device against the reference, on programs that nobody wrote.

#include <filesystem>

#include <fmt/format.h>

#include "cli/chosen_jobs.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/reference.hpp"
#include "cli/stopwatch.hpp"
#include "core/check/witnesses.hpp"
#include "core/tensor/fail.hpp"
#include "topos/counterexamples.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

/// Shrinking compiles many programs, and one wrong kernel spoils many seeds.
constexpr std::size_t kMostFailures = 5;

void check_random_options(const Arguments& arguments, const std::vector<Job>& jobs) {
  if (arguments.numerics != Numerics::exact) {
    throw InputError(
        "--random: expected --numerics exact, since a random program can magnify a rounding error "
        "beyond any bound");
  }
  for (const Job& job : jobs) {
    if (job.devices().size() > 1 || rank_count() > 1) {
      detail::fail("--random: expected single devices of one process, found {}; repeat --device",
                   job.hardware().name());
    }
  }
}

/// As in "random-42-cuda0.topos".
std::filesystem::path counterexample_file(const Arguments& arguments, std::uint64_t seed,
                                          DeviceId device) {
  std::string name = fmt::format("random-{}-{}.topos", seed, to_string(device));
  std::erase(name, ':');
  return std::filesystem::path(arguments.failures.value_or("")) / name;
}

/// Why it would show nothing if every device agreed, if so.
std::optional<std::string> why_inconclusive(const Arguments& arguments,
                                            const std::vector<Job>& jobs) {
  if (has_only_the_reference(jobs)) return detail::kOnlyTheReference;
  for (std::int64_t program = 0; program < *arguments.random; ++program) {
    const io::Model model =
        io::random_model(arguments.seed + program).to(DeviceId(DeviceKind::reference));
    try {
      if (detail::any_says_something(in_order(model, model(model.generate_inputs({})))))
        return std::nullopt;
    } catch (const RequireError&) {
      return std::nullopt;  // A device must fail in the same words.
    }
  }
  return "no program's results hold a finite number but zero; check more programs";
}

RandomReport::Case try_programs(const Arguments& arguments, const Job& job) {
  const DeviceId device = job.devices()[0].local();
  RandomReport::Case outcome{job.hardware()};
  const Stopwatch stopwatch;
  for (; outcome.programs < *arguments.random && outcome.failures.size() < kMostFailures;
       ++outcome.programs) {
    const std::uint64_t seed = arguments.seed + outcome.programs;
    const Progress progress(fmt::format("seed {} on {}", seed, to_string(device)));
    const std::optional<io::Counterexample> found = io::check_random(seed, device);
    if (!found) continue;
    const std::filesystem::path file = counterexample_file(arguments, seed, device);
    io::save_model(file, found->model, {.keeps_inputs = true});
    outcome.failures.push_back({*found, seed, file});
  }
  outcome.seconds = stopwatch.seconds();
  return outcome;
}

}  // namespace

RandomReport check_random(const Arguments& arguments) {
  const std::vector<Job> jobs = jobs_to_check(arguments);
  check_random_options(arguments, jobs);
  if (arguments.failures) {
    std::error_code reported_next;
    std::filesystem::create_directories(*arguments.failures, reported_next);
  }
  io::check_model_writable(
      counterexample_file(arguments, arguments.seed, jobs.front().devices()[0].local()));
  if (arguments.junit) io::check_text_writable(*arguments.junit);

  RandomReport report{arguments.seed, *arguments.random};
  const std::optional<std::string> inconclusive = why_inconclusive(arguments, jobs);
  for (const Job& job : jobs) {
    RandomReport::Case& outcome = report.cases.emplace_back(try_programs(arguments, job));
    if (!outcome.disagrees()) outcome.inconclusive = inconclusive;
  }
  if (arguments.junit) io::save_text(*arguments.junit, to_junit(report));
  return report;
}

}  // namespace topos::cli
