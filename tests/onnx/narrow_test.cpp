// The element types that are carried in wider dtypes. Expected values are worked from the formats.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"

namespace topos::test::onnx {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

class OnnxNarrowTypes : public OnnxTest {
 protected:
  Tensor read(Type type, std::int64_t length, const std::string& elements) const {
    return io::load_tensor(folder.write("t.pb", tensor_header(type, {length}) + elements));
  }

  Tensor cast_to(Type type, const std::vector<float>& values, const std::string& more = "",
                 int opset = 24) const {
    const io::Model model =
        load(input("x", {"n"}) + node("Cast", {"x"}, {"y"}, attribute("to", type) + more) +
                 output("y", type),
             opset);
    return model({{"x", tensor(values, {std::ssize(values)})}}).at("y");
  }

  static void expect_bits(const Tensor& found, const std::vector<float>& expected) {
    EXPECT_EQ(compare({found}, {tensor(expected, {std::ssize(expected)})}).first_mismatch, "");
  }
};

TEST_F(OnnxNarrowTypes, PackedElementsAreReadFromBytesAndFromNumbers) {
  EXPECT_THAT(read(kInt4, 3, field(9, "\x87\x0F")).to_vector<std::int8_t>(),
              ElementsAreArray({7, -8, -1}));
  EXPECT_THAT(read(kUint2, 5, field(5, 0xE4) + field(5, 2)).to_vector<std::uint8_t>(),
              ElementsAreArray({0, 1, 2, 3, 2}));
  EXPECT_THAT(read(kInt16, 2, field(5, -32768) + field(5, 300)).to_vector<std::int32_t>(),
              ElementsAreArray({-32768, 300}));
  expect_bits(read(kFloat8E4M3, 4, field(9, "\x01\x7E\x7F\x80")), {0x1p-9, 448, NAN, -0.0});
  expect_bits(read(kFloat8E4M3NoNegativeZero, 3, field(9, "\x01\xFF\x80")), {0x1p-10, -240, NAN});
  expect_bits(read(kFloat8E5M2, 3, field(9, "\x7B\xFC\x7D")), {57344, -INFINITY, NAN});
  expect_bits(read(kFloat4, 2, field(9, "\xF1")), {0.5, -6});
  EXPECT_THAT(thrown([&] { read(kInt4, 3, field(9, "\x01")); }),
              HasSubstr("the bytes of int4[3]: u8[2] takes 2 bytes, but 1 are given"));
}

TEST_F(OnnxNarrowTypes, FloatsRoundToEvenAndOverflowAsTheNodeAsks) {
  expect_bits(cast_to(kFloat8E4M3, {17, 19, 0x1p-10, 0x3p-10, -1e-9, 1e9, -INFINITY, NAN}),
              {16, 20, 0, 0x1p-8, -0.0, 448, -448, NAN});
  const std::string unsaturated = attribute("saturate", 0);
  expect_bits(cast_to(kFloat8E4M3, {464, 465}, unsaturated), {448, NAN});
  expect_bits(cast_to(kFloat8E5M2, {61439, -61440}, unsaturated), {57344, -INFINITY});
  expect_bits(cast_to(kFloat8E4M3NoNegativeZero, {-1e-9, 1e9, INFINITY}), {0, 240, 240});
  expect_bits(cast_to(kFloat8E4M3NoNegativeZero, {1e9, INFINITY}, "", 23), {240, NAN});
  expect_bits(cast_to(kFloat4, {0.25, 0.75, 5, -7, NAN}), {0, 1, 4, -6, 6});
  EXPECT_THAT(doubles(cast_to(kInt4, {-8.9, 7.9, 8, NAN})), ElementsAreArray({-8, 7, 0, 0}));
}

TEST_F(OnnxNarrowTypes, IntegersWrapAfterEachOperatorAndInputsMustFit) {
  const io::Model model = load(input("x", {2}, kInt16) + node("Add", {"x", "x"}, {"twice"}) +
                               node("Max", {"twice", "x"}, {"y"}) + output("y", kInt16));
  const auto run = [&](std::int32_t first) {
    return doubles(model({{"x", tensor<std::int32_t>({first, -20'000}, {2})}}).at("y"));
  };
  EXPECT_THAT(run(20'000), ElementsAreArray({20'000, 25'536}));
  EXPECT_THAT(thrown<RequireError>([&] { run(32'768); }),
              HasSubstr(R"(the input "x" has an element that is not a value of int16)"));
}

TEST_F(OnnxNarrowTypes, AnOperatorThatWouldSeeTheCarrierIsRefusedAtLoad) {
  const auto refusal = [&](const std::string& graph) { return thrown([&] { load(graph); }); };
  EXPECT_THAT(refusal(input("x", {2}, kFloat8E4M3) + node("Add", {"x", "x"}, {"y"}) +
                      output("y", kFloat8E4M3)),
              HasSubstr("(Add): the dtype float8e4m3fn is not supported by this operator"));
  EXPECT_THAT(refusal(input("x", {2}, kFloat8E4M3) + output("x")),
              HasSubstr("the graph gives float8e4m3fn"));
  EXPECT_THAT(refusal(input("x", {2}) + output("x", kFloat4)), HasSubstr("declared as float4e2m1"));
}

}  // namespace
}  // namespace topos::test::onnx
