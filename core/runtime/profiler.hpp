#pragma once

// The time of each step of the plans that run. Only the `topos` command and the tests use it.

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/plan/listing.hpp"
#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"
#include "topos/device.hpp"

namespace topos::detail {

/// One run of a step, as its backend saw it. The times are on the clock of `Profiler::now`.
struct StepTiming {
  const Step* step;
  double start, end;
  /// For a sparse chain, which may drop records: the multiply-adds that it did.
  std::optional<std::int64_t> edges;
};

struct ProfiledPlan {
  DeviceId device;
  std::vector<ListedStep> steps;
};

struct StepRun {
  /// Its places in `Profiler::plans`, and among that plan's steps.
  std::size_t plan, step;
  double start, end;
  double operations;
};

/// While one lives, every plan on every thread runs a step at a time and reports to it. A call on a
/// card then replays no graph, and waits for its work. No call may be in progress when one is made
/// or destroyed, and there is one at a time.
class TOPOS_API Profiler {
 public:
  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Null if there is none. It is one load, which an unprofiled call does once.
  static Profiler* active();

  /// The seconds since it was made.
  double now() const;
  /// Takes one call of `plan`. It asks for the remarks of `summarise` only the first time.
  void record(DeviceId device, const Plan& plan, FunctionRef<std::vector<std::string>()> remarks,
              std::span<const StepTiming> timings);

  /// In the order of their first calls.
  std::vector<ProfiledPlan> plans() const;
  /// Those since it was last asked. A step with bodies follows their runs.
  std::vector<StepRun> take_runs();

 private:
  struct Known {
    std::size_t number;
    std::unordered_map<const Step*, std::size_t> steps;
  };

  std::chrono::steady_clock::time_point start_;
  mutable std::mutex mutex_;
  /// By each plan's own copy of its program, which is held so that no other takes its address.
  std::unordered_map<std::shared_ptr<const void>, Known> known_;
  std::vector<ProfiledPlan> plans_;
  std::vector<StepRun> runs_;
};

}  // namespace topos::detail
