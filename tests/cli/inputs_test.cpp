#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/packing.hpp"
#include "topos/export.hpp"
#include "topos/io.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

class CommandInputs : public testing::Test {
 protected:
  CommandInputs() {
    const auto difference = [](const io::NamedTensors& inputs) {
      return inputs.at("a") - cast(inputs.at("b"), DType::f32);
    };
    io::save_model(model, io::trace_model(difference, both));
  }

  std::vector<float> result(const Words& arguments, const std::string& setup = "true") {
    run_json(Words{"run", "--output", scratch / "y.npy"} + arguments, setup);
    return io::load_tensor(scratch / "y.npy").to_vector<float>();
  }
  std::string saved(const std::string& name, const io::NamedTensors& tensors) {
    io::save_tensors(scratch / name, tensors);
    return scratch / name;
  }
  static std::string from(const std::string& file) { return "exec <" + file; }

  Scratch scratch;
  const std::string model = scratch / "m.topos";
  const io::NamedTensors both{{"a", tensor<float>({5, 7}, {2})},
                              {"b", tensor<std::uint8_t>({1, 2}, {2})}};
};

TEST_F(CommandInputs, TensorsGoToTheInputsThatTheyAreNamedAfter) {
  const std::string all = saved("all.safetensors", both);
  const std::string a = saved("a.safetensors", {{"a", both.at("a")}});
  const std::string b = saved("b.safetensors", {{"b", both.at("b")}});
  EXPECT_THAT(result({model, "--input", all}), ElementsAreArray({4, 5}));
  EXPECT_THAT(result({model, "--input", all, "--input", all}), ElementsAreArray({4, 5}));
  EXPECT_THAT(result({model, "--input", b, "--input", a}), ElementsAreArray({4, 5}));
  EXPECT_THAT(result({model, "--input", a, "--input", a}), ElementsAreArray({0, 0}));
  EXPECT_THAT(result({model, "--input", all, "--input", "b=" + scratch.write("b.csv", "3\n3\n")}),
              ElementsAreArray({2, 4}));
  EXPECT_THAT(run_topos({"run", model, "--input", a}).err, HasSubstr("nothing for \"b\""));
}

TEST_F(CommandInputs, EachFileMayBeStandardInput) {
  const std::string all = saved("all.safetensors", both);
  const Words piped{model, "--input", "-", "--input-format", "safetensors"};
  EXPECT_THAT(result(piped, from(all)), ElementsAreArray({4, 5}));
  EXPECT_THAT(result({model, "--input", all, "--input", "b=-", "--input-format", "csv"},
                     from(scratch.write("b", gzipped("3,3\n")))),
              ElementsAreArray({2, 4}));
  EXPECT_THAT(result({"-", "--model-format", "topos", "--input", all}, from(model)),
              ElementsAreArray({4, 5}));
  for (const char* command : {"check", "bench", "plan"})
    run_json(Words{command, "--device", "cpu"} + piped, from(all));
  run_json({"check", model, "--device", "cpu", "--input", all, "--expect", "-", "--expect-format",
            "npy"},
           from(scratch / "y.npy"));
  EXPECT_THAT(run_topos({"run", model, "--input", "-"}, from(all)).err,
              HasSubstr("standard input: a pipe has no extension"));
}

TEST_F(CommandInputs, ASparseNetworkTakesScipysFilesAndTables) {
  scratch.write("net/l1.npz", npz_archive("csc_matrix"));
  EXPECT_THAT(result({scratch / "net", "--input", scratch.write("x.csv", "a,b,c,d\n4,2,9,1\n")}),
              ElementsAreArray({1, 1, 0, 8, 4, 0}));
}

}  // namespace
}  // namespace topos::test
