#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <system_error>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "topos/error.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

namespace {

enum class Status : std::uint8_t {
  done = 0,
  disagreement = 1,
  bad_input = 2,
  fault = 3,
  regression = 4,
  inconclusive = 5
};

/// Once it is known.
int rank = 0;

/// It allocates nothing, so that it can report exhausted memory.
Status complain(Status status, const char* message) {
  if (rank == 0) {
    std::fprintf(stderr, "topos: %s\n", message);
  } else {
    std::fprintf(stderr, "topos: on rank %d: %s\n", rank, message);
  }
  return status;
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw DeviceError("standard output: cannot write: " + std::generic_category().message(errno));
  }
}

Status disagreement(const Hardware& hardware, const std::string& other, const std::string& how) {
  const std::string message = fmt::format("{} disagrees with {}: {}", hardware.name(), other, how);
  return complain(Status::disagreement, printable(message).c_str());
}

Status inconclusive(const std::optional<std::string>& reason) {
  if (!reason) return Status::done;
  return complain(Status::inconclusive, ("the check is inconclusive: " + *reason).c_str());
}

Status verdict(const CheckReport& report) {
  using Case = CheckReport::Case;
  const auto faulted = std::ranges::find_if(report.cases, &Case::faulted);
  if (faulted != report.cases.end()) {
    const std::string message =
        fmt::format("{} failed: {}", faulted->hardware.name(), *faulted->fault);
    return complain(Status::fault, message.c_str());
  }
  const auto first = std::ranges::find_if(report.cases, &Case::disagrees);
  if (first == report.cases.end()) return inconclusive(report.cases.front().verdict.inconclusive);
  return disagreement(first->hardware, report.expected_file.value_or("the reference"),
                      described(first->verdict));
}

Status verdict(const RandomReport& report) {
  using Case = RandomReport::Case;
  const auto faulted = std::ranges::find_if(report.cases, &Case::faulted);
  if (faulted != report.cases.end()) {
    const auto first = std::ranges::find_if(faulted->failures, &RandomReport::Failure::is_fault);
    const std::string message =
        fmt::format("{} failed: {}", faulted->hardware.name(), described(*first));
    return complain(Status::fault, printable(message).c_str());
  }
  const auto first = std::ranges::find_if(report.cases, &Case::disagrees);
  if (first == report.cases.end()) return inconclusive(report.cases.front().inconclusive);
  return disagreement(first->hardware, "the reference", described(first->failures.front()));
}

Status verdict(const RunReport& report) {
  if (!report.check) return Status::done;
  if (!report.check->verdict.differs()) return inconclusive(report.check->verdict.inconclusive);
  return disagreement(report.measurement.hardware, "the reference",
                      described(report.check->verdict));
}

Status verdict(const BenchReport& report) {
  if (!report.change || !report.change->is_regression()) return Status::done;
  return complain(Status::regression, printable("slower: " + described(*report.change)).c_str());
}

/// The other commands have only errors to report.
Status verdict(const auto& /*report*/) { return Status::done; }

Status run_command_line(int count, const char* const* words) {
  rank = this_rank();
  const auto parsed = parse_arguments(count, words);
  if (const auto* const help = std::get_if<Help>(&parsed)) {
    if (rank == 0) print(help->text);
    return Status::done;
  }
  const auto& arguments = std::get<Arguments>(parsed);
  const std::optional<AnyReport> reported = execute(arguments);
  if (!reported) return Status::done;
  const AnyReport& report = *reported;
  print(arguments.json ? to_json(report) : to_text(report));
  return std::visit([](const auto& held) { return verdict(held); }, report);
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
