// Reports for programs. docs/cli.md lists the fields; they may be added to, but not changed.

#include "cli/json.hpp"

#include <ctime>

#include <fmt/chrono.h>

namespace topos::cli {

namespace {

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
    entry["generated"] = !input.file && !input.is_symbolic;
    entry["file"] = or_null(input.file);
  }
  return json;
}

void add_device(Json& json, const Hardware& hardware) {
  json["device"] = hardware.name();
  json["card"] = hardware.description;
  json["driver"] = hardware.software;
  json["emulated"] = hardware.is_emulated();
}

Json json_of(const Mismatch& mismatch) {
  return {{"result", mismatch.result},
          {"position", mismatch.position},
          {"found", mismatch.found},
          {"expected", mismatch.expected},
          {"ulps", mismatch.ulps ? Json(*mismatch.ulps) : Json()}};
}

Json json_of(const Divergence& divergence) {
  const std::optional<Mismatch>& first = divergence.comparison.first_element;
  return {{"number", divergence.number},
          {"equations", divergence.equations},
          {"equation", divergence.equation},
          {"step", divergence.step},
          {"first_element", first ? json_of(*first) : Json()}};
}

void add_verdict(Json& json, const Verdict& verdict, Numerics numerics) {
  const Comparison& comparison = verdict.comparison;
  json["ok"] = verdict.ok();
  json["inconclusive"] = or_null(verdict.inconclusive);
  json["witnesses"] = verdict.witnesses;
  json["mismatches"] = comparison.mismatches;
  json["first_mismatch"] = comparison.ok() ? Json() : Json(comparison.first_mismatch);
  Json& first = json["first_element"];
  if (comparison.first_element) {
    first = json_of(*comparison.first_element);
    first["output"] = verdict.output;
  }
  json["divergence"] = verdict.divergence ? json_of(*verdict.divergence) : Json();
  if (numerics == Numerics::exact) return;
  json["largest_error"] = comparison.error;  // Infinity is written as null.
  json["error_bound"] = comparison.bound;
}

Json begin_report(const char* command, const Measurement& measurement, const char* seconds_key) {
  const Timing& call = measurement.call;
  Json json = begin_report(command, measurement.subject);
  add_device(json, measurement.hardware);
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

Json json_of(const Ceilings& ceilings) {
  return {{"f32_operations_per_second", ceilings.f32_operations},
          {"f64_operations_per_second", ceilings.f64_operations},
          {"bytes_per_second", ceilings.bytes}};
}

Json json_of(const DevicesReport& report) {
  Json json = begin_report("devices", report.numerics);
  json["default"] = to_string(report.default_device);
  for (const auto& [device, ceilings] : report.devices) {
    Json& entry = json["devices"].emplace_back(Json::object());
    if (device.present) {
      add_device(entry, hardware_of(device));
    } else {
      entry["device"] = to_string(device.id);
      entry["reason"] = device.description;
    }
    entry["present"] = device.present;
    if (ceilings) entry["ceilings"] = json_of(*ceilings);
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
    add_verdict(check, report.check->verdict, report.measurement.subject.numerics);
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
    add_device(entry, outcome.hardware);
    if (outcome.faulted()) {
      entry["ok"] = false;
      entry["error"] = *outcome.fault;
    } else {
      entry["digest"] = outcome.digest;
      add_verdict(entry, outcome.verdict, report.subject.numerics);
    }
  }
  json["ok"] = report.ok();
  return json;
}

Json json_of(const RandomReport::Failure& failure) {
  return {{"seed", failure.seed},
          {"file", failure.file},
          {"equations", failure.equations},
          {"problem", failure.problem},
          {"fault", failure.is_fault},
          {"needs_seed", failure.needs_seed},
          {"divergence", failure.divergence ? json_of(*failure.divergence) : Json()}};
}

Json json_of(const RandomReport& report) {
  Json json = begin_report("check", Numerics::exact);
  json["seed"] = report.seed;
  json["programs"] = report.programs;
  for (const RandomReport::Case& outcome : report.cases) {
    Json& entry = json["devices"].emplace_back(Json::object());
    add_device(entry, outcome.hardware);
    entry["ok"] = outcome.ok();
    entry["inconclusive"] = or_null(outcome.inconclusive);
    entry["programs"] = outcome.programs;
    entry["seconds"] = outcome.seconds;
    Json& failures = entry["failures"] = Json::array();
    for (const RandomReport::Failure& failure : outcome.failures)
      failures.push_back(json_of(failure));
  }
  json["ok"] = report.ok();
  return json;
}

Json json_of(const Profile& profile) {
  Json json{{"call_seconds", profile.call_seconds}, {"devices", Json::array()}};
  for (const Profile::Device& device : profile.devices) {
    Json steps = Json::array();
    for (const Profile::Step& step : device.steps) steps.push_back(step_json(step));
    json["devices"].push_back({{"device", to_string(device.id)},
                               {"ceilings", json_of(device.ceilings)},
                               {"seconds", device.seconds},
                               {"least_seconds", device.least_seconds},
                               {"steps", std::move(steps)}});
  }
  return json;
}

Json json_of(const BenchReport::Change& change) {
  return {{"file", change.file},
          {"median_seconds", change.earlier_seconds},
          {"growth_percent", change.growth},
          {"threshold_percent", change.threshold},
          {"regressed", change.is_regression()},
          {"other_hardware", or_null(change.other_hardware)}};
}

Json json_of(const BenchReport& report) {
  Json json = begin_report("bench", report.measurement, "median_seconds");
  json["samples"] = report.samples;
  json["date"] = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)));
  json["profile"] = report.profile ? json_of(*report.profile) : Json();
  json["trace_file"] = or_null(report.trace_file);
  json["compare"] = report.change ? json_of(*report.change) : Json();
  return json;
}

Json json_of(const PlanReport& report) {
  Json json = begin_report("plan", report.subject);
  if (const auto& schedule = report.schedule) {
    add_device(json, schedule->hardware);
    json["steps"] = schedule->steps;
    json["arena_bytes"] = schedule->arena_bytes;
  }
  json["plan"] = report.plan;
  return json;
}

Json json_of(const ConvertReport& report) {
  Json json = begin_report("convert", report.subject);
  json["output_file"] = report.file;
  json["bytes"] = report.bytes;
  json["keeps_inputs"] = report.keeps_inputs;
  return json;
}

Json json_of(const CompileReport& report) {
  Json json = begin_report("compile", report.subject);
  add_device(json, report.device);
  json["cache"] = report.cache;
  json["compilations"] = report.compilations;
  json["steps"] = report.steps;
  json["compile_seconds"] = report.seconds;
  return json;
}

}  // namespace

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json step_json(const Profile::Step& step) {
  const std::optional<double> share = step.share_of_ceiling();
  return {{"plan", step.plan},
          {"step", step.listed.number},
          {"title", step.listed.title},
          {"contents", step.listed.contents},
          {"runs_as", step.listed.remark},
          {"runs", step.runs},
          {"seconds", step.seconds},
          {"best_seconds", step.best_seconds},
          {"bytes", step.bytes},
          {"operations", step.operations},
          {"bound", share ? Json(name_of(step.bound)) : Json()},
          {"share_of_ceiling", share ? Json(*share) : Json()}};
}

std::string to_json(const AnyReport& report) {
  return dumped(std::visit([](const auto& held) { return json_of(held); }, report)) + '\n';
}

}  // namespace topos::cli
