// Long programs. bench/program_size.cpp times them.

#include <gtest/gtest.h>
#include <pthread.h>

#include "core/plan/plan.hpp"
#include "core/program/trace.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

void run_on_small_stack(std::function<void()> work) {
#ifdef __SANITIZE_ADDRESS__  // Its frames are several times larger.
  constexpr std::size_t kStackBytes = 2 << 20;
#else
  constexpr std::size_t kStackBytes = 256 << 10;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, kStackBytes), 0);
  const auto start = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(LongPrograms, NeedNoDeepStackToBeDerivedPlannedOrRun) {
  static constexpr int kSums = 2048;
  // The backward pass repeats the whole chain of sums.
  const auto step = [](Tensor carry, const Tensor& row) {
    for (int i = 0; i < kSums; ++i) carry = carry + row;
    return std::pair{reshape(matmul(carry, carry), {1}), std::tuple{}};
  };
  const auto loss = [&](const Tensor& rows) { return sum(scan(step, zeros({1}), rows).first); };
  run_on_small_stack([&] {
    // The loss is (kSums x)^2.
    EXPECT_EQ(jit(grad(loss))(tensor<float>({0.5}, {1}).to("cpu")).item<float>(), kSums * kSums);
  });
}

TEST(LongPrograms, AChainOfViewsIsKeptShortAndGivesTheSameElements) {
  static constexpr int kTurns = 150;
  const auto every_view = [](Tensor x) {
    std::vector<Tensor> all;
    Random random(2);
    for (int i = 0; i < kTurns; ++i) {
      const Shape shape = x.shape();
      const int axis = static_cast<int>(random.integer(0, 1));
      const std::array choices{transpose(x), flip(x, axis), reshape(x, {shape[1], shape[0]}),
                               slice(x, axis, shape[axis] > 3 ? 1 : 0, shape[axis])};
      x = choices.at(i % 50 == 49 ? 2 : i % 5 == 0 ? 3 : random.integer(0, 1));
      all.push_back(i % 2 == 0 ? x : -x);
    }
    return all;
  };
  const Report report = check({.devices = {"cpu"}}, every_view, reshape(iota(40 * 30), {40, 30}));
  EXPECT_TRUE(report.ok()) << report;

  using namespace detail;
  Trace trace;
  Tensor rest = trace.add_argument({DType::f32, {kTurns + 1}});
  std::vector<Tensor> sums;
  sums.reserve(kTurns);
  for (int i = 0; i < kTurns; ++i) sums.push_back(sum(rest = slice(rest, 0, 1, kTurns + 1)));
  const Plan plan = make_plan(lowered(trace.finish(sums)).program, {});
  EXPECT_EQ(plan.steps.size(), kTurns);
  const Graph graph(*plan.program);
  for (const ValueId output : plan.program->outputs) {
    int depth = 0;
    for (auto* by = graph.producer(output); by != nullptr; by = graph.producer(by->operands[0]))
      ++depth;
    ASSERT_LT(depth, 40);
  }
}

TEST(LongPrograms, EachValueLiesAtTheLowestOffsetThatIsFreeThroughoutItsLife) {
  using namespace detail;
  Random random(1);
  Trace trace;
  std::vector values{trace.add_argument({DType::f32, {64}})};
  for (int i = 0; i < 300; ++i) {
    const Tensor& earlier = values[random.integer(0, i)];
    const Tensor both = concatenate({values.back(), earlier});
    values.push_back(pad(sum(both, {0}, {.keepdims = true}), {{0, 64 * random.integer(1, 5) - 1}}));
  }
  const Plan plan = make_plan(lowered(trace.finish({&values.back(), 1})).program, {});

  struct Life {
    std::size_t first, last, offset, bytes;
  };
  std::map<ValueId, Life> by_value;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    for (const ValueId value : reads(plan.steps[step])) {
      if (by_value.contains(value)) by_value[value].last = step;
    }
    const ValueId made = plan.steps[step].results.front();
    if (plan.locations[made].kind != Location::Kind::arena) continue;
    by_value[made] = {step, step, plan.locations[made].index,
                      std::max(plan.form(made).bytes(), kArenaAlignment)};
  }
  std::vector<Life> lives;
  lives.reserve(by_value.size());
  for (const auto& [value, life] : by_value) lives.push_back(life);
  ASSERT_GT(lives.size(), 300U);
  std::ranges::sort(lives, [](const Life& a, const Life& b) {
    return std::tie(b.bytes, a.first) < std::tie(a.bytes, b.first);
  });
  for (auto life = lives.begin(); life != lives.end(); ++life) {
    std::size_t lowest = 0;
    const auto collides = [&](const Life& other) {
      return other.first <= life->last && life->first <= other.last &&
             other.offset < lowest + life->bytes && lowest < other.offset + other.bytes;
    };
    for (auto other = lives.begin(); (other = std::find_if(lives.begin(), life, collides)) != life;)
      lowest = other->offset + other->bytes;
    ASSERT_EQ(life->offset, lowest) << "of step " << life->first;
  }
}

}  // namespace
}  // namespace topos::test
