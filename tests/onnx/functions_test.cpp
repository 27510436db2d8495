// A model's own functions.

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"

namespace topos::test::onnx {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

enum AttributeType : std::uint8_t { kIntAttribute = 2, kGraphAttribute = 5 };

/// A field of a node: the attribute `name`, which is the enclosing function's `outer`.
std::string reference(const std::string& name, const std::string& outer,
                      AttributeType type = kIntAttribute) {
  return field(5, field(1, name) + field(21, outer) + field(20, type));
}

std::string call(const std::string& name, const Names& inputs, const Names& outputs,
                 const std::string& more = "") {
  return node(name, inputs, outputs, domain("own") + more);
}

// These are fields of a function.

std::string takes(const std::string& name) { return field(6, name); }

std::string takes(const std::string& name, std::int64_t preset) {
  return field(11, field(1, name) + field(3, preset) + field(20, kIntAttribute));
}

std::string imports(int opset) { return field(9, field(2, opset)); }

/// A field of a model. Each of `nodes` is given as a field of a graph.
std::string function(const std::string& name, const Names& inputs, const Names& outputs,
                     const Names& nodes, const std::string& more = "") {
  std::string message = field(1, name) + field(10, "own") + more;
  for (const std::string& each : inputs) message += field(4, each);
  for (const std::string& each : outputs) message += field(5, each);
  for (const std::string& each : nodes) message += varint((7 << 3) | 2) + each.substr(1);
  return field(25, message);
}

std::string calling(const std::string& nodes, const std::string& functions) {
  return model_message(input("x", {2}) + nodes + output("y")) + functions;
}

using OnnxFunctionsOnDevices = OnnxDeviceTest;

TEST_P(OnnxFunctionsOnDevices, NestAndKeepTheirNamesApart) {
  // Every scope has its own x, t and y.
  const std::string functions =
      function("Fourth", {"x"}, {"y"},
               {call("Square", {"t"}, {"y"}), call("Square", {"x"}, {"t"})}) +
      function("Square", {"y"}, {"x"}, {node("Neg", {"y"}, {"t"}), node("Mul", {"t", "t"}, {"x"})});
  const io::Model model = load(calling(
      call("Fourth", {"x"}, {"t"}) + call("Square", {"x"}, {"u"}) + node("Sub", {"t", "u"}, {"y"}),
      functions));
  EXPECT_THAT(model({{"x", tensor<float>({2, 3}, {2})}}).at("y").to_vector<float>(),
              ElementsAreArray({12, 72}));
}

TOPOS_ON_SETUPS(OnnxFunctionsOnDevices, all_setups());

class OnnxFunctions : public OnnxTest {
 protected:
  /// For x = 2, 3.
  std::vector<float> result(const std::string& nodes, const std::string& functions) const {
    const io::Model model = io::load_model(folder.write("m.onnx", calling(nodes, functions)));
    return model({{"x", tensor<float>({2, 3}, {2})}}).at("y").to_vector<float>();
  }

  std::string refusal(const std::string& nodes, const std::string& functions) const {
    return thrown([&] { result(nodes, functions); });
  }

  static std::string branches(const std::string& both) {
    return graph_attribute("then_branch", both) + graph_attribute("else_branch", both);
  }

