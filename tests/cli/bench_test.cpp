// The profile, the trace and the comparison of `topos bench`.

#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "topos/export.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Not;

class BenchCommand : public testing::Test {
 protected:
  template <class Function, class... Args>
  std::string saved(const std::string& name, const Function& function, const Args&... args) const {
    io::save_model(scratch / name, io::trace_model(function, args...), {.keeps_inputs = true});
    return scratch / name;
  }

  /// The limit keeps the measurement of bandwidth short.
  static Words profile(const std::string& model, const std::string& device = "cpu") {
    return {"bench",          model, "--profile", "--repeats", "1",
            "--memory-limit", "8M",  "--device",  device};
  }

  /// What `small` reports, had it taken so long, and with one more change.
  std::string earlier(const std::string& seconds, const std::string& from = "{",
                      const std::string& to = "{") const {
    std::string text = run_topos(small + Words{"--json"}).out;
    text.replace(text.find(from), from.size(), to);
    const std::string key = "\"median_seconds\":";
    const std::size_t start = text.find(key) + key.size();
    return scratch.write("old.json", text.replace(start, text.find(',', start) - start, seconds));
  }

  static void expect_refusal(const Words& arguments, const std::string& cause) {
    const Outcome outcome = run_topos(arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }

  Scratch scratch;
  Words small{"bench", "random:32x1", "--batch", "4", "--repeats", "1"};
  std::string steps = "/profile/devices/0/steps";
};

TEST_F(BenchCommand, AStepsWorkIsCountedAndSetAgainstTheCeilingThatBinds) {
  // Two rows of a table, and their product with a matrix, three times over.
  const auto function = [](const Tensor& table, const Tensor& w) {
    const auto step = [&](const Tensor& x, const Tensor& /*number*/) {
      return std::pair{relu(matmul(x, w)), std::tuple{}};
    };
    return scan(step, slice(table, 0, 5, 7) * 2, iota(3)).first;
  };
  const std::string model = saved("f.topos", function, ones({100, 16}), ones({16, 16}));
  for (const std::string device : {"cpu", "emu32"}) {
    SCOPED_TRACE(device);
    const Fields bench = run_json(profile(model, device));
    EXPECT_EQ(bench["/digest"], digest({ones({2, 16}) * (2 * 16 * 16 * 16)}));
    EXPECT_THAT(bench.list(steps, "/step"), ElementsAreArray({"1", "2", "2.1"}));
    EXPECT_THAT(bench.list(steps, "/runs"), ElementsAreArray({"1.0", "1.0", "3.0"}));
    EXPECT_EQ(bench.number(steps + "/0/bytes"), (32 + 1 + 32) * sizeof(float));
    EXPECT_EQ(bench.number(steps + "/0/operations"), 32);
    EXPECT_EQ(bench[steps + "/1/share_of_ceiling"], "null");

    const double bytes = 3 * (32 + 256 + 1 + 32) * sizeof(float), operations = 3 * 32 * (32 + 1);
    const std::string ceilings = "/profile/devices/0/ceilings/";
    const double moving = bytes / bench.number(ceilings + "bytes_per_second");
    const double computing = operations / bench.number(ceilings + "f32_operations_per_second");
    const double seconds = bench.number(steps + "/2/seconds");
    EXPECT_EQ(bench.number(steps + "/2/bytes"), bytes);
    EXPECT_EQ(bench.number(steps + "/2/operations"), operations);
    EXPECT_EQ(bench[steps + "/2/bound"], moving > computing ? "bandwidth" : "arithmetic");
    EXPECT_DOUBLE_EQ(bench.number(steps + "/2/share_of_ceiling"),
                     std::max(moving, computing) / seconds);
    EXPECT_LE(seconds, bench.number(steps + "/1/seconds"));
    EXPECT_DOUBLE_EQ(bench.number("/profile/devices/0/seconds"),
                     bench.number(steps + "/0/seconds") + bench.number(steps + "/1/seconds"));
    EXPECT_LT(bench.number("/profile/devices/0/seconds"), bench.number("/profile/call_seconds"));
  }
}

TEST_F(BenchCommand, AChainCountsOnlyTheEdgesThatItDid) {
  for (const std::string device : {"cpu", "emu32"}) {
    const Fields bench = run_json(profile("radixnet:64x12", device) + Words{"--batch", "100"});
    EXPECT_LT(bench.number("/executed_edges"), bench.number("/nominal_edges")) << device;
    EXPECT_EQ(bench.number(steps + "/0/operations"), 2 * bench.number("/executed_edges")) << device;
  }
}

TEST_F(BenchCommand, EachDeviceHasItsOwnTable) {
  const Outcome bench = run_topos(profile("random:32x2", "cpu:0,cpu:1") + Words{"--batch", "5"});
  EXPECT_THAT(bench.out, ContainsRegex("\ncpu +ceilings of .* 3 records.*\ncpu:1 +ceilings of .*"
                                       "% (bandwidth|arithmetic) .* 2 records.*\nall "));
  EXPECT_THAT(run_topos(small).out, Not(HasSubstr("ceiling")));
  expect_refusal(profile("random:32x2", "reference"), "reference has no plan");
}

TEST_F(BenchCommand, ATraceHasEachRunOfTheLastCallAndNamesStayText) {
  const std::string message = "\"}]\n\\";
  const auto function = [&](const Tensor& x) {
    require(x > 0, message);
    return cond(sum(x) > 0, [&] { return exp(x); }, [&] { return x * x; });
  };
  const std::string model = saved("\"\n\xFF.topos", function, ones({4}));
  const Fields bench = run_json(
      {"bench", model, "--trace", scratch / "t.json", "--repeats", "2", "--memory-limit", "8MiB"});
  const Fields trace(scratch.read("t.json"));
  EXPECT_EQ(trace["/traceEvents/0/args/name"], std::string(scratch / "\"\n\uFFFD.topos"));
  EXPECT_THAT(
      trace.list("/traceEvents", "/name"),
      ElementsAre("process_name", "thread_name", R"(1 require "\"}]\n\\")",
                  "2 reduce by add over 4 elements", "3 take one of 2 branches", "3[0].1 map"));
  EXPECT_THAT(bench.list(steps, "/runs"), ElementsAreArray({"1.0", "1.0", "1.0", "1.0", "0.0"}));
  EXPECT_LE(bench.number(steps + "/2/best_seconds"), bench.number(steps + "/2/seconds"));
  EXPECT_EQ(trace.number("/traceEvents/2/ts"), 0);
  EXPECT_GE(trace.number("/traceEvents/5/ts"), trace.number("/traceEvents/4/ts"));
  EXPECT_LE(trace.number("/traceEvents/5/dur"), trace.number("/traceEvents/4/dur"));
}

