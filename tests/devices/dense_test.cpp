// Reductions, matrix products and `require` on every device, against the reference.

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

using Dense = DeviceTest;

TEST_P(Dense, ReductionsAgreeOverEverySetOfAxes) {
  const auto all_axes = [](const Tensor& x) {
    std::vector<Tensor> sums;
    for (const Axes& axes : {Axes{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}})
      sums.push_back(sum(x, axes));
    return sums;
  };
  for (const Shape& shape : {Shape{3, 1030, 5}, {300, 7, 33}, {2, 3, 2100}, {1, 65, 1}}) {
    SCOPED_TRACE(to_string(shape));
    expect_reference_bits(all_axes, Random(1).tensor(shape));
  }
}

TEST_P(Dense, EveryReductionAgreesInEveryDType) {
  const auto reductions = [](const Tensor& flat) {
    const Tensor x = reshape(flat, {35, 70});
    if (x.dtype() == DType::boolean) return std::vector{any(x, {0}), all(x, {1})};
    return std::vector{sum(x, {1}), prod(x, {0}), max(x, {1}), min(x)};
  };
  for (const DType dtype : kAllDTypes) {
    SCOPED_TRACE(to_string(dtype));
    expect_reference_bits(reductions, Random(2).any_bits(35 * 70, dtype));
  }
}

TEST_P(Dense, WorkFusedAroundAReductionKeepsItsBits) {
  const auto softmax = [](const Tensor& x) {
    const Tensor e = exp(x - max(x, {1}, {.keepdims = true}));
    return std::pair{e / sum(e, {1}, {.keepdims = true}), sqrt(sum(x * x, {0})) > 3};
  };
  expect_reference_bits(softmax, Random(3).tensor({27, 1300}));
}

TEST_P(Dense, ProductsAgreeAtAwkwardSizes) {
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  Random random(4);
  for (const auto& [left, right] :
       std::vector<std::pair<Shape, Shape>>{{{1, 1}, {1, 1}},
                                            {{270, 33}, {33, 261}},
                                            {{7, 600}, {600, 65}},
                                            {{300, 70}, {70}},
                                            {{70}, {70, 300}},
                                            {{3, 1, 5, 9}, {4, 9, 17}}}) {
    SCOPED_TRACE(to_string(left) + " x " + to_string(right));
    expect_reference_bits(product, random.tensor(left), random.tensor(right));
  }
}

TEST_P(Dense, ProductsAgreeThroughViewsInEveryDType) {
  const auto layer = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return maximum(matmul(flip(x, 1), transpose(w)) + b, 0);
  };
  for (const DType dtype :
       {DType::i8, DType::i32, DType::u64, DType::bf16, DType::f32, DType::f64}) {
    SCOPED_TRACE(to_string(dtype));
    Random random(5);
    expect_reference_bits(layer, random.tensor({13, 290}, dtype), random.tensor({21, 290}, dtype),
                          random.tensor({21}, dtype));
  }
}

TEST_P(Dense, RequireNamesTheFirstFailureOfTheFirstCheck) {
  const auto guarded = jit([](const Tensor& x) {
    require(x < 10, "x is below 10");
    require(x >= 0, "x is not negative");
    return x + 1;
  });
  std::vector<float> values(120'000, 1);
  const auto run = [&] {
    return guarded(tensor(values, {3, 40'000}).to(device())).to_vector<float>();
  };
  values[5] = -1;
  values[41'000] = values[41'001] = values[119'000] = 11;
  EXPECT_EQ(thrown<RequireError>(run), "require: x is below 10 (false at [1, 1000] of [3, 40000])");
  values.assign(values.size(), 1);
  EXPECT_EQ(run().back(), 2);
}

TEST_P(Dense, AResultThatIsAnArgumentStillCarriesTheFault) {
  const auto guarded = jit([](const Tensor& x) {
    require(x > 0, "positive");
    return std::pair{x, x + 1};
  });
  EXPECT_EQ(guarded(scalar(3).to(device())).first.item<int>(), 3);
  EXPECT_EQ(thrown<RequireError>([&] { guarded(scalar(0).to(device())).first.item<int>(); }),
            "require: positive");
}

TEST_P(Dense, RequireThrowsWhenThereIsNoResultToRead) {
  EXPECT_EQ(thrown<RequireError>([&] { require(scalar(false).to(device()), "it \"holds\" {}"); }),
            "require: it \"holds\" {}");
}

TOPOS_ON_SETUPS(Dense, all_setups());

}  // namespace
}  // namespace topos::test