  /// Defines `yes`, which is true.
  const std::string truth = node("Equal", {"one", "one"}, {"yes"});
  const std::string one = node("Constant", {}, {"one"}, attribute("value_int", 1));
};

TEST_F(OnnxFunctions, AnAttributeIsTheCallersOrTheDefaultOrAbsent) {
  const auto sums = [&](const std::string& declared) {
    return function("Sums", {"a"}, {"b"},
                    {node("Constant", {}, {"axis"}, attribute("value_int", 0)),
                     node("CumSum", {"a", "axis"}, {"b"}, reference("reverse", "back"))},
                    declared) +
           function("Outer", {"a"}, {"b"}, {call("Sums", {"a"}, {"b"}, reference("back", "way"))},
                    takes("way"));
  };
  EXPECT_THAT(result(call("Outer", {"x"}, {"y"}), sums(takes("back"))), ElementsAreArray({2, 5}));
  EXPECT_THAT(result(call("Outer", {"x"}, {"y"}), sums(takes("back", 1))),
              ElementsAreArray({5, 3}));
  EXPECT_THAT(result(call("Outer", {"x"}, {"y"}, attribute("way", 1)), sums(takes("back"))),
              ElementsAreArray({5, 3}));
  EXPECT_THAT(result(call("Outer", {"x"}, {"y"}, attribute("way", 0)), sums(takes("back", 1))),
              ElementsAreArray({2, 5}));
}

TEST_F(OnnxFunctions, InputsAndOutputsMayBeLeftOutOrPassedThrough) {
  const std::string clip = function("Cap", {"a", "low", "high"}, {"b", "a"},
                                    {node("Clip", {"a", "low", "high"}, {"b"})});
  const std::string bound = initializer("bound", scalar(2.5F));
  EXPECT_THAT(result(bound + call("Cap", {"x", "bound"}, {"y"}), clip),
              ElementsAreArray<double>({2.5, 3}));
  EXPECT_THAT(result(bound + call("Cap", {"x", "", "bound"}, {"y"}), clip),
              ElementsAreArray<double>({2, 2.5}));
  EXPECT_THAT(result(bound + call("Cap", {"x", "bound"}, {"", "y"}), clip),
              ElementsAreArray({2, 3}));
}

TEST_F(OnnxFunctions, FollowTheirOwnOpsets) {
  // Axes are an attribute until opset 13.
  const auto total = [](int opset) {
    return function("Total", {"a"}, {"b"},
                    {node("ReduceSum", {"a"}, {"b"}, list_attribute("axes", {0}))}, imports(opset));
  };
  EXPECT_THAT(result(call("Total", {"x"}, {"y"}), total(11)), ElementsAreArray({5}));
  EXPECT_THAT(refusal(call("Total", {"x"}, {"y"}), total(13)),
              HasSubstr(R"(node 0 ("Total"): the function "Total": node 0 (ReduceSum): the )"
                        R"(attribute "axes" is not supported at opset 13)"));
  EXPECT_THAT(refusal(call("Total", {"x"}, {"y"}), total(99)), HasSubstr("opset 99"));
}

TEST_F(OnnxFunctions, AnOverloadIsChosenByItsName) {
  const std::string both =
      function("F", {"a"}, {"b"}, {node("Neg", {"a"}, {"b"})}) +
      function("F", {"a"}, {"b"}, {node("Add", {"a", "a"}, {"b"})}, field(13, "twice"));
  EXPECT_THAT(result(call("F", {"x"}, {"y"}), both), ElementsAreArray({-2, -3}));
  EXPECT_THAT(result(call("F", {"x"}, {"y"}, field(8, "twice")), both), ElementsAreArray({4, 6}));
  EXPECT_THAT(refusal(call("F", {"x"}, {"y"}, field(8, "other")), both),
              HasSubstr(R"(not supported: "own.F")"));
}

TEST_F(OnnxFunctions, HaveBodiesAndAreCalledFromBodies) {
  // The body hides `a`, which stands for the same value as `b`.
  const std::string body =
      initializer("a", scalar(10.F)) + node("Mul", {"a", "b"}, {"r"}) + output("r");
  const std::string scale = function("Scale", {"a", "b"}, {"c"},
                                     {one, truth, node("If", {"yes"}, {"c"}, branches(body))});
  const std::string twice =
      call("Scale", {"x", "x"}, {"t"}) + call("Scale", {"t", "t"}, {"r"}) + output("r");
  EXPECT_THAT(result(one + truth + node("If", {"yes"}, {"y"}, branches(twice)), scale),
              ElementsAreArray({200, 300}));
}

TEST_F(OnnxFunctions, AGraphThatIsPassedReadsItsCallersNames) {
  const std::string run = function("Run", {}, {"x"},
                                   {one, truth,
                                    node("If", {"yes"}, {"x"},
                                         reference("then_branch", "work", kGraphAttribute) +
                                             reference("else_branch", "work", kGraphAttribute))},
                                   takes("work"));
  const auto running = [](const std::string& nodes, const std::string& name) {
    return call("Run", {}, {name}, graph_attribute("work", nodes));
  };
  const std::string inner = running(node("Neg", {"x"}, {"n"}) + output("n"), "r");
  EXPECT_THAT(result(running(inner + output("r"), "y"), run), ElementsAreArray({-2, -3}));
}

TEST_F(OnnxFunctions, OnlyThoseThatAreCalledNeedSupportedOperators) {
  const std::string odd = function("Odd", {"a"}, {"b"}, {node("Det", {"a"}, {"b"})});
  EXPECT_THAT(result(node("Neg", {"x"}, {"y"}), odd), ElementsAreArray({-2, -3}));
  EXPECT_THAT(refusal(call("Odd", {"x"}, {"y"}), odd), HasSubstr(R"(not supported: "Det")"));
}

TEST_F(OnnxFunctions, CallsThatDoNotFitAreRefused) {
  const std::string negate = function("F", {"a"}, {"b"}, {node("Neg", {"a"}, {"b"})});
  EXPECT_THAT(refusal(call("F", {"x", "x"}, {"y"}), negate), HasSubstr("is called with 2 and 1"));
  EXPECT_THAT(refusal(call("F", {"x"}, {"y"}, attribute("k", 1)), negate),
              HasSubstr(R"(has no attribute "k")"));
  EXPECT_THAT(refusal(call("F", {"x"}, {"y"}), negate + negate), HasSubstr("defined twice"));
  EXPECT_THAT(refusal(call("F", {}, {"y"}), function("F", {}, {"b"}, {node("Neg", {"x"}, {"b"})})),
              HasSubstr(R"(the function "F": nothing defines the value "x")"));
  EXPECT_THAT(refusal(node("Softmax", {"x"}, {"y"}, reference("axis", "k")), ""),
              HasSubstr("which no enclosing function takes"));
}

TEST_F(OnnxFunctions, RecursionAndVastExpansionsAreRefused) {
  EXPECT_THAT(
      refusal(call("F", {"x"}, {"y"}), function("F", {"a"}, {"b"}, {call("G", {"a"}, {"b"})}) +
                                           function("G", {"a"}, {"b"}, {call("F", {"a"}, {"b"})})),
      HasSubstr(R"(the function "F" calls itself)"));
  // Each level calls the next twice, and the last holds a constant.
  const auto tower = [](int height, std::int64_t elements) {
    const std::string constant =
        field(5, field(1, "value") +
                     field(5, tensor_message(tensor(std::vector<float>(elements), {elements}))) +
                     field(20, 4));
    std::string functions = function(std::to_string(height), {"a"}, {"a"},
                                     {node("Constant", {}, {"unused"}, constant)});
    for (int level = 0; level < height; ++level) {
      const std::string next = std::to_string(level + 1);
      functions += function(std::to_string(level), {"a"}, {"b"},
                            {call(next, {"a"}, {"t"}), call(next, {"t"}, {"b"})});
    }
    return functions;
  };
  const std::string top = call("0", {"x"}, {"y"});
  EXPECT_THAT(result(top, tower(5, 1)), ElementsAreArray({2, 3}));
  EXPECT_THAT(refusal(top, tower(40, 1)), HasSubstr("expand to more than"));
  EXPECT_THAT(refusal(top, tower(12, 1 << 18)), HasSubstr("expand to more than"));
  EXPECT_THAT(refusal(top, tower(70, 1)), HasSubstr("nest more than 64 deep"));
}

}  // namespace
}  // namespace topos::test::onnx
