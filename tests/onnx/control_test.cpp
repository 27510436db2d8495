#include <cmath>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::test::onnx {
namespace {

class OnnxControl : public OnnxTest {
 protected:
  static std::string number(const std::string& name, std::int64_t value) {
    return initializer(name, scalar(value));
  }

  /// A Loop's body, with the carry `c` and the step's number `i`.
  static std::string body(const std::string& nodes) {
    return graph_attribute("body",
                           input("i", {}, kInt64) + input("go", {}) + input("c", {}) + nodes);
  }

  static std::vector<double> result(const io::Model& model, const io::NamedTensors& inputs,
                                    const std::string& name = "y") {
    return doubles(model(inputs).at(name));
  }

  static Tensor row(const std::vector<float>& values) {
    return tensor(values, {std::ssize(values)});
  }

  using Values = std::vector<double>;
};

TEST_F(OnnxControl, AnIfOnValuesRunsOneBranchAndHasItsGradient) {
  const io::Model model = load(
      input("x", {1}) + initializer("zero", scalar(0.F)) + node("Greater", {"x", "zero"}, {"p"}) +
      node("If", {"p"}, {"y"},
           graph_attribute("then_branch", node("Sqrt", {"x"}, {"r"}) + output("r")) +
               graph_attribute("else_branch", node("Neg", {"x"}, {"r"}) + output("r"))) +
      output("y"));
  const auto slope = grad([&](const Tensor& x) { return model({{"x", x}}).at("y"); });
  EXPECT_EQ(result(model, {{"x", row({4})}}), Values{2});
  EXPECT_EQ(doubles(slope(row({4}))), Values{0.25});
  EXPECT_EQ(doubles(slope(row({-4}))), Values{-1});
}

TEST_F(OnnxControl, AnIfOnAShapeIsConstantFoldedAndItsBranchesMayDiffer) {
  const io::Model model =
      load(input("x", {"n"}) + initializer("one", integers({1})) + node("Shape", {"x"}, {"s"}) +
           node("Equal", {"s", "one"}, {"p"}) +
           node("If", {"p"}, {"y"},
                graph_attribute("then_branch", node("Squeeze", {"x"}, {"r"}) + output("r")) +
                    graph_attribute("else_branch", node("Neg", {"x"}, {"r"}) + output("r"))) +
           output("y"));
  EXPECT_EQ(model.output_shapes({{"x", row({1})}}).at("y"), Shape());
  EXPECT_EQ(result(model, {{"x", row({1, 2})}}), (Values{-1, -2}));
  EXPECT_THAT(model.program({{"x", row({1, 2})}}).text, testing::Not(testing::HasSubstr("bool")));
}

TEST_F(OnnxControl, ACountedLoopIsOneScanWhateverItsLength) {
  const auto summing = [&](std::int64_t steps) {
    return load(input("x", {2}) + number("n", steps) +
                node("Loop", {"n", "", "x"}, {"y", "all"},
                     body(node("Add", {"c", "x"}, {"next"}) + output("go") + output("next") +
                          output("c"))) +
                output("y") + output("all"));
  };
  const io::NamedTensors x{{"x", row({1, 2})}};
  EXPECT_EQ(result(summing(3), x), (Values{4, 8}));
  EXPECT_EQ(result(summing(3), x, "all"), (Values{1, 2, 2, 4, 3, 6}));
  EXPECT_EQ(summing(0).output_shapes(x).at("all"), Shape({0, 2}));
  EXPECT_EQ(summing(100).program(x).text.size(), summing(900).program(x).text.size());
}

TEST_F(OnnxControl, ALoopEndsAtItsBoundOrItsConditionWhicheverComesFirst) {
  const std::string doubling = node("Add", {"c", "c"}, {"next"}) +
                               node("Less", {"next", "limit"}, {"more"}) + output("more") +
                               output("next");
  const std::string start = input("x", {1}) + input("n", {}, kInt64) +
                            initializer("limit", scalar(20.F)) +
                            node("Less", {"x", "limit"}, {"first"}) + output("y");
  const io::Model model = load(start + node("Loop", {"n", "first", "x"}, {"y"}, body(doubling)));
  const auto run = [&](float x, std::int64_t n) {
    return result(model, {{"x", row({x})}, {"n", scalar(n)}})[0];
  };
  EXPECT_EQ(run(3, 100), 24);
  EXPECT_EQ(run(3, 2), 12);
  EXPECT_EQ(run(3, -1), 3);
  EXPECT_EQ(run(50, 100), 50);

  const io::Model stacking =
      load(start + node("Loop", {"n", "first", "x"}, {"y", "all"}, body(doubling + output("c"))));
  EXPECT_THAT(thrown([&] { stacking({{"x", row({1})}, {"n", scalar<std::int64_t>(3)}}); }),
              testing::HasSubstr("(Loop): stacking the steps of a loop that may end early is not"));
}

TEST_F(OnnxControl, ALoopOverASequenceThatComputesAShapeLeavesNoEquation) {
  const io::Model model = load(
      input("x", {"a", "b", "c"}) + number("front", 0) + node("Shape", {"x"}, {"s"}) +
      node("SplitToSequence", {"s"}, {"lengths"}) + node("SequenceLength", {"lengths"}, {"n"}) +
      node("SequenceEmpty", {}, {"none"}, attribute("dtype", kInt64)) +
      node("Loop", {"n", "", "none"}, {"reversed"},
           body(node("SequenceAt", {"lengths", "i"}, {"length"}) +
                node("SequenceInsert", {"c", "length", "front"}, {"next"}) + output("go") +
                output("next"))) +
      node("ConcatFromSequence", {"reversed"}, {"shape"}, attribute("axis", 0)) +
      node("Reshape", {"x", "shape"}, {"y"}) + output("y"));
  const io::NamedTensors x{{"x", zeros({2, 3, 4})}};
  EXPECT_EQ(model.output_shapes(x).at("y"), Shape({4, 3, 2}));
  EXPECT_THAT(model.program(x).text, testing::Not(testing::HasSubstr("i64")));
}

TEST_F(OnnxControl, SequencesAreSplitEditedAndJoined) {
  const auto edited = [&](const Tensor& split, std::int64_t erased) {
    return result(
        load(input("x", {5}) + initializer("split", split) + number("at", erased) +
             node("SplitToSequence", {"x", "split"}, {"pieces"}) +
             node("SequenceErase", {"pieces", "at"}, {"fewer"}) +
             node("SequenceInsert", {"fewer", "x"}, {"more"}) +
             node("ConcatFromSequence", {"more"}, {"y"}, attribute("axis", -1)) + output("y")),
        {{"x", row({1, 2, 3, 4, 5})}});
  };
  EXPECT_EQ(edited(scalar<std::int64_t>(2), -2), (Values{1, 2, 5, 1, 2, 3, 4, 5}));
  EXPECT_EQ(edited(integers({4, 0, 1}), 0), (Values{5, 1, 2, 3, 4, 5}));
  EXPECT_THAT(thrown([&] { edited(integers({4, 1}), 2); }),
              testing::HasSubstr("no position 2 in a sequence of 2"));
  EXPECT_THAT(thrown([&] { edited(integers({4, 2}), 0); }),
              testing::HasSubstr("add up to 6, but the axis has 5"));
}

TEST_F(OnnxControl, ALoopWhoseCarryGrowsIsUnrolledUpToALimit) {
  const std::string append = node("Concat", {"c", "x"}, {"next"}, attribute("axis", 0));
  const io::Model growing =
      load(input("x", {1}) + number("n", 2) +
           node("Loop", {"n", "", "x"}, {"y"}, body(append + output("go") + output("next"))) +
           output("y"));
  EXPECT_EQ(result(growing, {{"x", row({7})}}), (Values{7, 7, 7}));

  const io::Model endless =
      load(node("SequenceEmpty", {}, {"none"}) +
           node("Loop", {"", "", "none"}, {"last"}, body(output("go") + output("c"))) +
           node("SequenceLength", {"last"}, {"y"}) + output("y", kInt64));
  EXPECT_THAT(thrown([&] { endless({}); }), testing::HasSubstr("unrolling more than 16384 steps"));
}

TEST_F(OnnxControl, AScanTakesItsAxesAndDirections) {
  const io::Model model =
      load(input("first", {2}) + input("x", {2, 3}) +
           node("Scan", {"first", "x"}, {"last", "y"},
                graph_attribute("body", input("c", {}) + input("r", {}) +
                                            node("Add", {"c", "r"}, {"next"}) + output("next") +
                                            output("next")) +
                    attribute("num_scan_inputs", 1) + list_attribute("scan_input_axes", {-1}) +
                    list_attribute("scan_input_directions", {1}) +
                    list_attribute("scan_output_axes", {1}) +
                    list_attribute("scan_output_directions", {1})) +
           output("y"));
  EXPECT_EQ(
      result(model, {{"first", row({0, 100})}, {"x", tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3})}}),
      (Values{6, 5, 3, 115, 111, 106}));
}

