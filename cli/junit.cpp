// Reports for CI servers: one test case for each device.

#include <map>

#include <fmt/format.h>

#include "cli/reports.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::cli {

namespace {

/// An element's text, or an attribute's value without its quotes. XML has no way to hold control
/// characters or invalid UTF-8, so those are first spelled out as C escapes.
std::string escaped(std::string_view text) {
  static const std::map<char, std::string> entities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}};
  const std::string quoted = fmt::format("{:?}", text);
  std::string xml;
  for (std::size_t at = 1; at + 1 < quoted.size(); ++at) {
    // XML can hold these two, so they lose the backslash that was put before them.
    if (quoted[at] == '\\' && (quoted[at + 1] == '\\' || quoted[at + 1] == '"')) ++at;
    const auto entity = entities.find(quoted[at]);
    xml += entity != entities.end() ? entity->second : quoted.substr(at, 1);
  }
  return xml;
}

/// The element of a test case that says why it did not pass.
enum class Trouble : std::uint8_t { none, failure, error };

struct TestCase {
  std::string subject, device;
  double seconds = 0;
  Trouble trouble = Trouble::none;
  /// The first is the message, and all are the text.
  std::vector<std::string> lines;
};

using Properties = std::vector<std::pair<std::string_view, std::string>>;

std::string xml_of(const TestCase& test) {
  const std::string start = fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.6f}")",
                                        escaped(test.subject), escaped(test.device), test.seconds);
  if (test.trouble == Trouble::none) return start + "/>\n";
  const std::vector<std::string> lines = detail::map_to_vector(test.lines, escaped);
  return fmt::format("{0}>\n      <{1} message=\"{2}\">{3}</{1}>\n    </testcase>\n", start,
                     test.trouble == Trouble::error ? "error" : "failure", lines.front(),
                     fmt::join(lines, "\n"));
}

std::string xml_of(Numerics numerics, const Properties& own, const std::vector<TestCase>& tests) {
  Properties properties{{"version", TOPOS_VERSION},
                        {"numerics", to_string(numerics)},
                        {"numerics_version", std::to_string(kNumericsVersion)}};
  properties.insert(properties.end(), own.begin(), own.end());
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  xml +=
      fmt::format("  <testsuite name=\"topos check\" tests=\"{}\" failures=\"{}\" errors=\"{}\">\n",
                  tests.size(), std::ranges::count(tests, Trouble::failure, &TestCase::trouble),
                  std::ranges::count(tests, Trouble::error, &TestCase::trouble));
  xml += "    <properties>\n";
  for (const auto& [name, value] : properties)
    xml += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name, escaped(value));
  xml += "    </properties>\n";
  for (const TestCase& test : tests) xml += xml_of(test);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace

std::string to_junit(const CheckReport& report) {
  std::vector<TestCase> tests;
  for (const CheckReport::Case& outcome : report.cases) {
    TestCase& test = tests.emplace_back(
        TestCase{report.subject.model, outcome.hardware.name(), outcome.seconds});
    if (outcome.ok()) continue;
    test.trouble = outcome.faulted() ? Trouble::error : Trouble::failure;
    test.lines = {outcome.faulted() ? *outcome.fault : described(outcome.verdict)};
  }
  return xml_of(report.subject.numerics,
                {{"expected", report.expected_file.value_or("reference")},
                 {"expected_digest", report.expected_digest}},
                tests);
}

std::string to_junit(const RandomReport& report) {
  std::vector<TestCase> tests;
  for (const RandomReport::Case& outcome : report.cases) {
    TestCase& test =
        tests.emplace_back(TestCase{"random programs", outcome.hardware.name(), outcome.seconds});
    if (!outcome.ok()) test.trouble = outcome.faulted() ? Trouble::error : Trouble::failure;
    if (outcome.inconclusive) test.lines.push_back("inconclusive: " + *outcome.inconclusive);
    for (const RandomReport::Failure& failure : outcome.failures)
      test.lines.push_back(described(failure));
  }
  return xml_of(
      Numerics::exact,
      {{"seed", std::to_string(report.seed)}, {"programs", std::to_string(report.programs)}},
      tests);
}

}  // namespace topos::cli
