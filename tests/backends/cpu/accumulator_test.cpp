// The accumulator machine against the reference, through each of its users and on each target.

#include <cmath>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Accumulator = DeviceTest;
using List = std::vector<Tensor>;

/// Ordinary values, with enough zeros, infinities and NaNs that every pair of them meets.
Tensor awkward(const Shape& shape, DType dtype, Random& random) {
  constexpr std::array<double, 6> kSpecial{0.0, -0.0, INFINITY, -INFINITY, NAN, 1e-42};
  std::vector<double> values = doubles(random.tensor(shape, dtype));
  for (double& value : values) {
    if (random.integer(0, 3) == 0) value = kSpecial[random.integer(0, kSpecial.size() - 1)];
  }
  return cast(tensor<double>(values, shape), dtype);
}

/// A few operations, mostly on the result of the one before. `floor` interrupts the machine.
Tensor random_arithmetic(List all, std::uint64_t seed) {
  Random random(seed);
  const auto pick = [&] {
    return random.integer(0, 1) == 0 ? all.back() : all[random.integer(0, std::ssize(all) - 1)];
  };
  for (std::int64_t left = random.integer(1, 16); left > 0; --left) {
    const Tensor a = pick();
    const Tensor b = pick();
    const List options{a + b, a - b, a * b, a / b, maximum(a, b), minimum(a, b), -a, floor(a)};
    all.push_back(options[random.integer(0, std::ssize(options) - 1)]);
  }
  return all.back() + all.front();
}

TEST_P(Accumulator, StripsAgreeForEveryKindOfOperandAndEverySizeOfBlock) {
  // 511 takes a block of each size. In the longer shapes a row repeats, or a column has runs.
  const std::array<Shape, 4> shapes{Shape{1, 511}, {70, 64}, {45, 100}, {3, 600}};
  for (int seed = 0; seed < 64; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Shape& shape = shapes[seed / 2 % shapes.size()];
    List inputs;
    for (const Shape& each : {shape, {}, {}, {shape[1]}, {shape[0], 1}, shape})
      inputs.push_back(awkward(each, seed % 2 == 0 ? DType::f32 : DType::f64, random));
    const auto value = [&](const List& x) { return random_arithmetic(x, seed); };
    // Derivatives have the products and quotients with strong zeros.
    const auto slope = [&](const List& x) {
      return grad([&](const List& at) { return sum(value(at)); })(x).back();
    };
    expect_reference_bits(value, inputs);
    expect_reference_bits(slope, inputs);
  }
}

TEST_P(Accumulator, LaneLoopsAgree) {
  for (int seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto scanned = [&](const List& x) {
      const auto step = [&](const Tensor& carry, const Tensor& row) {
        const Tensor next = random_arithmetic({row, x[1], x[2], carry}, seed);
        return std::pair{next, next};
      };
      return scan(step, x[0], x[3]).second;
    };
    List inputs;
    for (const Shape& each : {Shape{240}, {}, {240}, {3, 240}})
      inputs.push_back(awkward(each, seed % 2 == 0 ? DType::f32 : DType::f64, random));
    expect_reference_bits(scanned, inputs);
  }
}

TEST_P(Accumulator, AScalarTakesAShortcutOnlyWhereNoBitChanges) {
  const auto all = [](const Tensor& x, const Tensor& y) {
    const auto scaled = [&](const Tensor& at) { return sum(at * y * x); };
    return List{maximum(x, y), minimum(x, y), grad(scaled)(x)};
  };
  Random random(1);
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = awkward({511}, dtype, random);
    for (const float y : {0.0F, -0.0F, INFINITY, -INFINITY, NAN, 0.5F})
      expect_reference_bits(all, x, cast(scalar(y), dtype));
  }
}

TEST_P(Accumulator, APoolGoesFirstOnlyThroughMonotoneInstructions) {
  Random random(2);
  const Tensor image = awkward({1, 12, 16, 40}, DType::f32, random);
  const Tensor of_planes = awkward({12, 1, 1}, DType::f32, random);
  // Each has a plan of its own, or else the sum that they share would be stored.
  for (int which = 0; which < 5; ++which) {
    const auto pool = [&](const Tensor& x, const Tensor& a) {
      const Tensor y = x + a;
      return max_pool(List{-y, a * -x, -x + a, y * y, y * a - y}[which], {2, 2});
    };
    expect_reference_bits(pool, image, of_planes);
  }
}

std::vector<DeviceSetup> cpu_setups() {
  std::vector<DeviceSetup> setups = planned_setups();
  std::erase_if(setups, [](const DeviceSetup& setup) { return *setup.cpu_target == '\0'; });
  return setups;
}

TOPOS_ON_SETUPS(Accumulator, cpu_setups());

}  // namespace
}  // namespace topos::test