TEST_F(BenchCommand, OnlyASlowingPastTheThresholdIsARegression) {
  const Fields faster = run_json(small + Words{"--compare", earlier("100")});
  EXPECT_EQ(faster["/compare/regressed"], "false");
  EXPECT_EQ(faster["/compare/other_hardware"], "null");
  EXPECT_DOUBLE_EQ(faster.number("/compare/growth_percent"),
                   faster.number("/median_seconds") - 100);

  const Words compare =
      small + Words{"--compare", earlier("1e-9", "\"card\":\"", "\"card\":\"old ")};
  const Outcome slower = run_topos(compare);
  EXPECT_EQ(slower.status, 4);
  EXPECT_THAT(slower.out, AllOfArray({HasSubstr("REGRESSED: +"), HasSubstr("that ran on old ")}));
  EXPECT_THAT(slower.err,
              AllOfArray({HasSubstr("topos: slower: +"), HasSubstr("threshold is 10%")}));
  EXPECT_EQ(run_json(compare + Words{"--threshold", "1e15%"})["/compare/regressed"], "false");
}

TEST_F(BenchCommand, OnlyAReportOfTheSameBenchmarkIsCompared) {
  const Words compare{"--compare", earlier("100")};
  expect_refusal(small + compare + Words{"--device", "reference"},
                 "old.json: the runs differ in their device: cpu then, and reference now");
  expect_refusal(small + compare + Words{"--numerics", "fast"}, "exact then, and fast now");
  expect_refusal(small + compare + Words{"--bias", "7"}, "their bias: ");
  expect_refusal(Words{"bench", "random:32x1"} + compare,
                 "x: f32[4, 32] then, and x: f32[1024, 32]");
  expect_refusal(Words{"bench", "radixnet:64x1"} + compare, "their model: ");
  expect_refusal(small + compare + Words{"--threshold", "-1"}, "a percentage from 0");
  expect_refusal(small + Words{"--threshold", "5"}, "requires --compare");

  const auto expect_of = [&](const std::string& file, const std::string& cause) {
    expect_refusal(small + Words{"--compare", file}, cause);
  };
  expect_of(scratch / "absent.json", "absent.json: cannot read");
  expect_of(scratch.path(), "cannot read");
  expect_of(scratch.write("empty.json", ""), "it is not a JSON object");
  expect_of(scratch.write("suite.json", R"({"version": 1})"), "'command' not found");
  expect_of(scratch.write("run.json", run_topos({"run", "random:32x1", "--json"}).out),
            "it is from `topos run`");
  expect_of(earlier("0"), "its time is not positive");
  expect_of(earlier("\"1\""), "must be number");
}

TEST_F(BenchCommand, DevicesMeasuresTheCeilingsOfThoseThatHaveThem) {
  const Fields listed = run_json({"devices", "--ceilings", "--memory-limit", "8M", "--device",
                                  "cpu", "--device", "reference"});
  // Any processor that runs these tests is within these bounds. A loop that was optimised away is
  // not.
  for (const std::string name : {"f32_operations", "f64_operations", "bytes"}) {
    EXPECT_THAT(listed.number("/devices/0/ceilings/" + name + "_per_second"),
                AllOf(testing::Gt(1e6), testing::Lt(1e14)));
  }
  EXPECT_EQ(listed.list("/devices", "/ceilings/bytes_per_second").size(), 1);
}

}  // namespace
}  // namespace topos::test
