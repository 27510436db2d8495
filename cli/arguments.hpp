#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "topos/device.hpp"
#include "topos/numerics.hpp"

namespace topos::cli {

inline constexpr std::int64_t kDefaultBatch = 1024;
inline constexpr std::int64_t kDefaultRepeats = 10;

enum class Command : std::uint8_t { devices, run, check, bench, plan };
enum class PlanFormat : std::uint8_t { text, dot };

/// A command line. Members that its command does not take keep their defaults.
struct Arguments {
  Command command = Command::devices;
  std::vector<DeviceId> devices;
  Numerics numerics = Numerics::exact;
  bool json = false;

  std::string model;
  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> layers;
  std::optional<float> bias;
  std::optional<float> cap;

  std::optional<std::string> output;
  bool check = false;
  std::optional<std::string> expect;
  std::optional<std::string> junit;
  bool require_gpu = false;
  std::optional<std::int64_t> repeats;
  PlanFormat format = PlanFormat::text;
};

/// The answer to --help or --version.
struct Help {
  std::string text;
};

/// Throws InputError for a usage error.
std::variant<Arguments, Help> parse_arguments(int count, const char* const* words);

}  // namespace topos::cli
