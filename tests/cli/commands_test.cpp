#include <algorithm>

#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "topos/check.hpp"
#include "topos/model.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::ContainsRegex;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// Two layers that take the input's rows to [0, 0], [2, 12] and [0, 0].
class Command : public testing::Test {
 protected:
  Command() {
    scratch.write("net/l1.tsv", "1\t1\t2\n3\t2\t1\n");
    scratch.write("net/l2.tsv", "1\t1\t1\n1\t2\t6\n2\t1\t-1\n");
  }

  Words model() const { return {scratch / "net", "--input", input}; }

  Scratch scratch;
  /// Its last column is empty, so only the model can say how wide it is.
  std::string input = scratch.write("x.tsv", "2\t1\t1\n3\t2\t5\n");
};

TEST_F(Command, RunReportsAndSavesTheResults) {
  for (const std::string name : {"y.npy", "y.safetensors"}) {
    const Fields run = run_json(Words{"run", "--check", "--output", scratch / name} + model());
    const Tensor expected = tensor<float>({0, 0, 2, 12, 0, 0}, {3, 2});
    EXPECT_EQ(compare({io::load_tensor(scratch / name)}, {expected}).first_mismatch, "");
    EXPECT_EQ(run["/digest"], digest({expected}));
    EXPECT_EQ(run["/check/expected_digest"], digest({expected}));
    EXPECT_EQ(run["/device"], "cpu");
    EXPECT_GE(run.number("/launches"), 1);
    EXPECT_EQ(run.number("/numerics_version"), kNumericsVersion);
    EXPECT_EQ(run["/nominal_edges"], "15");
    EXPECT_DOUBLE_EQ(run.number("/nominal_edges_per_second"), 15 / run.number("/seconds"));
    EXPECT_THAT(run.list("/alive_rows"), ElementsAreArray({"2"}));
    EXPECT_EQ(run["/inputs/0/generated"], "false");
  }
  EXPECT_TRUE(io::load_tensors(scratch / "y.safetensors").contains("y"));
}

TEST_F(Command, RunTellsAPersonTheDeviceTimeRatesAndCheck) {
  const Outcome run = run_topos(Words{"run", "--check"} + model());
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.err, "");
  for (const char* line :
       {"device +cpu", "time +[0-9.]+ ms", "nominal .* edges per second",
        "executed .* edges per second", "digest +[0-9a-f]{32}", "alive +1 of 3 rows: 2\n",
        "check +ok: the same bits as the reference"}) {
    EXPECT_THAT(run.out, ContainsRegex(line));
  }
  EXPECT_THAT(
      run_topos({"run", "random:32x1"}).out,
      AllOf(HasSubstr("[1024, 32], generated from a fixed random seed"), Not(HasSubstr("check"))));
}

TEST_F(Command, EveryInputFormatAndSpellingGivesTheSameResult) {
  const Tensor x = tensor<float>({0, 0, 0, 1, 0, 0, 0, 5, 0}, {3, 3});
  io::save_tensor(scratch / "a=b.npy", x);
  io::save_tensors(scratch / "x.safetensors", {{"labels", scalar(1)}, {"x", x}});
  scratch.write("x.mtx", "%%MatrixMarket matrix coordinate integer general\n3 3 2\n2 1 1\n3 2 5\n");
  io::save_tensor(scratch / "f64.npy", tensor<double>({0, 0, 0, 1, 0, 0, 0, 5, 0}, {3, 3}));
  io::save_tensor(scratch / "u8.npy", tensor<std::uint8_t>({0, 0, 0, 1, 0, 0, 0, 5, 0}, {3, 3}));
  const std::string expected = run_json(Words{"run"} + model())["/digest"];
  for (const std::string& given : {scratch / "a=b.npy", scratch / "f64.npy", scratch / "u8.npy",
                                   scratch / "x.safetensors", scratch / "x.mtx", "x=" + input}) {
    EXPECT_EQ(run_json({"run", "--input", given, scratch / "net/"})["/digest"], expected) << given;
  }
}

TEST_F(Command, OptionsReachTheModel) {
  const Words options{"--layers", "1", "--bias", "-.5", "--cap=1", "--device", "reference"};
  const Fields run = run_json(Words{"run"} + model() + options);
  EXPECT_EQ(run["/digest"], digest({tensor<float>({0, 0, 1, 0, 0, 0}, {3, 2})}));
  EXPECT_EQ(run["/device"], "reference");

  const Fields fast = run_json({"run", "radixnet:64x3", "--batch", "010", "--bias", "-0.1",
                                "--numerics", "fast", "--check"});
  EXPECT_THAT(fast.list("/inputs/0/shape"), ElementsAreArray({"10", "64"}));
  EXPECT_EQ(fast["/bias"], "-0.1");
  EXPECT_EQ(fast["/numerics"], "fast");
  EXPECT_EQ(fast["/check/ok"], "true");
}

TEST_F(Command, AMissingLayerNumberIsAWarningOnStandardError) {
  scratch.write("net/l4.tsv", "1\t1\t1\n");
  const Outcome run = run_topos(Words{"run", "--json"} + model());
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(Fields(run.out)["/layers"], "3");
  EXPECT_THAT(run.err, AllOf(StartsWith("topos: warning: "), HasSubstr("no layer 3")));
}

