// Reports for programs. docs/cli.md lists the fields; they may be added to, but not changed.

#include <ctime>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "cli/reports.hpp"

namespace topos::cli {

namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

/// The double that prints as the float does: -0.3 rather than -0.30000001192092896.
double shortest(float value) { return std::stod(fmt::to_string(value)); }

Json begin_report(const char* command, Numerics numerics) {
  return {{"command", command},
          {"version", TOPOS_VERSION},
          {"numerics", to_string(numerics)},
          {"numerics_version", kNumericsVersion}};
}

Json json_of(const NamedForm& form) {
  return {{"name", form.name}, {"dtype", to_string(form.dtype)}, {"shape", form.shape.lengths()}};
}

Json begin_report(const char* command, const Subject& subject) {
  Json json = begin_report(command, subject.numerics);
  json["model"] = subject.model;
  json["weights"] = subject.weights;
  if (const auto& network = subject.network) {
    json["layers"] = network->layers;
    json["bias"] = shortest(network->bias);
    json["cap"] = shortest(network->cap);  // Infinity is written as null.
  }
  json["inputs"] = Json::array();
  for (const NamedForm& input : subject.inputs) {
    Json& entry = json["inputs"].emplace_back(json_of(input));
    entry["generated"] = !input.file;
    entry["file"] = or_null(input.file);
  }
  return json;
}

void add_device(Json& json, const DeviceInfo& device) {
  json["device"] = to_string(device.id);
  json["card"] = device.description;
  json["driver"] = device.software;
  json["emulated"] = is_emulated(device.id);
}

void add_comparison(Json& json, const Comparison& comparison) {
  json["ok"] = comparison.ok();
  json["mismatches"] = comparison.mismatches;
  json["first_mismatch"] = comparison.ok() ? Json() : Json(comparison.first_mismatch);
}

Json begin_report(const char* command, const Measurement& measurement, const char* seconds_key) {
  const Timing& call = measurement.call;
  Json json = begin_report(command, measurement.subject);
  add_device(json, measurement.device);
  json["compile_seconds"] = measurement.compile_seconds;
  json["first_call_seconds"] = measurement.first_call_seconds;
  json[seconds_key] = call.seconds;
  json["launches"] = call.launches;
  json["executed_edges"] = call.executed_edges;
  json["executed_edges_per_second"] = call.executed_edges / call.seconds;
  if (const auto& network = measurement.subject.network) {
    json["nominal_edges"] = network->nominal_edges;
    json["nominal_edges_per_second"] = network->nominal_edges / call.seconds;
  }
  for (const NamedForm& output : measurement.outputs) json["outputs"].push_back(json_of(output));
  json["digest"] = measurement.digest;
  return json;
}

Json json_of(const DevicesReport& report) {
  Json json = begin_report("devices", report.numerics);
  json["default"] = to_string(report.default_device);
  for (const DeviceInfo& device : report.devices) {
    Json& entry = json["devices"].emplace_back(Json::object());
    if (device.present) {
      add_device(entry, device);
    } else {
      entry["device"] = to_string(device.id);
      entry["reason"] = device.description;
    }
    entry["present"] = device.present;
  }
  return json;
}

Json json_of(const RunReport& report) {
  Json json = begin_report("run", report.measurement, "seconds");
  json["warm"] = report.warm;
  if (report.measurement.subject.network) {
    json["alive"] = report.alive_rows.size();
    json["alive_rows"] = report.alive_rows;
  }
  json["output_file"] = or_null(report.output_file);
  Json& check = json["check"];
  if (report.check) {
    add_comparison(check, report.check->comparison);
    check["expected_digest"] = report.check->reference_digest;
  }
  return json;
}

Json json_of(const CheckReport& report) {
  Json json = begin_report("check", report.subject);
  json["expected_file"] = or_null(report.expected_file);
  json["expected_digest"] = report.expected_digest;
  for (const CheckReport::Case& outcome : report.cases) {
    Json& entry = json["devices"].emplace_back(Json::object());
    add_device(entry, outcome.device);
    if (outcome.faulted()) {
      entry["ok"] = false;
      entry["error"] = *outcome.fault;
    } else {
      entry["digest"] = outcome.digest;
      add_comparison(entry, outcome.comparison);
    }
  }
  json["ok"] = report.disagreements() + report.faults() == 0;
  return json;
}

Json json_of(const BenchReport& report) {
  Json json = begin_report("bench", report.measurement, "median_seconds");
  json["samples"] = report.samples;
  json["date"] = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)));
  return json;
}

Json json_of(const PlanReport& report) {
  Json json = begin_report("plan", report.subject);
  add_device(json, report.device);
  json["steps"] = report.steps;
  json["arena_bytes"] = report.arena_bytes;
  json["plan"] = report.plan;
  return json;
}

}  // namespace

std::string to_json(const AnyReport& report) {
  const Json json = std::visit([](const auto& held) { return json_of(held); }, report);
  // A path need not be valid UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace topos::cli
