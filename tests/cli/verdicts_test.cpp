// A check passes only if it has compared something, and with the right results.

#include <cmath>

#include <gmock/gmock.h>

#include "io/formats/sealed.hpp"
#include "tests/cli/altered_compiler.hpp"
#include "tests/cli/command.hpp"
#include "tests/programs/released_files.hpp"
#include "tests/support/require.hpp"
#include "tests/transport/jobs.hpp"
#include "topos/conformance.hpp"
#include "topos/export.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::AllOfArray;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

class Verdicts : public testing::Test {
 protected:
  template <class Function>
  std::string program(const std::string& name, Function function) const {
    const io::Model model = io::trace_model(function, tensor<float>({1, 2}, {2}));
    io::save_model(scratch / name, model, {.keeps_inputs = true});
    return scratch / name;
  }

  void save(const Words& model) const { run_json(Words{"run", "--output", saved} + model); }
  Words expecting(const Words& model) const {
    return Words{"check", "--device", "cpu", "--expect", saved} + model;
  }

  void expect_refusal(const Words& model, const std::string& reason) const {
    const Outcome outcome = run_topos(expecting(model));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, AllOfArray({HasSubstr(saved + ": "), HasSubstr(reason)}));
  }

  void expect_inconclusive(const Words& check, const std::string& reason) const {
    const Outcome text = run_topos(check + Words{"--junit", scratch / "r.xml"});
    EXPECT_EQ(text.status, 5);
    EXPECT_THAT(text.err, AllOfArray({HasSubstr("inconclusive"), HasSubstr(reason)}));
    EXPECT_THAT(text.out, AllOf(HasSubstr("INCONCLUSIVE"), Not(HasSubstr(" ok"))));
    EXPECT_THAT(scratch.read("r.xml"), HasSubstr("<failure message=\"inconclusive: "));
    const Fields json(run_topos(check + Words{"--json"}).out);
    EXPECT_EQ(json["/ok"], "false");
    EXPECT_EQ(json["/devices/0/ok"], "false");
    EXPECT_THAT(json["/devices/0/inconclusive"], HasSubstr(reason));
  }

  Scratch scratch;
  std::string saved = scratch / "y.safetensors";
  /// No record outlives its first layer.
  Words dead{"random:32x3", "--batch", "4", "--bias", "-100"};
};

TEST_F(Verdicts, ANetworkThatDiesIsCheckedWhereItDies) {
  const Fields run = run_json(Words{"run", "--check"} + dead);
  EXPECT_EQ(run["/alive"], "0");
  EXPECT_EQ(run["/check/witnesses"], "1");
  const Fields check =
      run_json(Words{"check", "--device", "cpu", "--device", "cpu:0,cpu:1"} + dead);
  EXPECT_EQ(check["/ok"], "true");
  EXPECT_THAT(check.list("/devices", "/witnesses"), Each("1"));
}

TEST_F(Verdicts, AWrongKernelIsFoundBehindResultsOfZero) {
  if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  const std::string model = program("a.topos", [](Tensor x) { return relu(x / 4 - 10); });
  const std::string planted = with_filtered_kernels(scratch, "sed 's/::divide(/::multiply(/g'");
  const Outcome found = run_topos({"check", model, "--device", "emu32", "--json"}, planted);
  EXPECT_EQ(found.status, 1);
  EXPECT_THAT(found.err,
              AllOfArray({HasSubstr("the subtract of equation"), HasSubstr("is -6; expected -9.75"),
                          HasSubstr("divide f32[2]")}));
  EXPECT_EQ(Fields(found.out)["/devices/0/digest"], Fields(found.out)["/expected_digest"]);
}

TEST_F(Verdicts, AFailedRequireIsReportedOnceAndAgainstWhatCausedIt) {
  if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  const std::string model = program("a.topos", [](Tensor x) {
    require(x / 4 < 1, "it is small");
    return -x;
  });
  const Words bad{model, "--input", scratch.write("x.csv", "1,9\n")};
  for (const char* command : {"run", "check", "bench"}) {
    const Outcome refused = run_topos(Words{command, "--device", "emu32"} + bad);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, testing::MatchesRegex("topos: [^\n]*it is small[^\n]*\n"));
  }

  const std::string planted = with_filtered_kernels(scratch, "sed 's/::divide(/::multiply(/g'");
  const Outcome found =
      run_topos({"check", model, "--device", "emu32", "--device", "cpu", "--json"}, planted);
  EXPECT_EQ(found.status, 3);
  EXPECT_THAT(found.err, AllOfArray({HasSubstr("emu32 failed"), HasSubstr("it is small")}));
  EXPECT_THAT(Fields(found.out).list("/devices", "/ok"),
              testing::ElementsAreArray({"false", "true"}));
}

TEST_F(Verdicts, ResultsWithNoFiniteNumberButZeroAreInconclusive) {
  for (const Tensor& x : {zeros({2, 32}), full({2, 32}, NAN), zeros({0, 32})}) {
    io::save_tensor(scratch / "x.npy", x);
    const Words model{"random:32x2", "--bias", "-1", "--input", scratch / "x.npy"};
    expect_inconclusive(Words{"check", "--device", "cpu"} + model, "no finite number but zero");
    const Outcome run = run_topos(Words{"run", "--check", "--json"} + model);
    EXPECT_EQ(run.status, 5);
    EXPECT_EQ(Fields(run.out)["/check/ok"], "false");
  }
}

