#include "cli/commands.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <span>

#include <fmt/format.h>

#include "cli/progress.hpp"
#include "cli/workload.hpp"

namespace topos::cli {

namespace {

constexpr DeviceId kReference(DeviceKind::reference);

/// On the host, what a first call adds is lost in a call this long, so `run` makes no second one.
constexpr double kLongCallSeconds = 5;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Opens a device, so that an absent one is an error before any work.
DeviceInfo open(DeviceId device) {
  synchronize(device);
  return device_info(device);
}

DeviceInfo open_one_device(const Arguments& arguments) {
  return open(arguments.devices.empty() ? default_device() : arguments.devices.front());
}

io::NamedTensors placed(io::NamedTensors tensors, DeviceId device) {
  for (auto& [name, tensor] : tensors) tensor = tensor.to(device);
  synchronize(device);
  return tensors;
}

/// The results that define the answer. They are exact whatever mode is being checked.
std::vector<Tensor> reference_results(const Workload& workload) {
  const Progress progress("running on reference");
  const NumericsScope exact(Numerics::exact);
  return in_order(workload.model, workload.model.to(kReference)(workload.inputs));
}

/// Calls a model on one device and times it. Construction compiles and makes the first call.
class TimedModel {
 public:
  TimedModel(const Workload& workload, const DeviceInfo& device)
      : progress_("running on " + to_string(device.id)),
        model_(workload.model),
        inputs_(placed(workload.inputs, device.id)),
        measurement_{.subject = workload.subject, .device = device} {
    const Stopwatch compiling;
    model_.plan(inputs_);
    measurement_.compile_seconds = compiling.seconds();
    measurement_.first_call_seconds = call();
  }

  double call() {
    results_.clear();  // As a caller's loop would, so that the results' memory is reused.
    const DeviceId device = measurement_.device.id;
    const DeviceCounters before = counters(device);
    const Stopwatch calling;
    results_ = model_(inputs_);
    synchronize(device);
    const double seconds = calling.seconds();
    const DeviceCounters after = counters(device);
    measurement_.call = {seconds, after.launches - before.launches,
                         after.executed_edges - before.executed_edges};
    return seconds;
  }

  double first_call_seconds() const { return measurement_.first_call_seconds; }
  const io::NamedTensors& results() const { return results_; }

  /// Describes the last call.
  Measurement measurement() const {
    Measurement measurement = measurement_;
    for (const io::Port& port : model_.outputs()) {
      measurement.outputs.push_back({port.name, port.dtype, results_.at(port.name).shape()});
    }
    measurement.digest = digest(in_order(model_, results_));
    return measurement;
  }

