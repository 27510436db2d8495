#pragma once

// What each command finds out. text.cpp, json.cpp and junit.cpp put it into words.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "topos/check.hpp"

namespace topos::cli {

struct NamedForm {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  /// The file that an input was read from; none for a generated input, or for an output.
  std::optional<std::string> file;
};

/// A model and the inputs that it was given.
struct Subject {
  /// What only a sparse network has.
  struct Network {
    std::int64_t layers = 0;
    float bias = 0;
    float cap = 0;
    /// Records times stored weights: the work of a call that skips none.
    std::int64_t nominal_edges = 0;
  };

  std::string model;
  std::int64_t weights = 0;
  std::optional<Network> network;
  std::vector<NamedForm> inputs;
  Numerics numerics = Numerics::exact;
};

/// One call on one device, from its start until the device has finished.
struct Timing {
  double seconds = 0;
  std::int64_t launches = 0;
  std::int64_t executed_edges = 0;
};

/// What `run` and `bench` both report.
struct Measurement {
  Subject subject;
  DeviceInfo device;
  /// Tracing, planning and compiling.
  double compile_seconds = 0;
  double first_call_seconds = 0;
  /// The call that the rates refer to: in a benchmark, with the median time.
  Timing call;
  std::vector<NamedForm> outputs;
  std::string digest;
};

struct DevicesReport {
  std::vector<DeviceInfo> devices;
  DeviceId default_device;
  Numerics numerics = Numerics::exact;
};

struct RunReport {
  struct Check {
    std::string reference_digest;
    Comparison comparison;
  };

  Measurement measurement;
  /// False if the first call was the only one.
  bool warm = false;
  std::int64_t rows = 0;
  /// The rows of a sparse network's result that are not all zero, counted from 1.
  std::vector<std::int64_t> alive_rows;
  std::optional<std::string> output_file;
  std::optional<Check> check;
};

struct BenchReport {
  Measurement measurement;
  std::vector<double> samples;
};

struct CheckReport {
  struct Case {
    DeviceInfo device;
    double seconds = 0;
    std::string digest;
    Comparison comparison;
    /// Why the device gave no result.
    std::optional<std::string> fault;

    bool disagrees() const { return !comparison.ok(); }
    bool faulted() const { return fault.has_value(); }
  };

  Subject subject;
  /// The saved results that stood in for the reference.
  std::optional<std::string> expected_file;
  std::string expected_digest;
  std::vector<Case> cases;

  std::int64_t disagreements() const { return std::ranges::count_if(cases, &Case::disagrees); }
  std::int64_t faults() const { return std::ranges::count_if(cases, &Case::faulted); }
};

struct PlanReport {
  Subject subject;
  DeviceInfo device;
  std::int64_t steps = 0;
  std::int64_t arena_bytes = 0;
  /// In the format that was asked for.
  std::string plan;
};

using AnyReport = std::variant<DevicesReport, RunReport, CheckReport, BenchReport, PlanReport>;

std::string to_text(const AnyReport& report);
std::string to_json(const AnyReport& report);
std::string to_junit(const CheckReport& report);

/// An emulator's time says nothing about any GPU, and reports say so.
inline bool is_emulated(DeviceId device) {
  return device.kind() == DeviceKind::emu32 || device.kind() == DeviceKind::emu64;
}

}  // namespace topos::cli
