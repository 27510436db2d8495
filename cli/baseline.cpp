#include "cli/baseline.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include <fmt/format.h>

#include "cli/json.hpp"
#include "core/tensor/fail.hpp"
#include "topos/error.hpp"

namespace topos::cli {

namespace {

/// Discarded if the text is not JSON.
Json read_json(const std::string& file) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(file.c_str(), "rb"),
                                                               std::fclose);
  Json json = stream ? Json::parse(stream.get(), nullptr, false) : Json();
  if (!stream || std::ferror(stream.get()) != 0) {
    detail::fail("{}: cannot read: {}", file, std::generic_category().message(errno));
  }
  return json;
}

/// The same files lie in other folders on another machine, or seen from elsewhere.
std::string last_name(const std::string& path) {
  const std::filesystem::path normal = std::filesystem::path(path).lexically_normal();
  return normal.has_filename() ? normal.filename() : normal.parent_path().filename();
}

Baseline::Identity identity_in(const Json& report) {
  const auto number = [&](const char* key) {
    const bool is_set = report.contains(key) && !report.at(key).is_null();
    return is_set ? fmt::to_string(report.at(key).get<double>()) : "none";
  };
  std::vector<std::string> inputs;
  for (const Json& input : report.at("inputs")) {
    const Json& file = input.at("file");
    inputs.push_back(fmt::format(
        "{}: {}[{}]{}", input.at("name").get<std::string>(), input.at("dtype").get<std::string>(),
        fmt::join(input.at("shape").get<std::vector<std::int64_t>>(), ", "),
        file.is_null() ? "" : " from " + last_name(file.get<std::string>())));
  }
  return {{"device", report.at("device").get<std::string>()},
          {"model", last_name(report.at("model").get<std::string>())},
          {"number of layers", number("layers")},
          {"number of weights", number("weights")},
          {"bias", number("bias")},
          {"cap", number("cap")},
          {"input", fmt::to_string(fmt::join(inputs, ", "))},
          {"numerics", report.at("numerics").get<std::string>()}};
}

}  // namespace

Baseline::Baseline(std::string file) : file_(std::move(file)) {
  const auto refusal = [this](const std::string& cause) {
    return InputError(printable(
        fmt::format("{}: expected what `topos bench --json` prints, but {}", file_, cause)));
  };
  const Json report = read_json(file_);
  if (!report.is_object()) throw refusal("it is not a JSON object");
  try {
    if (const auto command = report.at("command").get<std::string>(); command != "bench")
      throw refusal(fmt::format("it is from `topos {}`", command));
    identity_ = identity_in(report);
    seconds_ = report.at("median_seconds").get<double>();
    card_ = report.at("card").get<std::string>();
    driver_ = report.at("driver").get<std::string>();
  } catch (const Json::exception& error) {
    // The message starts with the exception's name in brackets.
    const std::string message = error.what();
    throw refusal("a field is amiss: " + message.substr(message.find("] ") + 2));
  }
  if (!(seconds_ > 0)) throw refusal("its time is not positive");
}

void Baseline::require_same(const Subject& subject, const Hardware& hardware) const {
  const Identity now = identity_in(Json::parse(to_json(BenchReport{{subject, hardware}})));
  const auto [then_differs, now_differs] = std::ranges::mismatch(identity_, now);
  if (now_differs == now.end()) return;
  throw InputError(
      printable(fmt::format("{}: the runs differ in their {}: {} then, and {} now", file_,
                            now_differs->first, then_differs->second, now_differs->second)));
}

BenchReport::Change Baseline::change_to(const Measurement& now, double threshold) const {
  BenchReport::Change change{file_, seconds_, (now.call.seconds / seconds_ - 1) * 100, threshold};
  if (card_ != now.hardware.description || driver_ != now.hardware.software)
    change.other_hardware = fmt::format("{}; {}", card_, driver_);
  return change;
}

}  // namespace topos::cli
