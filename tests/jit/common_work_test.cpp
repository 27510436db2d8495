// Work that is written twice is done once.

#include "tests/jit/common_work.hpp"

namespace topos::test {
namespace {

TEST_F(CommonWork, AProductWithItsEpilogueIsOneStep) {
  const auto layer = [&](const Tensor& x) { return relu(matmul(x, w_) * 0.5 + 1); };
  const auto twice = [&](const Tensor& x) {
    return std::pair{matmul(layer(x), x), matmul(x, layer(x))};
  };
  EXPECT_EQ(checked_plan(twice).steps, 3);
}

TEST_F(CommonWork, WholeFunctionsCostWhatOneDoes) {
  const SparseTensor matrix = random_.sparse({16, 16}, 3);
  const Tensor rows = tensor<std::int64_t>({3, 1, 4}, {3});
  using Function = std::function<Tensor(const Tensor&)>;
  const auto step = [&](const Tensor& h, const Tensor& row) {
    return std::pair{tanh(matmul(w_, h) * 0.5 + row), h};
  };
  for (const Function& f : std::vector<Function>{
           [](const Tensor& x) { return softmax(x * 3, 1); },
           [](const Tensor& x) { return x + transpose(x); },
           [](const Tensor& x) { return sort(x, 1); },
           [&](const Tensor& x) { return relu(matmul(matmul(x, matrix), matrix) - 0.1); },
           [&](const Tensor& x) { return take(x, rows + cast(sum(x) > 0, DType::i64), 0); },
           [&](const Tensor& x) { return scan(step, sum(x, {0}), x).second; },
           jit([](const Tensor& x) { return cumsum(exp(x), 0); })}) {
    const auto twice = [&](const Tensor& x) { return std::pair{f(x), f(x)}; };
    EXPECT_EQ(checked_plan(twice).steps, checked_plan(f).steps);
  }
}

TEST_F(CommonWork, OperandsThatCommuteMayComeInEitherOrder) {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  const auto products = [&](Binary f, DType dtype) {
    const auto twice = [&](const Tensor& x) {
      const Tensor a = cast(x * 9, dtype), b = cast(w_ * 9, dtype);
      const auto layer = [&](const Tensor& y) { return matmul(cast(y, DType::f32), w_); };
      return std::pair{layer(f(cast(f(a, b), dtype), 3)), layer(f(3, cast(f(b, a), dtype)))};
    };
    return count(checked_plan(twice), "matmul of");
  };
  for (const Binary f : std::vector<Binary>{operator+, operator*, maximum, minimum})
    EXPECT_EQ(products(f, DType::f32), 1);
  for (const Binary f : std::vector<Binary>{operator&, operator|, operator^, operator==, operator!=})
    EXPECT_EQ(products(f, DType::i32), 1);
  for (const Binary f : std::vector<Binary>{operator-, operator/, atan2, fmod})
    EXPECT_EQ(products(f, DType::f32), 2);
}

TEST_F(CommonWork, CheapWorkIsDoneOnceWithinAStep) {
  const PlanSummary plan = checked_plan([](const Tensor& x) { return (x * 3 + 1) / (x * 3 + 1); });
  EXPECT_THAT(plan.text, testing::HasSubstr("absorbs  multiply, add, divide\n"));
}

TEST_F(CommonWork, ElementwiseWorkIsNotStoredToSaveItsRepetition) {
  const auto twice = [](const Tensor& x) { return std::pair{sum(x * x, {0}), max(x * x, {1})}; };
  EXPECT_EQ(checked_plan(twice).arena_bytes, 0);
  const auto costly = [](const Tensor& x) { return std::pair{sum(exp(x)), sum(exp(x) * x)}; };
  EXPECT_EQ(checked_plan(costly).arena_bytes, 0);
}

TEST_F(CommonWork, WorkThatHasABufferIsReadFromIt) {
  const auto twice = [](const Tensor& x) {
    const Tensor e = exp(x);
    return std::tuple{sum(e, {0}), max(e, {1}), min(exp(x), {1})};
  };
  EXPECT_EQ(count(checked_plan(twice), "exp"), 1);
}

TEST_F(CommonWork, ValuesThatHappenToBeEqualChangeNoPlan) {
  const auto plan_with = [&](double first, double second) {
    const Tensor b = tensor(std::vector<float>(16, static_cast<float>(first)), {16});
    const Tensor c = tensor(std::vector<float>(16, static_cast<float>(second)), {16});
    const auto f = [&](const Tensor& x) { return exp(x + b) * first + exp(x + c) * second; };
    return checked_plan(f).text;
  };
  EXPECT_EQ(plan_with(2, 2), plan_with(2, 3));
}

TEST_F(CommonWork, EqualScalarsOnTheHostAreOneOperand) {
  const Tensor a = full({}, 2);
  const Tensor b = full({}, 2);
  const auto twice = [&](const Tensor& x) { return matmul(x * a, x) + matmul(x * b, x); };
  EXPECT_EQ(count(checked_plan(twice), "matmul of"), 1);
}

TEST_F(CommonWork, ABodyIsMergedToo) {
  const auto looped = [&](const Tensor& x) {
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{matmul(w_, h * 0.5) * row + matmul(w_, h * 0.5), h};
    };
    return scan(step, sum(x, {0}), x).first;
  };
  EXPECT_EQ(count(checked_plan(looped), "matmul of"), 1);
}

TEST_F(CommonWork, WorkThatDiffersInAnyAttributeOrBitIsKept) {
  const auto near_misses = [](const Tensor& x) {
    const Tensor bits = cast(x * 100, DType::i32);
    return std::vector{sum(x, {0}),
                       sum(x, {1}),
                       max(x, {1}),
                       exp(slice(x, 0, 0, 4)),
                       exp(slice(x, 0, 1, 5)),
                       exp(pad(x, {{1, 0}, {0, 0}})),
                       exp(pad(x, {{0, 1}, {0, 0}})),
                       tanh(abs(x) * 0.0),
                       tanh(abs(x) * -0.0),
                       cast(bits, DType::f32),
                       bitcast(bits & 0xFFFFFF, DType::f32),
                       cast(bits & 0xFFFFFF, DType::f32)};
  };
  checked_plan(near_misses);
}

TEST_F(CommonWork, ChecksWithOtherMessagesAreKept) {
  const auto checked = [](const Tensor& x) {
    require(all(x < 2), "first");
    require(all(x < 2), "second");
    require(all(x < 2), "first");
    return x + 1;
  };
  EXPECT_EQ(count(checked_plan(checked), "require"), 2);
}

TEST_F(CommonWork, LossesBeforeTheirGradientsHoldFewActivations) {
  using Loss = std::function<Tensor(const Tensor&, const Tensor&)>;
  const Loss layers = [](const Tensor& w, Tensor h) {
    for (int i = 0; i < 4; ++i) h = tanh(matmul(h, w));
    return sum(h);
  };
  const Loss loop = [](const Tensor& w, const Tensor& rows) {
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{tanh(matmul(h, w) + row), std::tuple{}};
    };
    return sum(scan(step, w, rows).first);
  };
  const auto arena_of = [&](const Loss& loss, int micro_batches) {
    const auto accumulated = [&](const Tensor& w, const Tensors& batches) {
      Tensor losses = zeros({}), gradients = zeros({16, 16});
      for (const Tensor& rows : batches) losses = losses + loss(w, rows);
      for (const Tensor& rows : batches) gradients = gradients + grad(loss)(w, rows);
      return std::pair{losses, gradients};
    };
    const Tensors batches(micro_batches, zeros({1024, 16, 16}));
    return jit(accumulated).plan(w_.to("cpu"), batches).arena_bytes;
  };
  for (const Loss& loss : {layers, loop}) EXPECT_LT(arena_of(loss, 24), 4 * arena_of(loss, 1));
}

TEST_F(CommonWork, RematStillRecomputes) {
  const auto block = [&](const Tensor& x) { return tanh(matmul(tanh(matmul(x, w_)), w_)); };
  const auto products = [&](const auto& f) {
    return count(checked_plan(value_and_grad([&](const Tensor& x) { return sum(f(x)); })),
                 "matmul of");
  };
  EXPECT_EQ(products(block), 4);
  EXPECT_EQ(products(remat(block)), 6);
}

}  // namespace
}  // namespace topos::test
