// Every elementwise primitive and view on every device, against the reference. The functions
// themselves are checked against MPFR in tests/kernels/.

#include <numeric>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Elementwise = DeviceTest;

/// Every operation that takes the operands' dtype.
std::vector<Tensor> every_operation(const Tensor& a, const Tensor& b) {
  std::vector<Tensor> all{maximum(a, b), minimum(a, b),     a == b, a != b, a < b,
                          a >= b,        where(a > b, a, b)};
  const auto add = [&](std::initializer_list<Tensor> more) { all.insert(all.end(), more); };
  if (!is_floating(a.dtype())) add({a & b, a | b, a ^ b, ~a});
  if (a.dtype() == DType::boolean) return all;
  add({a + b, a - b, a * b, a / b, -a, remainder(a, b), fmod(a, b), fma(a, b, a), a * b + a, abs(a),
       sign(a), pow(a, b)});
  if (is_integer(a.dtype())) {
    add({left_shift(a, b), right_shift(a, b), left_shift(a, b & 7), right_shift(a, b & 7)});
  } else {
    add({sqrt(a), floor(a), ceil(a), trunc(a), round(a), exp(a), expm1(a), log(a), log1p(a),
         tanh(a), sigmoid(a), erf(a), sin(a), cos(a), tan(a), atan2(a, b)});
  }
  return all;
}

TEST_P(Elementwise, EveryOperationAgreesOnAnyBits) {
  Random random(1);
  for (const DType dtype :
       {DType::boolean, DType::i8, DType::u32, DType::i64, DType::f16, DType::f32, DType::f64}) {
    SCOPED_TRACE(to_string(dtype));
    // Broadcasting pairs every special value with every other.
    const auto all_pairs = [](const Tensor& a, const Tensor& b) {
      return every_operation(broadcast_to(reshape(a, {67, 1}), {67, 19}),
                             broadcast_to(b, {67, 19}));
    };
    expect_reference_bits(all_pairs, random.any_bits(67, dtype), random.any_bits(19, dtype));
  }
}

TEST_P(Elementwise, EveryCastAgreesOnAnyBits) {
  Random random(2);
  std::vector<Tensor> inputs;
  inputs.reserve(kAllDTypes.size());
  for (const DType dtype : kAllDTypes) inputs.push_back(random.any_bits(301, dtype));
  const auto every_cast = [](const std::vector<Tensor>& sources) {
    std::vector<Tensor> results;
    for (const Tensor& source : sources) {
      for (const DType dtype : kAllDTypes) results.push_back(cast(source, dtype));
    }
    return results;
  };
  expect_reference_bits(every_cast, inputs);
}

TEST_P(Elementwise, ABitCastShowsOneNaN) {
  const auto bits = jit([](const Tensor& x) { return bitcast(-(x / x), DType::u32); });
  EXPECT_EQ(bits(scalar(0.0F).to(device())).item<std::uint32_t>(), 0x7fc00000U);
}

TEST_P(Elementwise, AProductAndASumRoundTwice) {
  // (1 + 2^-12)^2 is 1 + 2^-11 + 2^-24, whose last term only a fused multiply-add keeps.
  const auto both =
      jit([](const Tensor& a, const Tensor& c) { return std::pair{a * a + c, fma(a, a, c)}; });
  const auto [apart, fused] = both(scalar(1 + 0x1p-12F).to(device()), scalar(-1 - 0x1p-11F));
  EXPECT_EQ(apart.item<float>(), 0);
  EXPECT_EQ(fused.item<float>(), 0x1p-24F);
}

TEST_P(Elementwise, ALongChainIsSplitIntoStepsAndKeepsItsBits) {
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 150; ++i) x = x * 0.99 + 0.01;
    return x;
  };
  expect_reference_bits(chain, Random(3).tensor({2500}));
}

TEST_P(Elementwise, ALargeMapAgreesAtEveryElement) {
  Random random(4);
  expect_reference_bits(
      [](const Tensor& x, const Tensor& row) { return tanh(transpose(x) * 3 + row); },
      random.tensor({331, 257}), random.tensor({331}));
}

/// One random view or elementwise step.
Tensor random_step(const Tensor& x, Random& random) {
  const int axis = static_cast<int>(random.integer(0, x.rank() - 1));
  const std::int64_t length = x.shape()[axis];
  std::vector<std::int64_t> lengths = x.shape().lengths();
  switch (random.integer(0, 6)) {
    case 0: {
      Axes order(x.rank());
      for (int i = 0; i < x.rank(); ++i) order[i] = (i + axis) % x.rank();
      std::swap(order.front(), order[axis]);
      return transpose(x, order);
    }
    case 1:
      return flip(x, axis);
    case 2:
      return slice(x, axis, random.integer(0, length / 3), length, random.integer(1, 2));
    case 3: {
      const std::int64_t rows = std::gcd(x.shape().elements(), random.integer(2, 12));
      const std::int64_t columns = std::gcd(x.shape().elements() / rows, random.integer(2, 12));
      return reshape(x, {rows, x.shape().elements() / rows / columns, columns});
    }
    case 4: {
      lengths.insert(lengths.begin() + axis, 1);
      const Tensor expanded = reshape(x, lengths);
      lengths[axis] = 2;
      return broadcast_to(expanded, lengths);
    }
    case 5:
      return x - flip(x, axis) * 0.5;
    default:
      return x * sum(x, {axis}, {.keepdims = true});
  }
}

TEST_P(Elementwise, RandomStacksOfViewsAgree) {
  const auto stacks = [](const Tensor& start) {
    Random random(5);
    std::vector<Tensor> results;
    for (int stack = 0; stack < 24; ++stack) {
      Tensor x = start;
      for (int depth = 0; depth < 6; ++depth) x = random_step(x, random);
      results.push_back(x);
    }
    return results;
  };
  expect_reference_bits(stacks, Random(6).tensor({4, 6, 10}));
}

TEST_P(Elementwise, EmptyTensorsAreLegal) {
  const auto empty = jit([](const Tensor& x) {
    require(x > 0, "positive");
    return std::tuple{exp(x) + 1, sum(x, {0}), sum(x, {1}), matmul(transpose(x), x)};
  });
  const auto [mapped, down, across, product] = empty(zeros({0, 2}).to(device()));
  EXPECT_EQ(mapped.shape(), (Shape{0, 2}));
  EXPECT_THAT(mapped.to_vector<float>(), testing::IsEmpty());
  EXPECT_THAT(down.to_vector<float>(), testing::ElementsAreArray({0, 0}));
  EXPECT_EQ(across.shape(), Shape{0});
  EXPECT_THAT(product.to_vector<float>(), testing::ElementsAreArray({0, 0, 0, 0}));
}

TOPOS_ON_SETUPS(Elementwise, planned_setups());

}  // namespace
}  // namespace topos::test