TEST_F(OnnxControl, ABidirectionalLayerRunsEachSequenceForItsOwnLength) {
  const io::Model model = load(input("x", {3, 2, 1}) + input("lengths", {2}, kInt64) +
                               initializer("w", tensor<float>({1, 2}, {2, 1, 1})) +
                               initializer("r", tensor<float>({10, 3}, {2, 1, 1})) +
                               node("RNN", {"x", "w", "r", "", "lengths"}, {"y", "h"},
                                    attribute("direction", "bidirectional") +
                                        words_attribute("activations", {"Relu", "Relu"})) +
                               output("y") + output("h"));
  const Tensor x = tensor<float>({1, 4, 2, 5, 3, 6}, {3, 2, 1});
  const io::NamedTensors inputs{{"x", x}, {"lengths", integers({3, 2})}};
  EXPECT_EQ(result(model, inputs), (Values{1, 4, 68, 38, 12, 45, 22, 10, 123, 0, 6, 0}));
  EXPECT_EQ(result(model, inputs, "h"), (Values{123, 45, 68, 38}));
  EXPECT_THAT(
      thrown<RequireError>([&] { result(model, {{"x", x}, {"lengths", integers({4, 2})}}); }),
      testing::HasSubstr("sequence_lens to be from 0 to 3"));
}

