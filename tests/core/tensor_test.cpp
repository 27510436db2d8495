#include <cmath>
#include <sstream>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

template <class T>
std::string printed(const T& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

TEST(ApiTensor, AScalarTakesTheDTypeOfItsNumber) {
  EXPECT_EQ(scalar(2.5).dtype(), DType::f64);
  EXPECT_EQ(scalar(2.5F).dtype(), DType::f32);
  EXPECT_EQ(scalar(2).item<int>(), 2);
  EXPECT_EQ(scalar(2LL).dtype(), DType::i64);
  EXPECT_THAT(tensor<bool>({true, false}, {2}).to_vector<bool>(), ElementsAreArray({true, false}));
}

TEST(ApiTensor, MisuseSaysWhatWasFoundAndExpected) {
  const Tensor x = tensor<float>({1, 2}, {2});
  EXPECT_EQ(thrown([] { tensor<float>({1, 2, 3}, {2, 2}); }),
            "tensor: found 3 values (12 bytes), but f32[2, 2] has 4");
  EXPECT_EQ(thrown([&] { x.item<float>(); }),
            "item: the tensor is f32[2]; expected exactly one element");
  EXPECT_EQ(thrown([&] { x.to_vector<double>(); }),
            "to_vector: the tensor is f32[2], but f64 was asked for; cast it first");
  EXPECT_THAT(thrown([&] { x + Tensor(); }), HasSubstr("holds nothing"));
}

TEST(ApiTensor, PrintsItsFormAndElidesLongAxes) {
  EXPECT_EQ(printed(tensor<float>({1, 2.5, -0.0F, NAN}, {2, 2})),
            "f32[2, 2]\n[[1, 2.5],\n [-0, nan]]\n");
  EXPECT_EQ(printed(tensor<std::int8_t>({0, 1, 2, 3, 4, 5, 6, 7, 8}, {9})),
            "i8[9] [0, 1, 2, ..., 6, 7, 8]\n");
  EXPECT_EQ(printed(csr<float>({0, 1}, {2}, {1}, {1, 3})), "f32[1, 3] sparse, 1 entries\n");
}

TEST(ApiTensor, ADigestSeesDTypesShapesAndSignsButNotWhichNaN) {
  const auto of = [](float value) { return digest({scalar(value)}); };
  EXPECT_EQ(of(std::nanf("1")), of(-std::nanf("2")));
  EXPECT_NE(of(0.0F), of(-0.0F));
  EXPECT_NE(of(0.0F), digest({scalar(0)}));
  EXPECT_NE(of(0.0F), digest({zeros({1})}));
}

TEST(ApiTensor, MemoryThatCannotBeHadIsADeviceError) {
  const Tensor view = broadcast_to(scalar(1.0).to("cpu"), {1LL << 50});
  EXPECT_THAT(thrown<DeviceError>([&] { contiguous(view); }), HasSubstr("out of memory"));
}

TEST(ApiDevice, IdsRoundTripAndBadOnesListTheChoices) {
  EXPECT_EQ(to_string(DeviceId("cuda")), "cuda:0");
  EXPECT_EQ(to_string(DeviceId("cpu:0")), "cpu");
  EXPECT_EQ(DeviceId("hip:3"), DeviceId(DeviceKind::hip, 3));
  for (const char* bad : {"gpu", "cuda:", "cuda:-1", "cpu:1x", ""}) {
    EXPECT_THAT(thrown([&] { return DeviceId(bad); }),
                HasSubstr("expected auto, or one of reference, cpu"))
        << bad;
  }
}

TEST(ApiDevice, AnAbsentDeviceIsAnErrorThatNamesIt) {
  EXPECT_THAT(thrown<DeviceError>([] { scalar(1).to("cuda:99"); }), HasSubstr("cuda:99"));
}

TEST(ApiDevice, UncommittedOperandsFollowCommittedOnes) {
  const Tensor loose = tensor<float>({1, 2}, {2});
  EXPECT_FALSE((loose + 1).committed());
  EXPECT_EQ(loose.placement(), Placement(default_device()));
  const Tensor joined = loose.to("cpu:1") + loose;
  EXPECT_EQ(joined.representation().id(), "dense_tensor:contiguous:cpu:1");
  EXPECT_EQ(sum(joined).representation().id(), "dense_tensor:scalar:cpu:1");
  EXPECT_EQ(thrown([&] { joined* loose.to("reference"); }),
            "multiply: an operand (f32[2]) lies on reference, but another lies on cpu:1; move it "
            "with .to(\"cpu:1\")");
}

TEST(ApiSparse, KeepsItsArraysAndReportsItsRepresentation) {
  const SparseTensor w = csr<float>({0, 2, 3}, {1, 0, 1}, {2, 1, 3}, {2, 2}).to("cpu");
  EXPECT_THAT(std::vector(w.columns().begin(), w.columns().end()), ElementsAreArray({1, 0, 1}));
  EXPECT_THAT(w.values().to_vector<float>(), ElementsAreArray({2, 1, 3}));
  EXPECT_EQ(w.representation().id(), "sparse_tensor:contiguous:cpu");
}

TEST(ApiSparse, RefusesArraysThatAreNotCsr) {
  EXPECT_EQ(thrown([] { csr<float>({0, 1}, {0}, {1}, {2, 2}); }),
            "csr: found 2 offsets; 2 rows need 3");
  EXPECT_EQ(thrown([] { csr<float>({0, 2, 1}, {0}, {1}, {2, 2}); }),
            "csr: offset 2 is 1, below the 2 before it");
  EXPECT_THAT(thrown([] { csr<float>({0, 1LL << 31}, {0}, {1}, {1, 2}); }),
              HasSubstr("from 0 to 2147483648; expected 0 to 1"));
  EXPECT_EQ(thrown([] { csr<float>({0, 1}, {2}, {1}, {1, 2}); }),
            "csr: entry 0 is in column 2, but the matrix has 2 columns");
  EXPECT_THAT(thrown([] { csr<float>({0, 1}, {0}, {1, 2}, {1, 2}); }),
              HasSubstr("the values have shape [2]"));
  EXPECT_THAT(thrown([] { csr<float>({0, 0}, {}, {}, {1, 1LL << 31}); }), HasSubstr("below 2^31"));
}

}  // namespace
}  // namespace topos::test
