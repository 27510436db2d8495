#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"

namespace topos::test::onnx {
namespace {

using testing::AllOf;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

class OnnxFiles : public OnnxTest {
 protected:
  /// Expects loading the graph, or else tracing it, to fail for `cause`.
  void expect_refused(const std::string& graph, const std::string& cause, int opset = 20) const {
    const std::string path = save(graph, opset);
    const auto attempt = [&] {
      const io::Model model = io::load_model(path);
      model.output_shapes(model.generate_inputs({}));
    };
    EXPECT_THAT(thrown(attempt), AllOf(StartsWith(path), HasSubstr(cause)));
  }

  static std::string around(const std::string& nodes) {
    return input("x", {2, 3}) + nodes + output("y");
  }

  static std::string with_weight(const std::string& message) {
    return initializer("w", message) + node("Neg", {"w"}, {"y"}) + output("y");
  }

  static std::string external(const std::map<std::string, std::string>& entries,
                              std::int64_t length = 2) {
    return with_weight(tensor_header(kFloat, {length}) + external_data(entries));
  }
};

TEST_F(OnnxFiles, UnsupportedOperatorsAreListedTogetherBeforeAnyOtherFault) {
  expect_refused(input("x", {2}, kComplex64) + node("STFT", {"x"}, {"a"}) +
                     node("Det", {"a"}, {"b"}) + node("Det", {"b"}, {"c"}) +
                     node("Relu", {"c"}, {"d"}, domain("com.example")) +
                     node("Gelu", {"d"}, {"y"}) + output("y"),
                 R"(not supported: "Det", "Gelu" at opset 17 (expected 20 or later), "STFT", )"
                 R"("com.example.Relu")",
                 17);
}

TEST_F(OnnxFiles, ANewerOpsetIsRefused) {
  expect_refused(around(node("Relu", {"x"}, {"y"})), "opset 27 is not supported", 27);
}

TEST_F(OnnxFiles, AShapeThatAGraphComputesIsHeldToTheLimits) {
  const auto reshaped_to_ones = [](std::int64_t count) {
    return initializer("one", integers({1})) + initializer("count", integers({count})) +
           input("x", {1}) + node("Expand", {"one", "count"}, {"ones"}) +
           node("Reshape", {"x", "ones"}, {"y"}) + output("y");
  };
  expect_refused(reshaped_to_ones(65), "65 axes; the limit is 64");
  expect_refused(reshaped_to_ones(70'000), "a list of at most 65536 numbers");
  expect_refused(reshaped_to_ones(std::int64_t{1} << 40), "at most 4194304 elements");
}

TEST_F(OnnxFiles, UnsupportedDTypesAreNamed) {
  expect_refused(input("x", {2}, kComplex64) + output("x", kComplex64),
                 R"(input "x": the dtype complex64)");
  expect_refused(around(node("Cast", {"x"}, {"y"}, attribute("to", kFloat8E8M0))),
                 "dtype float8e8m0");
}

TEST_F(OnnxFiles, AttributesAreCheckedAtLoad) {
  const auto refusal = [&](const std::string& op, const std::string& attributes) {
    return thrown([&] {
      load(input("x", {"rows", "columns"}) + node(op, {"x"}, {"y"}, attributes) + output("y"));
    });
  };
  EXPECT_THAT(refusal("Relu", attribute("leak", 1)),
              HasSubstr(R"(m.onnx: node 0 (Relu): the attribute "leak" is not supported)"));
  EXPECT_THAT(refusal("ReduceMax", list_attribute("axes", {0})),
              HasSubstr(R"(the attribute "axes" is not supported at opset 20)"));
  EXPECT_THAT(refusal("Softmax", attribute("axis", "last")),
              HasSubstr("expected axis to be an integer, found a string"));
  EXPECT_THAT(refusal("Gelu", attribute("approximate", "fast")),
              HasSubstr(R"(the approximate "fast" is not supported; expected one of none, tanh)"));
  EXPECT_THAT(refusal("ReduceMax", attribute("keepdims", 2)),
              HasSubstr("expected keepdims to be 0 or 1, found 2"));
  EXPECT_THAT(refusal("Concat", ""), HasSubstr("the attribute axis is missing"));
}

TEST_F(OnnxFiles, WhatAnOperatorDoesNotUseIsAnError) {
  expect_refused(around(initializer("parts", integers({2})) +
                        node("Split", {"x", "parts"}, {"y"}, attribute("num_outputs", 1))),
                 R"(the attribute "num_outputs" is not supported beside the other arguments)");
  expect_refused(around(node("Relu", {"x", "x"}, {"y"})), "input 1 is not supported");
  expect_refused(around(node("Relu", {"x"}, {"y", "z"})), "output 1 is not supported");
  expect_refused(around(node("Add", {"x"}, {"y"})), "input 1 is missing");
}

TEST_F(OnnxFiles, ImpossibleArgumentsNameTheirNode) {
  const auto with_list = [](const std::string& op, const std::vector<std::int64_t>& list) {
    return around(initializer("list", integers(list)) + node(op, {"x", "list"}, {"y"}));
  };
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  expect_refused(with_list("Reshape", {4, -1}),
                 "(Reshape): the shape [2, 3] cannot become [4, -1]");
  expect_refused(with_list("Reshape", {-1, -1}), "(Reshape)");
  expect_refused(with_list("Squeeze", {1}), "expected axis 1 to have length 1");
  expect_refused(with_list("Unsqueeze", {kHuge}), "there is no axis");
  expect_refused(with_list("Tile", {kHuge, 1}), "(Tile)");
  expect_refused(with_list("Pad", {0, kHuge, 0, kHuge}), "expected a pad from");
  expect_refused(with_list("Pad", {0, -2, 0, -2}), "expected a pad from -1");
  expect_refused(with_list("Split", {1}), "the parts [1] do not make up a length of 2");
  expect_refused(with_list("Gather", {2}), "the index 2 is out of range");
}

TEST_F(OnnxFiles, AGraphMustDefineEachValueOnce) {
  expect_refused(around(node("Relu", {"z"}, {"y"})), R"(nothing defines the value "z")");
  expect_refused(around(node("Relu", {"x"}, {"x"})), R"("x" is defined twice)");
  expect_refused(around(""), R"(the output "y": nothing defines)");
  expect_refused(input("x", {2}), "expected a graph with an output");
  expect_refused(input("x", {2}) + output("x", kInt64), "declared as i64, but the graph gives f32");
}

TEST_F(OnnxFiles, SizesAreCheckedBeforeAllocation) {
  constexpr std::int64_t kTerabytes = std::int64_t{1} << 40;
  const std::string header = tensor_header(kFloat, {kTerabytes});
  expect_refused(with_weight(header + field(9, "1234")), "but 4 are given");
  expect_refused(with_weight(header), "but 0 are given");
  expect_refused(with_weight(tensor_header(kFloat, {-1})), R"(the initializer "w")");
  folder.write("model/w.bin", "12345678");
  expect_refused(external({{"location", "w.bin"}}, kTerabytes), "but it has 8 in all");
  expect_refused(external({{"location", "w.bin"}, {"offset", "1"}}), "8 bytes from offset 1");
  expect_refused(external({{"location", "w.bin"}, {"offset", "-1"}}), "a number of bytes");
  expect_refused(external({{"location", "w.bin"}, {"length", "4"}}), "its external data has 4");
}

TEST_F(OnnxFiles, ExternalDataIsReadFromItsOffset) {
  folder.write("model/data/w.bin", raw_bytes(tensor<float>({1, 2, 3, 4}, {4})));
  const io::Model model = load(external({{"location", "data/w.bin"}, {"offset", "4"}}));
  EXPECT_THAT(model({}).at("y").to_vector<float>(), ElementsAreArray({-2, -3}));
}

TEST_F(OnnxFiles, ExternalDataMustHaveItsChecksum) {
  // These are sha1sum's, of "12345678" and of "5678".
  const std::string whole = "7C222FB2927D828AF22F592134E8932480637C0D";
  const std::string part = "2abd55e001c524cb2cf6300a89ca6366848a77d5";
  for (const std::string& checksum : {whole, part}) {
    const std::string graph =
        external({{"location", "w.bin"}, {"offset", "4"}, {"checksum", checksum}}, 1);
    folder.write("model/w.bin", "12345678");
    EXPECT_EQ(raw_bytes(std::get<Tensor>(load(graph).weights().at("w"))), "5678");
    folder.write("model/w.bin", "12345679");
    expect_refused(graph, "w.bin: the model expects the SHA-1 checksum");
  }
}

TEST_F(OnnxFiles, ExternalDataStaysInTheModelsFolder) {
  const std::string outside = folder.write("model-other/w.bin", "12345678");
  expect_refused(external({{"location", "absent.bin"}}), "absent.bin: cannot read");
  std::filesystem::create_symlink(outside, folder / "model/link.bin");
  for (const std::string& location : Names{outside, "../model-other/w.bin", "link.bin", ""}) {
    expect_refused(external({{"location", location}}), "inside the model's folder");
  }
}

TEST_F(OnnxFiles, AFileThatIsTruncatedAnywhereIsAnError) {
  const std::string whole = model_message(around(node("Relu", {"x"}, {"y"})));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    const std::string path = folder.write("short.onnx", whole.substr(0, length));
    EXPECT_THAT(thrown([&] { io::load_model(path); }),
                StartsWith(path + ": expected an ONNX model"));
  }
}

TEST_F(OnnxFiles, TensorsAreReadFromTypedFieldsToo) {
  constexpr std::int64_t kHalfOne = 0x3C00;
  constexpr std::int64_t kHalfMinusTwo = 0xC000;
  const Tensor halves = io::load_tensor(folder.write(
      "h.pb", tensor_header(kFloat16, {2}) + field(5, kHalfOne) + field(5, kHalfMinusTwo)));
  EXPECT_THAT(doubles(halves), ElementsAreArray({1, -2}));
  const Tensor whole =
      io::load_tensor(folder.write("i.pb", tensor_header(kInt64, {}) + field(7, -5)));
  EXPECT_EQ(whole.item<std::int64_t>(), -5);
  EXPECT_THAT(thrown([&] { io::load_tensor(folder.write("e.pb", "")); }),
              HasSubstr("e.pb: expected an ONNX tensor"));
}

}  // namespace
}  // namespace topos::test::onnx
