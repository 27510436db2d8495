// Operators at the edges of their definitions.

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::test::onnx {
namespace {

using OnnxEdges = OnnxDeviceTest;

TEST_P(OnnxEdges, PadsRemoveAtOneEndAndAddAtTheOther) {
  struct Case {
    std::string mode;
    std::vector<std::int64_t> pads;
    std::vector<float> expected;
  };
  // Reflections and edges are NumPy's of the whole axis, then cropped. Wraps are ONNX Runtime's.
  const std::vector<Case> cases{
      {"reflect", {-3, 3}, {3, 2, 1, 0}}, {"reflect", {3, -2}, {3, 2, 1, 0, 1}},
      {"reflect", {-5, 5}, {1, 0, 1, 2}}, {"reflect", {-1, -1}, {1, 2}},
      {"edge", {-3, 2}, {3, 3, 3}},       {"edge", {2, -4}, {0, 0}},
      {"wrap", {-2, 3}, {2, 3, 2, 3, 2}}, {"wrap", {2, -1}, {1, 2, 0, 1, 2}}};
  std::string graph = input("x", {4});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string name = std::to_string(i);
    graph += initializer("pads" + name, integers(cases[i].pads)) + output(name) +
             node("Pad", {"x", "pads" + name}, {name}, attribute("mode", cases[i].mode));
  }
  const io::NamedTensors results = load(model_message(graph))({{"x", iota(4, DType::f32)}});
  for (std::size_t i = 0; i < cases.size(); ++i)
    EXPECT_EQ(results.at(std::to_string(i)).to_vector<float>(), cases[i].expected) << i;
}

TEST_P(OnnxEdges, PadsCannotWrapWhatTheyRemovedWhole) {
  const io::Model model = load(
      model_message(input("x", {4}) + initializer("pads", integers({-4, 2})) +
                    node("Pad", {"x", "pads"}, {"y"}, attribute("mode", "wrap")) + output("y")));
  EXPECT_THAT(thrown([&] { model({{"x", ones({4})}}); }), testing::HasSubstr("no element to pad"));
}

TEST_P(OnnxEdges, TopKGivesATieOfZerosToTheLowerIndex) {
  const io::Model model = load(model_message(input("x", {4}) + initializer("k", integers({3})) +
                                             node("TopK", {"x", "k"}, {"y", "at"}) + output("y") +
                                             output("at", kInt64)));
  const io::NamedTensors top = model({{"x", tensor<float>({-0.F, 0, 1, 0}, {4})}});
  EXPECT_THAT(top.at("at").to_vector<std::int64_t>(), testing::ElementsAreArray({2, 0, 1}));
  EXPECT_EQ(raw_bytes(top.at("y")), raw_bytes(tensor<float>({1, -0.F, 0}, {3})));
}

TOPOS_ON_SETUPS(OnnxEdges, all_setups());

}  // namespace
}  // namespace topos::test::onnx
