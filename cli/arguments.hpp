#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "topos/device.hpp"
#include "topos/files.hpp"
#include "topos/numerics.hpp"

namespace topos::cli {

inline constexpr std::int64_t kDefaultRepeats = 10;
/// In percent.
inline constexpr double kDefaultThreshold = 10;

enum class Command : std::uint8_t { devices, run, check, bench, plan, convert, compile };
enum class PlanFormat : std::uint8_t { text, dot, stablehlo };

/// A command line. Members that its command does not take keep their defaults.
struct Arguments {
  Command command = Command::devices;
  std::vector<DeviceId> devices;
  /// For the commands that can split a batch: each is devices between commas.
  std::vector<std::string> device_lists;
  Numerics numerics = Numerics::exact;
  bool json = false;
  std::optional<std::string> cache;
  bool cached_only = false;
  /// In bytes, for each device.
  std::optional<std::int64_t> memory_limit;
  bool ceilings = false;

  std::string model;
  std::optional<io::Format> model_format;
  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;
  std::vector<io::Format> input_formats;
  /// Each is LENGTHS or NAME=LENGTHS.
  std::vector<std::string> shapes;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> layers;
  std::optional<float> bias;
  std::optional<float> cap;

  std::optional<std::string> output;
  bool check = false;
  std::optional<std::string> expect;
  std::optional<io::Format> expect_format;
  std::optional<std::string> junit;
  bool require_gpu = false;
  /// How many random programs to check in place of a model, and the folder for those that fail.
  std::optional<std::int64_t> random;
  std::uint64_t seed = 0;
  std::optional<std::string> failures;
  bool keep_inputs = false;
  std::optional<std::int64_t> repeats;
  bool profile = false;
  std::optional<std::string> trace;
  std::optional<std::string> compare;
  double threshold = kDefaultThreshold;
  PlanFormat format = PlanFormat::text;
};

/// The answer to --help or --version.
struct Help {
  std::string text;
};

/// Throws InputError for a usage error.
std::variant<Arguments, Help> parse_arguments(int count, const char* const* words);

}  // namespace topos::cli