 private:
  Progress progress_;
  io::Model model_;
  io::NamedTensors inputs_;
  io::NamedTensors results_;
  Measurement measurement_;
};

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

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

DevicesReport list_devices(const Arguments& arguments) {
  DevicesReport report{{}, default_device(), arguments.numerics};
  for (const DeviceId device : arguments.devices) report.devices.push_back(open(device));
  if (report.devices.empty()) report.devices = devices();
  return report;
}

RunReport run(const Arguments& arguments) {
  const DeviceInfo device = open_one_device(arguments);
  if (arguments.output) io::check_tensors_writable(*arguments.output);
  const Workload workload = load_workload(arguments);

  RunReport report{.measurement = {.device = device}, .output_file = arguments.output};
  io::NamedTensors results;
  {
    TimedModel timed(workload, device);
    report.warm = device.id.is_gpu() || timed.first_call_seconds() < kLongCallSeconds;
    if (report.warm) timed.call();
    report.measurement = timed.measurement();
    results = timed.results();
  }
  const std::vector<Tensor> ordered = in_order(workload.model, results);
  if (workload.subject.network) {
    report.rows = ordered.front().shape()[0];
    report.alive_rows = alive_rows(ordered.front());
  }
  if (arguments.check) {
    const std::vector<Tensor> expected = reference_results(workload);
    report.check = {digest(expected), compare(ordered, expected, arguments.numerics)};
  }
  if (arguments.output) io::save_tensors(*arguments.output, results);
  return report;
}

std::vector<DeviceInfo> devices_to_check(const Arguments& arguments) {
  std::vector<DeviceInfo> chosen(arguments.devices.size(), DeviceInfo{kReference});
  std::ranges::transform(arguments.devices, chosen.begin(), open);
  std::vector<std::string> reasons;
  if (chosen.empty()) {
    for (const DeviceInfo& device : devices()) {
      // The reference can differ from saved results, but not from itself.
      if (device.present && (device.id != kReference || arguments.expect)) chosen.push_back(device);
      if (!device.present && device.id.is_gpu()) {
        reasons.push_back("; " + device.description);
      }
    }
  }
  if (arguments.require_gpu && std::ranges::none_of(chosen, &DeviceId::is_gpu, &DeviceInfo::id)) {
    throw DeviceError(fmt::format("--require gpu: none of the devices to check is a GPU{}",
                                  fmt::join(reasons, "")));
  }
  return chosen;
}

CheckReport::Case check_device(const Workload& workload, const DeviceInfo& device,
                               const std::vector<Tensor>& expected) {
  const Progress progress("running on " + to_string(device.id));
  const Stopwatch stopwatch;
  CheckReport::Case outcome{device};
  try {
    const auto found = in_order(workload.model, workload.model.to(device.id)(workload.inputs));
    outcome.digest = digest(found);
    outcome.comparison = compare(found, expected, workload.subject.numerics);
  } catch (const DeviceError& error) {
    outcome.fault = error.what();  // One faulty device does not hide the others' verdicts.
  }
  outcome.seconds = stopwatch.seconds();
  return outcome;
}

CheckReport check(const Arguments& arguments) {
  const std::vector<DeviceInfo> chosen = devices_to_check(arguments);
  if (arguments.junit) io::check_text_writable(*arguments.junit);
  const Workload workload = load_workload(arguments);
  const std::vector<Tensor> expected =
      arguments.expect ? in_order(workload.model, load_expected(*arguments.expect, workload))
                       : reference_results(workload);

  CheckReport report{workload.subject, arguments.expect, digest(expected)};
  for (const DeviceInfo& device : chosen) {
    report.cases.push_back(check_device(workload, device, expected));
  }
  if (arguments.junit) io::save_text(*arguments.junit, to_junit(report));
  return report;
}

BenchReport bench(const Arguments& arguments) {
  const DeviceInfo device = open_one_device(arguments);
  const Workload workload = load_workload(arguments);
  TimedModel timed(workload, device);
  timed.call();  // Pools fill and graphs are captured over the first two calls.
  std::vector<double> samples;
  std::generate_n(std::back_inserter(samples), arguments.repeats.value_or(kDefaultRepeats),
                  [&timed] { return timed.call(); });

  BenchReport report{timed.measurement(), samples};
  report.measurement.call.seconds = median(samples);
  return report;
}

PlanReport plan(const Arguments& arguments) {
  const DeviceInfo device = open_one_device(arguments);
  const Workload workload = load_workload(arguments);
  const PlanSummary summary = workload.model.to(device.id).plan(workload.inputs);
  return {workload.subject, device, summary.steps, summary.arena_bytes,
          arguments.format == PlanFormat::dot ? summary.dot : summary.text};
}

}  // namespace

AnyReport execute(const Arguments& arguments) {
  const NumericsScope mode(arguments.numerics);
  switch (arguments.command) {
    case Command::run:
      return run(arguments);
    case Command::check:
      return check(arguments);
    case Command::bench:
      return bench(arguments);
    case Command::plan:
      return plan(arguments);
    case Command::devices:
      break;
  }
  return list_devices(arguments);
}

}  // namespace topos::cli
