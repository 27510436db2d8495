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
    EXPECT_THAT(run_json(words).list("/inputs/0/shape"), testing::ElementsAre("1", "2"));
    const Outcome outcome = run_topos(test::operator+(words, {"--batch", "3"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, testing::Not(testing::HasSubstr("alive")));
  }
}

TEST_F(OnnxCommands, OptionsOfSparseNetworksAreRefused) {
  const Outcome outcome = run_topos({"run", model, "--bias", "1"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("options of sparse networks"));
}

}  // namespace
}  // namespace topos::test::onnx
