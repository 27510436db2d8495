#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <system_error>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "topos/error.hpp"

namespace topos::cli {

namespace {

enum class Status : std::uint8_t { done = 0, disagreement = 1, bad_input = 2, fault = 3 };

/// It allocates nothing, so that it can report exhausted memory.
Status complain(Status status, const char* message) {
  std::fprintf(stderr, "topos: %s\n", message);
  return status;
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw DeviceError("standard output: cannot write: " + std::generic_category().message(errno));
  }
}

Status disagreement(DeviceId device, const std::string& other, const Comparison& comparison) {
  const std::string message =
      fmt::format("{} disagrees with {}: {}", to_string(device), other, comparison.first_mismatch);
  return complain(Status::disagreement, message.c_str());
}

Status verdict(const CheckReport& report) {
  using Case = CheckReport::Case;
  if (report.faults() > 0) {
    const Case& first = *std::ranges::find_if(report.cases, &Case::faulted);
    const std::string message =
        fmt::format("{} failed: {}", to_string(first.device.id), *first.fault);
    return complain(Status::fault, message.c_str());
  }
  if (report.disagreements() == 0) return Status::done;
  const Case& first = *std::ranges::find_if(report.cases, &Case::disagrees);
  return disagreement(first.device.id, report.expected_file.value_or("the reference"),
                      first.comparison);
}

Status verdict(const RunReport& report) {
  if (!report.check || report.check->comparison.ok()) return Status::done;
  return disagreement(report.measurement.device.id, "the reference", report.check->comparison);
}

Status run_command_line(int count, const char* const* words) {
  const auto parsed = parse_arguments(count, words);
  if (const auto* const help = std::get_if<Help>(&parsed)) {
    print(help->text);
    return Status::done;
  }
  const auto& arguments = std::get<Arguments>(parsed);
  const AnyReport report = execute(arguments);
  print(arguments.json ? to_json(report) : to_text(report));
  if (const auto* const check = std::get_if<CheckReport>(&report)) return verdict(*check);
  if (const auto* const run = std::get_if<RunReport>(&report)) return verdict(*run);
  return Status::done;
}

Status run_guarded(int count, const char* const* words) {
  try {
    return run_command_line(count, words);
  } catch (const InputError& error) {
    return complain(Status::bad_input, error.what());
  } catch (const RequireError& error) {
    return complain(Status::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return complain(Status::fault, "out of memory; try a smaller batch or fewer layers");
  } catch (const std::exception& error) {
    return complain(Status::fault, error.what());
  }
}

}  // namespace

}  // namespace topos::cli

int main(int count, char** words) {
  // A write past the limit on file sizes then fails like any other, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(topos::cli::run_guarded(count, words));
}