TEST_F(OnnxControl, MalformedBodiesAndLayersAreRefused) {
  const auto refusal = [&](const std::string& nodes) {
    return thrown([&] {
      load(input("x", {1, 1, 1}) + number("n", 2) + nodes + output("y"))({{"x", zeros({1, 1, 1})}});
    });
  };
  const auto loop = [](const std::string& nodes) {
    return node("Loop", {"n", "", "x"}, {"y"}, body(nodes));
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal(loop(output("go"))), HasSubstr("a body with 2 outputs or more, found 1"));
  EXPECT_THAT(refusal(loop(output("go") + output("z"))),
              HasSubstr(R"(nothing defines the value "z")"));
  EXPECT_THAT(refusal(loop(output("go") + output("y"))), HasSubstr("the graph has a cycle"));
  EXPECT_THAT(refusal(loop(input("more", {}) + output("go") + output("c"))),
              HasSubstr("a body with 3 inputs, found 4"));
  EXPECT_THAT(refusal(loop(node("Det", {"c"}, {"d"}) + output("d"))),
              HasSubstr(R"(not supported: "Det")"));
  EXPECT_THAT(refusal(node("SequenceConstruct", {"x"}, {"y"})), HasSubstr("found a sequence"));
  EXPECT_THAT(refusal(node("LSTM", {"x", "x", "x"}, {"y"})),
              HasSubstr("expected W to be f32[1, 4, 1]"));
}

}  // namespace
}  // namespace topos::test::onnx
