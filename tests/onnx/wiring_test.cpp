// Nodes in any order, and inputs that declare no shape.

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::test::onnx {
namespace {

/// y = -(x x) - x if the sum of x is positive, and else x x. Only a body reads `square` and
/// `minus`.
Names branching_nodes() {
  const std::string then_branch =
      node("Add", {"negated", "minus"}, {"r"}) + node("Neg", {"square"}, {"negated"}) + output("r");
  return {node("If", {"positive"}, {"y"},
               graph_attribute("then_branch", then_branch) +
                   graph_attribute("else_branch", output("square"))),
          node("Greater", {"total", "zero"}, {"positive"}), node("ReduceSum", {"x"}, {"total"}),
          node("Mul", {"x", "x"}, {"square"}), node("Neg", {"x"}, {"minus"})};
}

std::string branching_graph(const Names& nodes) {
  return std::accumulate(nodes.begin(), nodes.end(),
                         input("x", {2}) + initializer("zero", scalar(0.F)) + output("y"));
}

using OnnxWiringOnDevices = OnnxDeviceTest;

TEST_P(OnnxWiringOnDevices, NodesRunAfterWhatTheyAndTheirBodiesRead) {
  const io::Model model = load(model_message(branching_graph(branching_nodes())));
  EXPECT_THAT(model({{"x", tensor<float>({2, 3}, {2})}}).at("y").to_vector<float>(),
              testing::ElementsAreArray({-6, -12}));
}

TEST_P(OnnxWiringOnDevices, AnInputWithNoDeclaredShapeTakesAny) {
  const io::Model model =
      load(model_message(shapeless_input("x") + node("Neg", {"x"}, {"y"}) + output("y")));
  for (const Shape& shape : {Shape(), Shape({2, 1, 3})}) {
    const Tensor y = model({{"x", ones(shape)}}).at("y");
    EXPECT_EQ(y.shape(), shape);
    EXPECT_THAT(y.to_vector<float>(), testing::Each(-1));
  }
}

TOPOS_ON_SETUPS(OnnxWiringOnDevices, all_setups());

class OnnxWiring : public OnnxTest {};

TEST_F(OnnxWiring, EveryOrderOfTheNodesGivesOneResult) {
  Names nodes = branching_nodes();
  std::ranges::sort(nodes);
  do {
    const io::Model model = load(branching_graph(nodes)).to("reference");
    ASSERT_THAT(model({{"x", tensor<float>({2, 3}, {2})}}).at("y").to_vector<float>(),
                testing::ElementsAreArray({-6, -12}));
  } while (std::ranges::next_permutation(nodes).found);
}

TEST_F(OnnxWiring, ALongChainInReverseIsSorted) {
  constexpr int kLength = 20'000;
  std::string graph = input("0", {1}) + output(std::to_string(kLength));
  for (int i = kLength; i > 0; --i)
    graph += node("Identity", {std::to_string(i - 1)}, {std::to_string(i)});
  EXPECT_EQ(load(graph)({{"0", ones({1})}}).begin()->second.item<float>(), 1);
}

TEST_F(OnnxWiring, ACycleNamesOneOfItsNodes) {
  const auto refusal = [&](const std::string& nodes) {
    return thrown([&] { load(input("x", {1}) + nodes + output("y")); });
  };
  EXPECT_THAT(refusal(node("Relu", {"y"}, {"y"})),
              testing::HasSubstr("m.onnx: node 0 (Relu): the graph has a cycle"));
  EXPECT_THAT(refusal(node("Neg", {"a"}, {"y"}) + node("Add", {"x", "b"}, {"a"}) +
                      node("Relu", {"a"}, {"b"})),
              testing::HasSubstr("node 1 (Add): the graph has a cycle"));
  const std::string branch = node("Neg", {"y"}, {"r"}) + output("r");
  EXPECT_THAT(refusal(node(
                  "If", {"x"}, {"y"},
                  graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch))),
              testing::HasSubstr("node 0 (If): the graph has a cycle"));
}

TEST_F(OnnxWiring, AnInputWithNoDeclaredShapeKeepsItsDTypeAndIsNotGuessed) {
  const io::Model model = load(shapeless_input("x") + input("scalar", {}) +
                               node("Add", {"x", "scalar"}, {"y"}) + output("y"));
  EXPECT_EQ(io::to_string(model.inputs().front()), "x: f32[...]");
  EXPECT_THAT(model.dynamic_dimensions(), testing::IsEmpty());
  EXPECT_THAT(thrown([&] { model({{"x", iota(2)}, {"scalar", ones({})}}); }),
              testing::HasSubstr("expected the input x: f32[...], found i64[2]"));
  EXPECT_THAT(thrown([&] { model({{"x", ones({2})}, {"scalar", ones({2})}}); }),
              testing::HasSubstr("expected the input scalar: f32[]"));
  EXPECT_THAT(thrown([&] { model.generate_inputs({}); }), testing::HasSubstr("no declared shape"));
}

}  // namespace
}  // namespace topos::test::onnx
