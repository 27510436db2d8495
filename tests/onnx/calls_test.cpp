// What a model's calls share with those of any site.

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/layouts.hpp"

namespace topos::test::onnx {
namespace {

using testing::ElementsAreArray;

class OnnxCalls : public OnnxDeviceTest {
 protected:
  /// The table's elements at `i`, times the number of those.
  io::Model lookup() const {
    return load(model_message(
        input("i", {"n"}, kInt64) + initializer("table", tensor<float>({1, 2, 3}, {3})) +
        node("Gather", {"table", "i"}, {"found"}) + node("Shape", {"i"}, {"n"}) +
        node("Cast", {"n"}, {"count"}, attribute("to", kFloat)) +
        node("Mul", {"found", "count"}, {"y"}) + output("y")));
  }
};

TEST_P(OnnxCalls, GiveTheSameAnswerAfterMoreShapesThanASiteKeeps) {
  const io::Model model = lookup();
  const io::NamedTensors inputs{{"i", integers({2, 0})}};
  EXPECT_THAT(doubles(model(inputs).at("y")), ElementsAreArray({6, 2}));
  for (std::int64_t length = 3; length < 70; ++length)
    model.program({{"i", symbolic({length}, DType::i64)}});
  EXPECT_THAT(doubles(model(inputs).at("y")), ElementsAreArray({6, 2}));
}

TEST_P(OnnxCalls, DoNotWaitForACardsChecks) {
  const io::Model model = lookup();
  const io::NamedTensors inputs{{"i", integers({3, 0})}};
  if (device().kind() == DeviceKind::cpu || device().kind() == DeviceKind::reference) {
    EXPECT_THROW(model(inputs), RequireError);
  } else {
    const Tensor unread = model(inputs).at("y");
    EXPECT_THROW(unread.to_bytes(), RequireError);
  }
}

TOPOS_ON_SETUPS(OnnxCalls, all_setups());

}  // namespace
}  // namespace topos::test::onnx
