// `topos` on several devices and on several ranks.

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/transport/jobs.hpp"
#include "topos/random.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

/// Seven records divide evenly among no number of devices here.
const Words kNetwork{"random:64x3", "--batch", "7"};

/// A small classifier with two inputs, of which only the first has a batch.
Words classifier(const Scratch& folder) {
  using namespace onnx;
  const std::vector<Tensor> keys = random::split(random::key(1));
  const std::string graph =
      input("x", {"batch", 2, 6, 6}) + input("shift", {5}) +
      initializer("filters", random::normal(keys[0], {4, 2, 3, 3})) +
      initializer("head", random::normal(keys[1], {16, 5})) +
      node("Conv", {"x", "filters"}, {"a"}) + node("Relu", {"a"}, {"b"}) +
      node("MaxPool", {"b"}, {"c"},
           list_attribute("kernel_shape", {2, 2}) + list_attribute("strides", {2, 2})) +
      node("Flatten", {"c"}, {"d"}) + node("Gemm", {"d", "head", "shift"}, {"e"}) +
      node("Softmax", {"e"}, {"y"}) + output("y");
  return {folder.write("classifier.onnx", model_message(graph)), "--batch", "3"};
}

Fields run_on(const std::string& list, const Words& model, const std::string& setup = "true") {
  return run_json(Words{"run", "--device", list} + model, setup);
}

TEST(DeviceLists, GiveTheOneDeviceDigest) {
  const Scratch folder;
  for (const Words& model : {kNetwork, classifier(folder)}) {
    const Fields alone = run_on("reference", model);
    for (const char* list : {"cpu", "cpu,cpu:1", "cpu:2,cpu,cpu:1", "cpu,cpu:1,cpu:2,cpu:3"}) {
      const Fields split = run_on(list, model);
      EXPECT_EQ(split["/device"], list);
      EXPECT_EQ(split["/digest"], alone["/digest"]) << list;
    }
  }
}

TEST(DeviceLists, CountTheWorkOfEveryDevice) {
  const Fields report = run_json(Words{"bench", "--device", "cpu:0,cpu:1"} + kNetwork);
  EXPECT_EQ(report["/executed_edges"], report["/nominal_edges"]);
}

TEST(DeviceLists, AreCheckedEachAsAWhole) {
  const Fields report = run_json(Words{"check", "--device", "emu32,emu64", "--device", "cpu:1,cpu",
                                       "--device", "cpu:1,cpu:0", "random:64x1", "--batch", "4"});
  EXPECT_THAT(report.list("/devices", "/device"), ElementsAreArray({"emu32,emu64", "cpu:1,cpu"}));
  EXPECT_THAT(report.list("/devices", "/emulated"), ElementsAreArray({"true", "false"}));
  EXPECT_THAT(report.list("/devices", "/digest"), testing::Each(report["/expected_digest"]));
}

