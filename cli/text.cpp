// Reports for people.

#include <array>
#include <cmath>
#include <span>

#include <fmt/format.h>
#include <fmt/ostream.h>

#include "cli/reports.hpp"

namespace topos::cli {

namespace {

template <class... Args>
std::string line(std::string_view label, fmt::format_string<Args...> text, Args&&... args) {
  return fmt::format("{:<10} {}\n", label,
                     printable(fmt::format(text, std::forward<Args>(args)...)));
}

/// Three figures and an SI prefix, as in "4.52 G".
std::string scaled(double value) {
  constexpr std::array kPrefixes{"", " k", " M", " G", " T", " P"};
  constexpr double kRoundsToThousand = 999.5;
  std::size_t prefix = 0;
  for (; value >= kRoundsToThousand && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.3g}{}", value, kPrefixes[prefix]);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string duration(double seconds) {
  return seconds < 1 ? fmt::format("{:.3f} ms", seconds * 1000) : fmt::format("{:.3f} s", seconds);
}

std::string described(const Hardware& hardware) {
  if (hardware.software.empty()) return hardware.description;
  return fmt::format("{}; {}", hardware.description, hardware.software);
}

std::string described(const Ceilings& ceilings) {
  return fmt::format("{:.1f} GFLOP/s in f32, {:.1f} in f64, and {:.1f} GB/s",
                     ceilings.f32_operations / 1e9, ceilings.f64_operations / 1e9,
                     ceilings.bytes / 1e9);
}

std::string described(const NamedForm& form) {
  return fmt::format("{}: {}{}", form.name, to_string(form.dtype), to_string(form.shape));
}

std::string described(const Divergence& divergence) {
  return fmt::to_string(fmt::streamed(divergence));
}

/// Nothing under exact numerics, where there is no bound.
std::string error_against_bound(const Comparison& comparison) {
  if (comparison.error == 0 && comparison.bound == 0) return "";
  return fmt::format("; largest error {:.3g}, bound {:.3g}", comparison.error, comparison.bound);
}

std::string first_difference(const Verdict& verdict) {
  const Comparison& comparison = verdict.comparison;
  const std::string name = comparison.first_element ? fmt::format("in {:?}, ", verdict.output) : "";
  return name + comparison.first_mismatch + error_against_bound(comparison);
}

/// `start` is what stands before the verdict, and `if_ok` the words for a good one.
std::string verdict_lines(std::string_view label, std::string_view start, std::string_view if_ok,
                          const Verdict& verdict) {
  if (verdict.inconclusive) return line(label, "{}INCONCLUSIVE: {}", start, *verdict.inconclusive);
  if (verdict.ok()) {
    const std::string witnesses =
        verdict.witnesses == 0 ? ""
                               : fmt::format("; a result says nothing, so {} compared too",
                                             counted(verdict.witnesses, "earlier value") +
                                                 (verdict.witnesses == 1 ? " was" : " were"));
    return line(label, "{}{}{}{}", start, if_ok, error_against_bound(verdict.comparison),
                witnesses);
  }
  return line(label, "{}DIFFERS in {}: {}", start,
              counted(verdict.comparison.mismatches, "element"), first_difference(verdict)) +
         (verdict.divergence ? line("", "{}", described(*verdict.divergence)) : "");
}

std::string_view agreement(Numerics numerics) {
  return numerics == Numerics::exact ? "the same bits as" : "within tolerance of";
}

std::string text_of(const Subject& subject) {
  std::string size = counted(subject.weights, "weight");
  if (const auto& network = subject.network) {
    size =
        fmt::format("{}, {}, bias {}, {}", counted(network->layers, "layer"), size, network->bias,
                    std::isinf(network->cap) ? "no cap" : fmt::format("cap {}", network->cap));
  }
  std::string text = line("model", "{}: {}", subject.model, size);
  for (const NamedForm& input : subject.inputs) {
    const char* const made = input.is_symbolic ? "symbolic" : "generated from a fixed random seed";
    text += line("input", "{}, {}", described(input), input.file ? "from " + *input.file : made);
  }
  return text + line("numerics", "{}, version {}", to_string(subject.numerics), kNumericsVersion);
}

/// `time` says what the call's time is the time of.
std::string text_of(const Measurement& measurement, const std::string& time) {
  const Timing& call = measurement.call;
  const Hardware& hardware = measurement.hardware;
  std::string text = text_of(measurement.subject);
  text += line("device", "{} ({})", hardware.name(), described(hardware));
  text += line("compile", "{}, then {} for the first call", duration(measurement.compile_seconds),
               duration(measurement.first_call_seconds));
  text += line("time", "{} {}{}", duration(call.seconds), time,
               hardware.is_emulated() ? "; emulated, so no GPU's time" : "");
  text += line("launches", "{}", call.launches);
  if (const auto& network = measurement.subject.network) {
    for (const auto& [label, edges] : {std::pair{"nominal", network->nominal_edges},
                                       std::pair{"executed", call.executed_edges}}) {
      text += line(label, "{} edges per second ({} edges)", scaled(edges / call.seconds), edges);
    }
  }
  for (const NamedForm& output : measurement.outputs)
    text += line("output", "{}", described(output));
  return text + line("digest", "{}", measurement.digest);
}

std::string text_of(const DevicesReport& report) {
  std::string text;
  for (const auto& [device, ceilings] : report.devices) {
    const std::string_view state = !device.present                      ? "absent"
                                   : device.id == report.default_device ? "default"
                                                                        : "present";
    text += line(to_string(device.id), "{:<8} {}", state, described(hardware_of(device)));
    if (ceilings) text += line("", "{:<8} {}", "ceilings", described(*ceilings));
  }
  return text;
}

std::string text_of(const RunReport& report) {
  constexpr std::size_t kMostRowsShown = 24;
  const std::span alive(report.alive_rows);
  std::string which;
  if (!alive.empty() && std::ssize(alive) < report.rows) {
    which =
        fmt::format(": {}{}", fmt::join(alive.first(std::min(alive.size(), kMostRowsShown)), " "),
                    alive.size() > kMostRowsShown ? " ... (--json lists all)" : "");
  }

  std::string text =
      text_of(report.measurement, report.warm ? "for a second, warm call" : "for the first call");
  if (report.measurement.subject.network) {
    text += line("alive", "{} of {} rows{}", alive.size(), report.rows, which);
  }
  if (report.output_file) text += line("saved", "{}", *report.output_file);
  if (report.check) {
    text += verdict_lines(
        "check", "",
        fmt::format("ok: {} the reference", agreement(report.measurement.subject.numerics)),
        report.check->verdict);
  }
  return text;
}

std::string text_of(const CheckReport& report) {
  const std::string other = report.expected_file.value_or("the reference");
  std::string text = text_of(report.subject);
  text += line("expected", "{}  from {}", report.expected_digest, other);
  for (const CheckReport::Case& outcome : report.cases) {
    const std::string device = outcome.hardware.name();
    if (outcome.faulted()) {
      text += line(device, "FAILED: {}", *outcome.fault);
    } else {
      text += verdict_lines(device, outcome.digest + "  ", "ok", outcome.verdict);
    }
  }
  const std::int64_t failures = std::ranges::count(report.cases, false, &CheckReport::Case::ok);
  if (failures > 0) return text + line("check", "{} of {} failed", failures, report.cases.size());
  return text + line("check", "ok: {} {}", agreement(report.subject.numerics), other);
}

std::string text_of(const RandomReport& report) {
  std::string text = line("programs", "{}, from the seed {}", report.programs, report.seed);
  text += line("numerics", "{}, version {}", to_string(Numerics::exact), kNumericsVersion);
  for (const RandomReport::Case& outcome : report.cases) {
    const std::string verdict = outcome.inconclusive ? "INCONCLUSIVE: " + *outcome.inconclusive
                                : outcome.ok()       ? "ok"
                                               : fmt::format("{} FAILED", outcome.failures.size());
    text += line(outcome.hardware.name(), "{} in {}: {}{}", counted(outcome.programs, "program"),
                 duration(outcome.seconds), verdict,
                 outcome.programs < report.programs ? ", so the rest were not run" : "");
    for (const RandomReport::Failure& failure : outcome.failures)
      text += line("", "{}", described(failure));
  }
  if (report.ok()) return text + line("check", "ok: the same bits as the reference");
  return text + line("check", "{} of {} failed",
                     std::ranges::count(report.cases, false, &RandomReport::Case::ok),
                     report.cases.size());
}

std::string row_of(const Profile::Device& device, const Profile::Step& step) {
  const detail::ListedStep& listed = step.listed;
  const std::string number = device.steps.back().plan == 1
                                 ? listed.number
                                 : fmt::format("{}:{}", step.plan, listed.number);
  std::string rates;
  if (const std::optional<double> share = step.share_of_ceiling()) {
    rates = fmt::format("{:9.3f} {:7.1f} {:8.1f} {:4.0f}% {}", step.bytes / 1e6,
                        step.bytes / step.seconds / 1e9, step.operations / step.seconds / 1e9,
                        100 * *share, name_of(step.bound));
  }
  return line(number, "{:6} {:9.3f} {:9.3f} {:5.1f}% {:43}  {}{}{}", step.runs,
              step.best_seconds * 1e3, step.seconds * 1e3, 100 * step.seconds / device.seconds,
              rates, listed.title, listed.contents.empty() ? "" : ": ", listed.contents);
}

std::string text_of(const Profile& profile) {
  std::string text =
      line("profile", "{} for a call that runs a step at a time", duration(profile.call_seconds));
  for (const Profile::Device& device : profile.devices) {
    text += '\n' + line(to_string(device.id), "ceilings of {}", described(device.ceilings));
    if (device.steps.empty()) {
      text += line("", "no step ran");
      continue;
    }
    text += line("step", "{:>6} {:>9} {:>9} {:>6} {:>9} {:>7} {:>8}  {}", "runs", "best ms", "ms",
                 "of all", "MB", "GB/s", "GFLOP/s", "of the ceiling");
    for (const Profile::Step& step : device.steps) text += row_of(device, step);
    text += line("all", "{:16} {:9.3f} {:33} {:4.0f}%", "", device.seconds * 1e3, "",
                 100 * device.least_seconds / device.seconds);
  }
  return text;
}

std::string text_of(const BenchReport& report) {
  const auto [fastest, slowest] = std::ranges::minmax(report.samples);
  std::string text = text_of(
      report.measurement, fmt::format("median of {} warm calls, from {} to {}",
                                      report.samples.size(), duration(fastest), duration(slowest)));
  if (const auto& change = report.change) {
    text +=
        line("compare", "{}: {}", change->is_regression() ? "REGRESSED" : "ok", described(*change));
    if (change->other_hardware) text += line("", "that ran on {}", *change->other_hardware);
  }
  if (report.trace_file) text += line("trace", "{}", *report.trace_file);
  return report.profile ? text + text_of(*report.profile) : text;
}

std::string text_of(const PlanReport& report) {
  return report.plan.ends_with('\n') ? report.plan : report.plan + '\n';
}

std::string text_of(const ConvertReport& report) {
  return text_of(report.subject) + line("saved", "{}: {}{}", report.file,
                                        counted(static_cast<std::int64_t>(report.bytes), "byte"),
                                        report.keeps_inputs ? ", with the inputs" : "");
}

std::string text_of(const CompileReport& report) {
  return text_of(report.subject) +
         line("device", "{}: {}", report.device.name(), described(report.device)) +
         line("compiled", "{} for a plan of {}, in {}", counted(report.compilations, "new module"),
              counted(report.steps, "step"), duration(report.seconds)) +
         line("cache", "{}", report.cache);
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr unsigned char kDelete = 0x7F;
  std::string plain;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    plain +=
        code < ' ' || code == kDelete ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return plain;
}

std::string described(const Verdict& verdict) {
  if (verdict.inconclusive) return "inconclusive: " + *verdict.inconclusive;
  return first_difference(verdict) +
         (verdict.divergence ? "; " + described(*verdict.divergence) : "");
}

std::string described(const RandomReport::Failure& failure) {
  return fmt::format("seed {}, shrunk to {} in {}{}: {}", failure.seed,
                     counted(failure.equations, "equation"), failure.file,
                     failure.needs_seed
                         ? " (it needs views or sparse arguments, so only --seed shows it again)"
                         : "",
                     failure.divergence ? described(*failure.divergence) : failure.problem);
}

std::string described(const BenchReport::Change& change) {
  return fmt::format("{:+.1f}% on the {} of {}; the threshold is {}%", change.growth,
                     duration(change.earlier_seconds), change.file, change.threshold);
}

std::string to_text(const AnyReport& report) {
  return std::visit([](const auto& held) { return text_of(held); }, report);
}

}  // namespace topos::cli
