#include <algorithm>

#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "topos/model.hpp"

namespace topos::test {
namespace {

constexpr int kBadInput = 2;
constexpr int kFault = 3;

class CommandErrors : public testing::Test {
 protected:
  /// Expects `status`, one line that has `cause`, no report and no file.
  void expect_failure(const Words& arguments, int status, const std::string& cause,
                      const std::string& setup = "true") {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Outcome outcome = run_topos(arguments, setup);
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err,
                testing::AllOf(testing::StartsWith("topos: "), testing::HasSubstr(cause)));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outputs.names(), testing::IsEmpty());
  }

  Words run(const std::string& model, const Words& options = {}) const {
    return Words{"run", model, "--json", "--output", outputs / "y.npy"} + options;
  }

  Scratch inputs;
  Scratch outputs;
  std::string small = "random:32x1";
};

TEST_F(CommandErrors, Usage) {
  expect_failure({}, kBadInput, "expected a command");
  expect_failure({"walk"}, kBadInput, "walk");
  expect_failure({"run"}, kBadInput, "MODEL is required; see `topos run --help`");
  expect_failure(run(small, {"--batch", "0"}), kBadInput,
                 "--batch: expected a whole number from 1");
  expect_failure(run(small, {"--bias", "-0,3"}), kBadInput, "found \"-0,3\"");
  expect_failure(run(small, {"--layers", "2"}), kBadInput, "cannot take 2 layers");
  expect_failure(run(small, {"--numerics", "quick"}), kBadInput, "expected exact or fast");
  expect_failure(run(small, {"--device", "tpu"}), kBadInput, "tpu");
  expect_failure(run(small), kBadInput, "TOPOS_DEVICE", "export TOPOS_DEVICE=tpu");
  expect_failure(run("random:32"), kBadInput, "expected a width and a depth");
  expect_failure({"plan", small, "--format", "svg"}, kBadInput, "expected text or dot");
  expect_failure({"run", small, "--output", outputs / "y.csv"}, kBadInput, ".npy or .safetensors");
}

TEST_F(CommandErrors, OptionsThatDoNotApply) {
  const std::string x = inputs.write("x.tsv", "1\t1\t1\n");
  expect_failure(run(small, {"--input", x, "--batch", "4"}), kBadInput, "excludes");
  expect_failure(run(small, {"--input", x, "--input", x}), kBadInput, "the model takes 1");
  expect_failure(run(small, {"--input", "z=" + x}), kBadInput, "no input \"z\"");
  expect_failure(run(small, {"--device", "cpu", "--device", "reference"}), kBadInput, "--device");
  expect_failure(run(small, {"--junit", outputs / "r.xml"}), kBadInput, "--junit");
  expect_failure({"bench", small, "--check"}, kBadInput, "--check");
}

TEST_F(CommandErrors, MissingAndMalformedFiles) {
  expect_failure(run(inputs / "absent"), kBadInput, "absent: ");
  expect_failure(run(small, {"--input", inputs / "absent.npy"}), kBadInput,
                 "absent.npy: cannot read");
  expect_failure(run(small, {"--input", inputs.write("x.npy", "text")}), kBadInput, "x.npy: ");
  inputs.write("net/n4-l7.tsv", "1\t1\t1\n2\t2\n");
  expect_failure(run(inputs / "net"), kBadInput,
                 "n4-l7.tsv:2: expected a row, a column and a value, found 2 fields");
}

TEST_F(CommandErrors, MismatchedShapes) {
  const std::string wrong = inputs / "wrong.npy";
  io::save_tensor(wrong, tensor<float>({1, 2}, {1, 2}));
  expect_failure(run(small, {"--input", wrong}), kBadInput,
                 "wrong.npy: model: expected the input x: f32[batch, 32], found f32[1, 2]");
  expect_failure(run(small, {"--input", inputs.write("x.tsv", "1\t33\t1\n")}), kBadInput,
                 "x.tsv:1: expected a column from 1 to 32");
  expect_failure({"check", small, "--expect", wrong, "--junit", outputs / "r.xml"}, kBadInput,
                 "y: f32[1024, 32], found f32[1, 2]");
}

TEST_F(CommandErrors, AValueThatTheModelsDTypeCannotHold) {
  io::save_tensor(inputs / "x.npy", tensor<double>({0.1, 1e39}, {1, 2}));
  expect_failure(run(small, {"--input", inputs / "x.npy"}), kBadInput,
                 "x.npy: the input \"x\" is f32, which cannot hold element 1, 1e+39");
}

TEST_F(CommandErrors, AbsentDevices) {
  expect_failure(run(small, {"--device", "cuda:99"}), kFault, "cuda:99");
  expect_failure({"devices", "--device", "hip:99"}, kFault, "hip:99");
  expect_failure({"check", small, "--device", "cpu", "--require", "gpu"}, kFault, "--require gpu");
}

TEST_F(CommandErrors, ExhaustedMemory) {
  expect_failure(run("random:16777216x100000"), kFault, "out of memory");
#ifndef __SANITIZE_ADDRESS__  // The sanitizer cannot start under a limit on address space.
  const std::string limit = "export OMP_NUM_THREADS=2 && ulimit -v 500000";
  expect_failure(run(small, {"--batch", "100000000"}), kFault, "out of memory", limit);
  expect_failure(run("random:4194304x1"), kFault, "out of memory", limit);
#endif
}

TEST_F(CommandErrors, AMemoryLimit) {
  // The input alone has 131,072 bytes.
  expect_failure(run(small, {"--memory-limit", "0.1 MB"}), kFault, "a limit of 100000");
  expect_failure(run(small, {"--memory-limit", "100KiB", "--device", "emu32"}), kFault,
                 "emu32: its memory is limited to 102400 bytes");
  expect_failure({"check", small, "--memory-limit", "99k", "--device", "cpu"}, kFault,
                 "a limit of 99000");
  for (const char* size : {"", "0", "-1G", "G", "2i", "1,5G", "nan", "1e30"})
    expect_failure(run(small, {"--memory-limit", size}), kBadInput, "--memory-limit");
}

TEST_F(CommandErrors, AnUnwritableFileIsFoundBeforeTheModelIsRead) {
  const std::string absent = inputs / "absent";
  expect_failure({"run", absent, "--output", outputs / "no/y.npy"}, kFault, "y.npy: cannot write");
  expect_failure({"check", absent, "--junit", outputs / "no/r.xml"}, kFault, "r.xml: cannot write");
  expect_failure({"bench", absent, "--trace", outputs / "no/t.json"}, kFault,
                 "t.json: cannot write");
}

TEST_F(CommandErrors, AWriteThatFailsMidwayLeavesNoFile) {
  expect_failure(run(small), kFault, "y.npy: cannot write", "ulimit -f 8");
  expect_failure({"run", small}, kFault, "standard output: cannot write", "exec 1>&-");
}

}  // namespace
}  // namespace topos::test
