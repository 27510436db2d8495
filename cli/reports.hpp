#pragma once

// What each command finds out. text.cpp, json.cpp, junit.cpp and trace.cpp put it into words.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cli/profile.hpp"
#include "topos/counterexamples.hpp"

namespace topos::cli {

struct NamedForm {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  /// The file that an input was read from; none for a generated input, or for an output.
  std::optional<std::string> file;
  bool is_symbolic = false;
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

/// The devices that share a batch.
struct Hardware {
  std::vector<DeviceId> devices;
  /// These describe the first that is the reporting process's own.
  std::string description;
  std::string software;

  /// As `--device` would name them.
  std::string name() const {
    std::string text;
    for (const DeviceId device : devices) text += (text.empty() ? "" : ",") + to_string(device);
    return text;
  }

  /// An emulator's time says nothing about any GPU, and reports say so.
  bool is_emulated() const {
    return std::ranges::any_of(devices, [](DeviceId device) {
      return device.kind() == DeviceKind::emu32 || device.kind() == DeviceKind::emu64;
    });
  }
};

inline Hardware hardware_of(const DeviceInfo& device) {
  return {{device.id}, device.description, device.software};
}

/// One call, from its start until every device has finished.
struct Timing {
  double seconds = 0;
  std::int64_t launches = 0;
  std::int64_t executed_edges = 0;
};

/// What `run` and `bench` both report.
struct Measurement {
  Subject subject;
  Hardware hardware;
  /// Tracing, planning and compiling.
  double compile_seconds = 0;
  double first_call_seconds = 0;
  /// The call that the rates refer to: in a benchmark, with the median time.
  Timing call;
  std::vector<NamedForm> outputs;
  std::string digest;
};

/// How a job's results compare with those expected.
struct Verdict {
  Comparison comparison;
  /// The name of the result that has the first mismatch.
  std::string output;
  /// Where the device first parts from the reference, if that was found.
  std::optional<Divergence> divergence;
  /// How many earlier values were compared too, because a result says nothing.
  std::int64_t witnesses = 0;
  /// Set if nothing differs and that shows nothing: why.
  std::optional<std::string> inconclusive;

  bool differs() const { return !comparison.ok(); }
  bool ok() const { return !differs() && !inconclusive; }
};

struct DevicesReport {
  struct Entry {
    DeviceInfo device;
    std::optional<Ceilings> ceilings;
  };

  std::vector<Entry> devices;
  DeviceId default_device;
  Numerics numerics = Numerics::exact;
};

struct RunReport {
  struct Check {
    std::string reference_digest;
    Verdict verdict;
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
  /// Of the median time, since an earlier report.
  struct Change {
    std::string file;
    double earlier_seconds = 0;
    /// Both are in percent.
    double growth = 0, threshold = 0;
    /// The earlier card and driver, unless they are the present ones.
    std::optional<std::string> other_hardware;

    bool is_regression() const { return growth > threshold; }
  };

  Measurement measurement;
  std::vector<double> samples;
  std::optional<Profile> profile;
  std::optional<std::string> trace_file;
  std::optional<Change> change;
};

struct CheckReport {
  struct Case {
    Hardware hardware;
    double seconds = 0;
    std::string digest;
    Verdict verdict;
    /// Why the device gave no result.
    std::optional<std::string> fault;

    bool ok() const { return !faulted() && verdict.ok(); }
    bool disagrees() const { return verdict.differs(); }
    bool faulted() const { return fault.has_value(); }
  };

  Subject subject;
  /// The saved results that were used in place of the reference's.
  std::optional<std::string> expected_file;
  std::string expected_digest;
  std::vector<Case> cases;

  bool ok() const { return std::ranges::all_of(cases, &Case::ok); }
};

struct RandomReport {
  /// A program that a device got wrong, once it was shrunk.
  struct Failure : io::Counterexample {
    std::uint64_t seed = 0;
    std::string file;
  };

  struct Case {
    Hardware hardware;
    /// Fewer than were asked for, if too many failed.
    std::int64_t programs = 0;
    double seconds = 0;
    std::vector<Failure> failures;
    /// Set if nothing failed and that shows nothing: why.
    std::optional<std::string> inconclusive;

    bool ok() const { return failures.empty() && !inconclusive; }
    bool disagrees() const { return !failures.empty(); }
    bool faulted() const { return std::ranges::any_of(failures, &Failure::is_fault); }
  };

  std::uint64_t seed = 0;
  std::int64_t programs = 0;
  std::vector<Case> cases;

  bool ok() const { return std::ranges::all_of(cases, &Case::ok); }
};

struct PlanReport {
  /// What StableHLO lacks, since it is for no device.
  struct Schedule {
    Hardware hardware;
    std::int64_t steps = 0;
    std::int64_t arena_bytes = 0;
  };

  Subject subject;
  /// In the format that was asked for.
  std::string plan;
  std::optional<Schedule> schedule;
};

struct ConvertReport {
  Subject subject;
  std::string file;
  std::uintmax_t bytes = 0;
  bool keeps_inputs = false;
};

struct CompileReport {
  Subject subject;
  Hardware device;
  std::string cache;
  /// Code that the cache already had does not count.
  std::int64_t compilations = 0;
  std::int64_t steps = 0;
  double seconds = 0;
};

using AnyReport = std::variant<DevicesReport, RunReport, CheckReport, RandomReport, BenchReport,
                               PlanReport, ConvertReport, CompileReport>;

/// What went wrong, in one line.
std::string described(const Verdict& verdict);
std::string described(const RandomReport::Failure& failure);
std::string described(const BenchReport::Change& change);
/// With its control characters spelled out, so that no name can forge a line or steer a terminal.
std::string printable(std::string_view text);

std::string to_text(const AnyReport& report);
std::string to_json(const AnyReport& report);
std::string to_junit(const CheckReport& report);
std::string to_junit(const RandomReport& report);
/// For a report that has a profile.
std::string to_trace(const BenchReport& report);

}  // namespace topos::cli