TEST(DeviceLists, ThatAreWrongAreNamed) {
  for (const auto& [list, status, message] : {std::tuple{"cpu,cpu:0", 2, "cpu"},
                                              {"cpu,", 2, "found \"\""},
                                              {"cpu,cuda:99", 3, "cuda:99 is absent"},
                                              {"cpu@0,cpu@1", 3, "mpirun -n 2"}}) {
    const Outcome outcome = run_topos(Words{"run", "--device", list} + kNetwork);
    EXPECT_EQ(outcome.status, status) << list;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

using RankCommands = JobTest;

TEST_F(RankCommands, GiveTheOneDeviceDigestInOneReport) {
  const Scratch folder;
  const Words model = classifier(folder);
  const Fields alone = run_on("reference", model);
  for (const int ranks : {2, 4})
    EXPECT_EQ(run_on("cpu", model, on_ranks(ranks))["/digest"], alone["/digest"]) << ranks;

  const std::string expected = run_on("reference", kNetwork)["/digest"];
  EXPECT_EQ(run_on("cpu", kNetwork, on_ranks(1))["/digest"], expected);
  const Fields timed = run_json(Words{"bench"} + kNetwork, on_ranks(3));
  EXPECT_EQ(timed["/device"], "cpu@0,cpu@1,cpu@2");
  EXPECT_EQ(timed["/digest"], expected);
  EXPECT_EQ(timed["/executed_edges"], timed["/nominal_edges"]);
  const Fields checked =
      run_json(Words{"check", "--device", "cpu:0,cpu:1"} + kNetwork, on_ranks(2));
  EXPECT_THAT(checked.list("/devices", "/device"),
              ElementsAreArray({"cpu@0,cpu:1@0,cpu@1,cpu:1@1"}));
  EXPECT_EQ(checked["/devices/0/digest"], expected);
}

TEST_F(RankCommands, WriteTheOneDeviceFile) {
  const Scratch folder;
  run_on("cpu", kNetwork + Words{"--output", folder / "alone.npy"});
  run_on("cpu", kNetwork + Words{"--output", folder / "split.npy", "--check"}, on_ranks(2));
  EXPECT_THAT(folder.names(), ElementsAreArray({"alone.npy", "split.npy"}));
  EXPECT_EQ(folder.read("split.npy"), folder.read("alone.npy"));
}

TEST_F(RankCommands, NameARankWhoseModelOrOptionsDiffer) {
  using namespace onnx;
  const Scratch folder;
  const auto save = [&](const std::string& name, float weight, const std::string& op) {
    return folder.write(
        name, model_message(input("x", {"batch", 2}) + initializer("ids", integers({1, 0})) +
                            initializer("w", tensor<float>({1, weight}, {2})) +
                            node("Gather", {"x", "ids"}, {"picked"}, attribute("axis", 1)) +
                            node(op, {"picked", "w"}, {"y"}) + output("y")));
  };
  const std::string model = save("model.onnx", 2, "Mul");
  const std::string x =
      folder.write("x.pb", tensor_message(tensor(std::vector<float>(6, 1), {3, 2})));
  // The last of three ranks has a command line of its own.
  const auto run_beside = [&](const Words& own) {
    return run_topos(Words{"run", model, "--input", x, "--output", folder / "y.npy", ":", "-n", "1",
                           this_program().replace_filename("topos"), "run"} +
                         own,
                     on_ranks(2));
  };
  const std::string other_x =
      folder.write("other.pb", tensor_message(tensor(std::vector<float>(6), {3, 2})));
  for (const auto& [own, cause] : std::vector<std::pair<Words, std::string>>{
           {{save("weight.onnx", 3, "Mul"), "--input", x}, "a weight"},
           {{save("operator.onnx", 2, "Add"), "--input", x}, "its program"},
           {{model, "--input", other_x}, "a weight, input"},
           {{model, "--input", x, "--numerics", "fast"}, "its program or its numerics"}}) {
    const Outcome outcome = run_beside(own);
    EXPECT_EQ(outcome.status, 3) << cause;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("rank 2 differs from rank 0 in " + cause));
    EXPECT_FALSE(std::filesystem::exists(folder / "y.npy"));
  }
  const Outcome copied = run_beside({save("copy.onnx", 2, "Mul"), "--input", x});
  EXPECT_EQ(copied.status, 0) << copied.err;
}

TEST_F(RankCommands, LeaveNoFileWhenOneRankFailsOrDies) {
  // The script stands between mpirun and the second rank.
  const auto run_with = [](const std::string& mishap, const Scratch& folder) {
    return run_topos(
        {"run", "random:1024x30", "--batch", "20000", "--device", "reference", "--output",
         folder / "y.npy"},
        fmt::format(R"(set -- sh -c '[ $OMPI_COMM_WORLD_RANK = 0 ] || {}; exec "$@"' sh "$@"; {})",
                    mishap, on_ranks(2)));
  };
  const Scratch folder;
  const Outcome failed = run_with(R"(set -- "$@" --layers 31)", folder);
  EXPECT_EQ(failed.out, "");
  EXPECT_THAT(failed.status, testing::AnyOf(2, 3));
  EXPECT_THAT(failed.err, testing::AllOfArray({HasSubstr("on rank 1: "), HasSubstr("31")}));

  const Outcome killed = run_with("ulimit -t 1", folder);
  EXPECT_GT(killed.status, 128);
  EXPECT_THAT(killed.out + killed.err, testing::ContainsRegex("rank 1 .*signal"));
  EXPECT_THAT(folder.names(), testing::IsEmpty());
}

}  // namespace
}  // namespace topos::test
