// Reports for CI servers: one test case for each device.

#include <fmt/format.h>

#include "cli/reports.hpp"

namespace topos::cli {

namespace {

/// An attribute's value, without its quotes. XML has no way to hold control characters or invalid
/// UTF-8, so those are first spelled out as C escapes.
std::string escaped(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string xml;
  for (const char letter : std::string_view(quoted).substr(1, quoted.size() - 2)) {
    switch (letter) {
      case '&':
        xml += "&amp;";
        break;
      case '<':
        xml += "&lt;";
        break;
      case '>':
        xml += "&gt;";
        break;
      case '"':
        xml.pop_back();  // The backslash before it.
        xml += "&quot;";
        break;
      default:
        xml += letter;
    }
  }
  return xml;
}

std::string property(std::string_view name, std::string_view value) {
  return fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name, escaped(value));
}

std::string test_case(const CheckReport::Case& outcome, const std::string& model) {
  const std::string start =
      fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.6f}")", escaped(model),
                  to_string(outcome.device.id), outcome.seconds);
  if (!outcome.faulted() && !outcome.disagrees()) return start + "/>\n";
  return fmt::format("{}>\n      <{} message=\"{}\"/>\n    </testcase>\n", start,
                     outcome.faulted() ? "error" : "failure",
                     escaped(outcome.fault.value_or(outcome.comparison.first_mismatch)));
}

}  // namespace

std::string to_junit(const CheckReport& report) {
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  xml +=
      fmt::format("  <testsuite name=\"topos check\" tests=\"{}\" failures=\"{}\" errors=\"{}\">\n",
                  report.cases.size(), report.disagreements(), report.faults());
  xml += "    <properties>\n";
  xml += property("version", TOPOS_VERSION);
  xml += property("numerics", to_string(report.subject.numerics));
  xml += property("numerics_version", std::to_string(kNumericsVersion));
  xml += property("expected", report.expected_file.value_or("reference"));
  xml += property("expected_digest", report.expected_digest);
  xml += "    </properties>\n";
  for (const auto& outcome : report.cases) xml += test_case(outcome, report.subject.model);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace topos::cli
