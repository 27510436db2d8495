#include "tests/cli/command.hpp"

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"

namespace topos::test::onnx {
namespace {

class OnnxCommands : public OnnxTest {
 protected:
  const std::string model =
      save(input("x", {"batch", 2}) + initializer("w", tensor<float>({1, -1, 2, -2}, {2, 2})) +
           node("MatMul", {"x", "w"}, {"product"}) + node("ReduceMax", {"product"}, {"y"}) +
           output("y"));
};

TEST_F(OnnxCommands, RunReadsAnOnnxTensorAndSavesTheResult) {
  const std::string x = folder.write("x.pb", tensor_message(tensor<float>({3, 4}, {1, 2})));
  const Fields report =
      run_json({"run", model, "--input", x, "--output", folder / "y.npy", "--check"});
  EXPECT_EQ(report["/check/ok"], "true");
  EXPECT_EQ(report["/weights"], "4");
  EXPECT_EQ(io::load_tensor(folder / "y.npy").item<float>(), 11);
}

TEST_F(OnnxCommands, EveryCommandTakesGeneratedInputs) {
  for (const std::string command : {"run", "check", "bench", "plan"}) {
    const Words words{command, model, "--device", "cpu"};
    EXPECT_THAT(run_json(words).list("/inputs/0/shape"), testing::ElementsAreArray({"1", "2"}));
    const Outcome outcome = run_topos(test::operator+(words, {"--batch", "3"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, testing::Not(testing::HasSubstr("alive")));
  }
}

TEST_F(OnnxCommands, AnInputWithNoDeclaredShapeTakesItsFiles) {
  const std::string open = save(shapeless_input("x") + shapeless_input("scale") +
                                node("Mul", {"x", "scale"}, {"y"}) + output("y"));
  const std::string x = folder.write("x.pb", tensor_message(tensor<float>({1, 2, 3}, {3, 1})));
  const std::string scale = folder.write("scale.pb", tensor_message(scalar(2.F)));
  for (const char* devices : {"cpu", "cpu,cpu:1"}) {
    run_json({"run", open, "--input", x, "--input", scale, "--device", devices, "--check",
              "--output", folder / "y.npy"});
    EXPECT_THAT(io::load_tensor(folder / "y.npy").to_vector<float>(),
                testing::ElementsAreArray({2, 4, 6}));
  }
  const Outcome outcome = run_topos({"run", open});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr(R"("x" has no declared shape)"));
}

TEST_F(OnnxCommands, OptionsOfSparseNetworksAreRefused) {
  const Outcome outcome = run_topos({"run", model, "--bias", "1"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("options of sparse networks"));
}

}  // namespace
}  // namespace topos::test::onnx