TEST_F(Command, CheckAcceptsSavedResults) {
  run_json(Words{"run", "--output", scratch / "y.safetensors"} + model());
  const Fields check =
      run_json(Words{"check", "--expect", scratch / "y.safetensors", "--device", "cpu", "--device",
                     "reference", "--junit", scratch / "r.xml"} +
               model());
  EXPECT_EQ(check["/ok"], "true");
  EXPECT_THAT(check.list("/devices", "/device"), ElementsAreArray({"cpu", "reference"}));
  EXPECT_THAT(scratch.read("r.xml"), HasSubstr(R"(tests="2" failures="0" errors="0")"));
}

TEST_F(Command, OneWrongBitIsADisagreementUnlessNumericsAreFast) {
  const std::string saved = scratch / "<a&\"b\">\x01\xFF.npy";
  io::save_tensor(saved, tensor<float>({0, 0, 2, 12.000001F, 0, 0}, {3, 2}));
  const Words check = Words{"check", "--device", "cpu", "--expect", saved} + model();

  const Outcome exact = run_topos(check + Words{"--json", "--junit", scratch / "r.xml"});
  EXPECT_EQ(exact.status, 1);
  EXPECT_THAT(exact.err, StartsWith("topos: cpu disagrees with "));
  EXPECT_EQ(Fields(exact.out)["/ok"], "false");
  EXPECT_EQ(Fields(exact.out)["/devices/0/mismatches"], "1");
  EXPECT_THAT(scratch.read("r.xml"),
              AllOfArray({HasSubstr(R"(failures="1")"), HasSubstr("<failure message="),
                          HasSubstr(R"(/&lt;a&amp;&quot;b&quot;&gt;\x01\xff.npy")")}));
  EXPECT_THAT(run_topos(check).out, HasSubstr("DIFFERS in 1 element"));
  EXPECT_THAT(Fields(exact.out).list("/devices/0/first_element/position"),
              ElementsAreArray({"1", "1"}));
  EXPECT_EQ(Fields(exact.out)["/devices/0/first_element/ulps"], "1");
  // The device agrees with this machine's reference, so no step of its own is to blame.
  EXPECT_EQ(Fields(exact.out)["/devices/0/divergence"], "null");

  const Words fast = check + Words{"--numerics", "fast"};
  EXPECT_EQ(run_json(fast).number("/devices/0/largest_error"), 0x1p-20);
  EXPECT_THAT(run_topos(fast).out, HasSubstr("ok; largest error 9.54e-07, bound 0.0012\n"));
}

TEST_F(Command, BenchGivesTheMedianOfItsSamples) {
  const Fields bench = run_json(Words{"bench", "--repeats", "5"} + model());
  std::vector<double> samples;
  for (const std::string& sample : bench.list("/samples")) samples.push_back(std::stod(sample));
  ASSERT_EQ(samples.size(), 5);
  std::ranges::sort(samples);
  EXPECT_EQ(bench.number("/median_seconds"), samples[2]);
  EXPECT_GT(bench.number("/compile_seconds"), 0);
  for (const char* field : {"/device", "/card", "/driver", "/version", "/numerics", "/date"}) {
    EXPECT_NE(bench[field], "") << field;
  }
  EXPECT_THAT(run_topos(Words{"bench"} + model()).out, HasSubstr("median of 10 warm calls"));
}

TEST_F(Command, PlanPrintsTheLibrarysPlan) {
  const io::Model network = io::load_model("random:64x3", {.device = "cpu"});
  const PlanSummary expected = network.plan(network.generate_inputs({{"batch", 8}}));
  const Words plan{"plan", "random:64x3", "--batch", "8"};
  EXPECT_THAT(run_topos(plan).out, StartsWith(expected.text));
  EXPECT_THAT(run_topos(plan + Words{"--format", "dot"}).out, StartsWith(expected.dot));
  EXPECT_EQ(run_json(plan).number("/steps"), expected.steps);
}

TEST_F(Command, DevicesListsThosePresentAndThoseNot) {
  Words ids;
  Words presence;
  for (const DeviceInfo& device : devices()) {
    ids.push_back(to_string(device.id));
    presence.emplace_back(device.present ? "true" : "false");
  }
  const Fields listed = run_json({"devices"});
  EXPECT_EQ(listed.list("/devices", "/device"), ids);
  EXPECT_EQ(listed.list("/devices", "/present"), presence);
  EXPECT_THAT(run_topos({"devices", "--device", "cpu"}).out, ContainsRegex("^cpu +default"));
}

TEST_F(Command, EveryHelpHasAnExample) {
  for (const std::string command :
       {"devices", "run", "check", "bench", "plan", "convert", "compile"}) {
    const Outcome help = run_topos({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Example:\n  topos " + command));
  }
  EXPECT_THAT(run_topos({"--help"}).out, HasSubstr("Example:\n  topos run"));
  EXPECT_THAT(run_topos({"--version"}).out, ContainsRegex("^topos [0-9.]+ \\(numerics [0-9]+\\)"));
}

}  // namespace
}  // namespace topos::test
