// Reports for people.

#include <array>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "cli/reports.hpp"

namespace topos::cli {

namespace {

template <class... Args>
std::string line(std::string_view label, fmt::format_string<Args...> text, Args&&... args) {
  return fmt::format("{:<10} {}\n", label, fmt::format(text, std::forward<Args>(args)...));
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

std::string described(const DeviceInfo& device) {
  if (device.software.empty()) return device.description;
  return fmt::format("{}; {}", device.description, device.software);
}

std::string described(const NamedForm& form) {
  return fmt::format("{}: {}{}", form.name, to_string(form.dtype), to_string(form.shape));
}

std::string differences(const Comparison& comparison) {
  return fmt::format("DIFFERS in {}: {}", counted(comparison.mismatches, "element"),
                     comparison.first_mismatch);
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
    text += line("input", "{}, {}", described(input),
                 input.file ? "from " + *input.file : "generated from a fixed random seed");
  }
  return text + line("numerics", "{}, version {}", to_string(subject.numerics), kNumericsVersion);
}

/// `time` says what the call's time is the time of.
std::string text_of(const Measurement& measurement, const std::string& time) {
  const Timing& call = measurement.call;
  const DeviceInfo& device = measurement.device;
  std::string text = text_of(measurement.subject);
  text += line("device", "{} ({})", to_string(device.id), described(device));
  text += line("compile", "{}, then {} for the first call", duration(measurement.compile_seconds),
               duration(measurement.first_call_seconds));
  text += line("time", "{} {}{}", duration(call.seconds), time,
               is_emulated(device.id) ? "; emulated, so no GPU's time" : "");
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
  for (const DeviceInfo& device : report.devices) {
    const std::string_view state = !device.present                      ? "absent"
                                   : device.id == report.default_device ? "default"
                                                                        : "present";
    text += line(to_string(device.id), "{:<8} {}", state, described(device));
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
  if (report.check && report.check->comparison.ok()) {
    text += line("check", "ok: {} the reference", agreement(report.measurement.subject.numerics));
  } else if (report.check) {
    text += line("check", "{}", differences(report.check->comparison));
  }
  return text;
}

std::string text_of(const CheckReport& report) {
  const std::string other = report.expected_file.value_or("the reference");
  std::string text = text_of(report.subject);
  text += line("expected", "{}  from {}", report.expected_digest, other);
  for (const CheckReport::Case& outcome : report.cases) {
    const std::string device = to_string(outcome.device.id);
    if (outcome.faulted()) {
      text += line(device, "FAILED: {}", *outcome.fault);
    } else {
      text += line(device, "{}  {}", outcome.digest,
                   outcome.disagrees() ? differences(outcome.comparison) : "ok");
    }
  }
  const std::int64_t failures = report.disagreements() + report.faults();
  if (failures > 0) return text + line("check", "{} of {} failed", failures, report.cases.size());
  return text + line("check", "ok: {} {}", agreement(report.subject.numerics), other);
}

std::string text_of(const BenchReport& report) {
  const auto [fastest, slowest] = std::ranges::minmax(report.samples);
  return text_of(report.measurement,
                 fmt::format("median of {} warm calls, from {} to {}", report.samples.size(),
                             duration(fastest), duration(slowest)));
}

std::string text_of(const PlanReport& report) {
  return report.plan.ends_with('\n') ? report.plan : report.plan + '\n';
}

}  // namespace

std::string to_text(const AnyReport& report) {
  return std::visit([](const auto& held) { return text_of(held); }, report);
}

}  // namespace topos::cli