TEST_F(Verdicts, TheReferenceAloneOrAnOfflineDeviceIsNoCheck) {
  const Words alone{"--device", "reference"};
  expect_inconclusive(Words{"check", "random:32x1"} + alone, "only with itself");
  expect_inconclusive(Words{"check", "--random", "2", "--failures", scratch.path()} + alone,
                      "only with itself");
  EXPECT_EQ(run_topos(Words{"run", "random:32x1", "--check"} + alone).status, 5);
  EXPECT_EQ(run_topos({"check", "--random", "0"}).status, 2);
  if (has_emu32()) {
    EXPECT_THAT(run_topos({"check", "random:32x1", "--device", "offline:emu32"}).err,
                HasSubstr("no card to check"));
  }
}

TEST_F(Verdicts, RandomProgramsWithoutElementsAreInconclusive) {
  const auto is_empty = [](const io::Port& port) {
    return std::ranges::count(port.shape, io::Dimension(std::int64_t{0})) > 0;
  };
  std::uint64_t seed = 0;
  for (;; ++seed) {
    const io::Model model = io::random_model(seed);
    if (std::ranges::all_of(model.outputs(), is_empty)) break;
  }
  expect_inconclusive({"check", "--random", "1", "--seed", std::to_string(seed), "--device", "cpu",
                       "--failures", scratch.path()},
                      "check more programs");
}

TEST_F(Verdicts, SavedResultsOfAnotherNetworkOrOtherInputsAreRefused) {
  save(dead);
  EXPECT_EQ(run_json(expecting(dead))["/devices/0/witnesses"], "1");
  expect_refusal(dead + Words{"--layers", "2"}, "another model");
  expect_refusal(dead + Words{"--cap", "1"}, "another model");
  io::save_tensor(scratch / "x.npy", ones({4, 32}));
  expect_refusal({"random:32x3", "--bias", "-100", "--input", scratch / "x.npy"}, "other inputs");

  run_json(Words{"convert"} + dead + Words{scratch / "same.topos"});
  EXPECT_EQ(run_json(expecting({scratch / "same.topos"}))["/ok"], "true");
}

TEST_F(Verdicts, SavedResultsKeepTheirOriginThroughAPipe) {
  save(dead);
  const Words check = Words{"check", "--device", "cpu", "--expect-format", "safetensors"} + dead;
  const std::string piped = R"(set -- sh -c 'cat "$0" | "$@"' )" + saved + R"( "$@")";
  for (const char* name : {"-", "/dev/stdin"}) {
    EXPECT_EQ(run_json(check + Words{"--expect", name}, piped)["/ok"], "true");
    const Outcome other = run_topos(check + Words{"--expect", name, "--layers", "2"}, piped);
    EXPECT_EQ(other.status, 2);
    EXPECT_THAT(other.err, HasSubstr("another model"));
  }
}

TEST_F(Verdicts, AProgramIsKnownByWhatItComputes) {
  const std::string first = program("a.topos", [](Tensor x) { return sqrt(x - 5); });
  save({first, "--device", "reference"});
  expect_refusal({program("b.topos", [](Tensor x) { return log(x - 5); })}, "another model");
  expect_refusal({program("a.topos", [](Tensor x) { return sqrt(x - 6); })}, "another model");

  // Without its inputs the file has other bytes, and is the same model.
  io::save_tensor(scratch / "x.npy", tensor<double>({1, 2}, {2}));
  io::save_model(scratch / "c.topos",
                 io::trace_model([](Tensor x) { return sqrt(x - 5); }, ones({2})));
  EXPECT_EQ(run_json(expecting({scratch / "c.topos", "--input", scratch / "x.npy"}))["/ok"],
            "true");
}

TEST_F(Verdicts, SavedResultsThatWereAlteredOrAreOfOtherNumericsAreRefused) {
  const Words model{"random:32x1", "--batch", "2"};
  save(model);
  const std::string whole = scratch.read("y.safetensors");
  io::InputFile file(saved);
  io::Facts facts = io::read_seal(file, "results").value();
  facts.at("numerics_version") = std::to_string(kNumericsVersion + 1);
  io::write_sealed(saved, "results", io::load_tensors(saved), facts);
  expect_refusal(model, "numerics version");

  for (const std::size_t at : {whole.size() - 4, whole.find("checksum"), whole.find("model")}) {
    std::string changed = whole;
    changed[at] ^= 1;
    scratch.write("y.safetensors", changed);
    expect_refusal(model + Words{"--numerics", "fast"}, "its checksum is wrong");
  }
}

TEST_F(Verdicts, ResultsThatRecordNothingCompareIfTheySaySomething) {
  const Words model{released_file(scratch, "network.topos"), "--input",
                    scratch.write("x.tsv", "2\t1\t1\n3\t2\t5\n")};
  for (const char* name : {"results.safetensors", "results.npy"}) {
    saved = released_file(scratch, name);
    EXPECT_EQ(run_json(expecting(model))["/ok"], "true");
    EXPECT_EQ(run_topos(expecting(model + Words{"--cap", "9"})).status, 1);
  }
  save(dead);
  expect_inconclusive(expecting(dead + Words{"--layers", "2"}), "do not record their model");
}

using RankVerdicts = JobTest;

TEST_F(RankVerdicts, EveryRankComputesItsPartOfAWitness) {
  const Words run{"run", "--check", "random:32x3", "--batch", "4", "--bias", "-100"};
  const Fields report = run_json(run, on_ranks(2));
  EXPECT_EQ(report["/device"], "cpu@0,cpu@1");
  EXPECT_EQ(report["/check/witnesses"], "1");
}

}  // namespace
}  // namespace topos::test
