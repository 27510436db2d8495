#include "bench/common/harness.hpp"

#include <cstdlib>
#include <map>

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <omp.h>

#include "bench/common/memory.hpp"
#include "bench/common/trial.hpp"
#include "topos/error.hpp"

namespace topos::bench {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
/// What CTest and Automake take to mean "skipped".
constexpr int kSkipped = 77;

void print_help() {
  fmt::print(
      "  --device=ID      where topos runs\n"
      "  --smoke          tiny workloads, run once each\n"
      "  --fast           also time topos under fast numerics\n"
      "  --models=FOLDER  also time the models that scripts/fetch_models.py wrote there\n"
      "  --export=FOLDER  write each timed workload there, for the Python peers\n\n");
  benchmark::PrintDefaultHelp();
}

/// Reads what Google Benchmark has left of the command line.
Options parse(int argc, char** argv, DeviceKind home) {
  Options parsed{.device = DeviceId(home)};
  for (const std::string_view argument : std::span(argv, argc).subspan(1)) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument == "--smoke") {
      parsed.smoke = true;
    } else if (argument == "--fast") {
      parsed.fast = true;
    } else if (argument.starts_with("--device=")) {
      parsed.device = value;
    } else if (argument.starts_with("--models=")) {
      parsed.models = value;
    } else if (argument.starts_with("--export=")) {
      parsed.export_folder = value;
    } else {
      throw InputError(fmt::format("'{}' is not an option; see --help", argument));
    }
  }
  if (const char* data = std::getenv("TOPOS_DATA_DIR"); data != nullptr && *data != '\0') {
    parsed.data = data;
  }
  return parsed;
}

void describe(const DeviceInfo& device, const std::vector<Case>& cases) {
  std::map<std::string, std::string> context{{"device", to_string(device.id)},
                                             {"hardware", device.description},
                                             {"software", device.software},
                                             {"threads", std::to_string(omp_get_max_threads())}};
  for (const Case& each : cases) {
    if (!each.tenth.empty()) {
      context["tenth_of_" + each.name] = each.tenth;
    }
    for (const Case::Rival& rival : each.rivals) {
      context["version_of_" + rival.name] = rival.version;
    }
  }
  for (const auto& [key, value] : context) {
    benchmark::AddCustomContext(key, value);
  }
}

class Runner {
 public:
  explicit Runner(Options options) : options_(std::move(options)) {}

  void add_timings(const Case& source) {
    add(source.name + "/topos", [&](benchmark::State& state) { trial(source).time_topos(state); });
    if (options_.fast) {
      add(source.name + "/topos_fast",
          [&](benchmark::State& state) { trial(source).time_topos_fast(state); });
    }
    for (std::size_t rival = 0; rival < source.rivals.size(); ++rival) {
      add(source.name + "/" + source.rivals[rival].name,
          [&, rival](benchmark::State& state) { trial(source).time_rival(state, rival); });
    }
  }

  void add_memory(int depth) {
    const std::string model = fmt::format("random:{}x{}", options_.smoke ? 64 : 1024, depth);
    const std::int64_t batch = options_.smoke ? 32 : 2048;
    add(fmt::format("memory/depth:{}", depth),
        [this, model, batch](benchmark::State& state) {
          trial_.reset();
          measure_memory(state, model, batch, options_.device);
        })
        ->Iterations(1)
        ->Repetitions(1);
  }

  void add_circuit_growth(std::int64_t operations) {
    add(fmt::format("circuit_growth/operations:{}", operations),
        [this, operations](benchmark::State& state) {
          trial_.reset();
          measure_circuit_growth(state, operations, options_.smoke ? 32 : 256, options_.device);
        })
        ->Iterations(1)
        ->Repetitions(1);
  }

  /// False if a benchmark failed, or none matched the filter.
  bool run() {
    const bool matched = benchmark::RunSpecifiedBenchmarks() > 0;
    return matched && !failed_;
  }

 private:
  benchmark::internal::Benchmark* add(const std::string& name,
                                      std::function<void(benchmark::State&)> body) {
    const auto guarded = [this, body = std::move(body)](benchmark::State& state) {
      try {
        body(state);
      } catch (const std::exception& error) {
        failed_ = true;
        state.SkipWithError(error.what());
      }
    };
    auto* added = benchmark::RegisterBenchmark(name.c_str(), guarded);
    added->UseRealTime()->Unit(benchmark::kMillisecond);
    return options_.smoke ? added->Iterations(1) : added;
  }

  /// Only one case is in memory at a time.
  Trial& trial(const Case& source) {
    if (!trial_ || &trial_->source() != &source) {
      trial_.emplace(source, options_.device);
      if (options_.export_folder && !source.python_family.empty()) {
        trial_->save(*options_.export_folder / source.name /
                     (source.python_family + ".safetensors"));
      }
    }
    return *trial_;
  }

  Options options_;
  std::optional<Trial> trial_;
  bool failed_ = false;
};

int run(const Options& options, DeviceKind home, std::vector<Case> cases) {
  DeviceInfo device{options.device};
  try {
    device = device_info(options.device);
  } catch (const DeviceError& absence) {
    fmt::print(stderr, "skipped: {}\n", absence.what());
    return kSkipped;
  }
  if (options.device.kind() != home) {
    fmt::print(stderr, "skipped: the peers, which do not run on {}\n", to_string(options.device));
    for (Case& each : cases) {
      each.rivals.clear();
    }
  }

  describe(device, cases);
  Runner runner(options);
  for (const Case& each : cases) {
    runner.add_timings(each);
  }
  for (const int depth : options.smoke ? std::vector{2, 8} : std::vector{30, 120, 480}) {
    runner.add_memory(depth);
  }
  for (const int operations :
       options.smoke ? std::vector{100} : std::vector{10'000, 100'000, 1'000'000, 2'000'000}) {
    runner.add_circuit_growth(operations);
  }
  return runner.run() ? EXIT_SUCCESS : kFailed;
}

}  // namespace

int run_benchmarks(int argc, char** argv, DeviceKind home,
                   const std::function<std::vector<Case>(const Options&)>& cases) {
  benchmark::Initialize(&argc, argv, print_help);
  try {
    const Options options = parse(argc, argv, home);
    if (!options.data) {
      fmt::print(stderr, "skipped: the challenge's data, as TOPOS_DATA_DIR is not set\n");
    }
    return run(options, home, cases(options));
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return kBadUsage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return kFailed;
  }
}

}  // namespace topos::bench
