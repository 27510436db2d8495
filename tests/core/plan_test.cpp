// What the planner fuses, what it must not, and where it puts values.

#include "core/plan/plan.hpp"

#include <gmock/gmock.h>

#include "core/program/trace.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using detail::Access;
using testing::HasSubstr;
using testing::Not;

template <class Function, class... Args>
PlanSummary plan_of(Function function, const Args&... args) {
  return jit(function).plan(args.to("cpu")...);
}

class Planner : public testing::Test {
 protected:
  Random random_{1};
  const Tensor x_ = random_.tensor({8, 8});
  const SparseTensor w_ = random_.sparse({8, 8}, 2);
};

TEST_F(Planner, ViewsAndElementwiseWorkRideInTheirNeighbours) {
  const auto layer = [](const Tensor& x) {
    return tanh(matmul(transpose(x), x) * 0.5 + slice(x, 0, 0, 1));
  };
  EXPECT_EQ(plan_of(layer, x_).steps, 1);
  const PlanSummary norm = plan_of([](const Tensor& x) { return sqrt(sum(x * x, {0})); }, x_);
  EXPECT_EQ(norm.steps, 1);
  EXPECT_EQ(norm.arena_bytes, 0);
  EXPECT_THAT(norm.text, HasSubstr("absorbs  multiply, sqrt"));
}

TEST_F(Planner, NoElementIsComputedTwice) {
  EXPECT_EQ(plan_of([](const Tensor& x) { return x + exp(slice(x, 0, 0, 1)); }, x_).steps, 2);
  EXPECT_EQ(plan_of([](const Tensor& x) { return matmul(exp(x), x); }, x_).steps, 2);
  const auto shared = [](const Tensor& x) {
    const Tensor e = exp(x);
    return e + transpose(e);
  };
  EXPECT_EQ(plan_of(shared, x_).steps, 2);
}

TEST_F(Planner, HalfPrecisionIntermediatesAreStoredInHalfPrecision) {
  const auto twice = [](const Tensor& x) { return matmul(relu(matmul(x, x)), x); };
  EXPECT_EQ(plan_of(twice, random_.tensor({16, 16}, DType::f16)).arena_bytes, 16 * 16 * 2);
}

TEST_F(Planner, TheArenaReusesTheBytesOfDeadValues) {
  const auto deep = [](Tensor x) {
    for (int i = 0; i < 20; ++i) x = matmul(x, x);
    return x;
  };
  EXPECT_EQ(plan_of(deep, x_).arena_bytes, 2 * 8 * 8 * sizeof(float));
}

TEST_F(Planner, AChainCrossesCallsReshapesAndCommutedOperands) {
  const auto layer =
      jit([&](const Tensor& y) { return minimum(9, maximum(0, 0.5 + matmul(y, w_))); });
  const PlanSummary plan =
      plan_of([&](const Tensor& x) { return layer(layer(layer(reshape(x, {2, 4, 8})))); }, x_);
  EXPECT_EQ(plan.steps, 1);
  EXPECT_THAT(plan.text, HasSubstr("sparse chain of 3 layers"));
}

TEST_F(Planner, AChainEndsWhereAValueIsReadElsewhere) {
  const auto both = [&](const Tensor& x) {
    const Tensor hidden = relu(matmul(x, w_));
    return std::pair{hidden, matmul(hidden, w_)};
  };
  const PlanSummary plan = plan_of(both, x_);
  EXPECT_EQ(plan.steps, 2);
  EXPECT_THAT(plan.text, HasSubstr("it is also read elsewhere"));
}

TEST_F(Planner, WorkThatDiffersByRecordIsNoActivation) {
  const Tensor per_record = random_.tensor({8, 1});
  const std::vector<std::function<Tensor(const Tensor&)>> between{
      [&](const Tensor& y) { return y + per_record; }, [](const Tensor& y) { return transpose(y); },
      [](const Tensor& y) { return y - sum(y, {0}); }};
  for (const auto& work : between) {
    const auto network = [&](const Tensor& x) { return matmul(work(matmul(x, w_)), w_); };
    EXPECT_THAT(plan_of(network, x_).text, Not(HasSubstr("chain of 2")));
  }
  EXPECT_THAT(plan_of([&](const Tensor& x) { return matmul(w_, matmul(x, w_)); }, x_).text,
              HasSubstr("the next product takes other records"));
}

TEST_F(Planner, AMatrixThatIsAnArgumentIsInNoChain) {
  const PlanSummary plan =
      plan_of([](const Tensor& x, const SparseTensor& w) { return relu(matmul(x, w)); }, x_, w_);
  EXPECT_EQ(plan.steps, 1);
  EXPECT_THAT(plan.text, HasSubstr("its pattern is an argument"));
}

TEST_F(Planner, APlanWhoseStepsAreOutOfOrderOrMissingIsCaught) {
  detail::Trace trace;
  const Tensor x = trace.add_argument(detail::form_of(x_));
  const Tensor y = matmul(matmul(x, x), x);
  const detail::Plan sound = make_plan(trace.finish({&y, 1}).program, {});
  verify(sound);
  for (const std::vector<int>& order : {std::vector{1, 0}, {0}, {0, 0, 1}}) {
    detail::Plan plan = sound;
    plan.steps.clear();
    for (const int step : order) plan.steps.push_back(sound.steps.at(step));
    EXPECT_THROW(verify(plan), std::logic_error);
  }
}

TEST_F(Planner, AStepWithTwoResultsComesBeforeTheReadersOfBoth) {
  detail::Trace trace;
  const Tensor x = trace.add_argument(detail::form_of(x_));
  const Tensor second = exp(x);
  const Tensor first = log(x);
  const std::array outputs{sin(second), first * second};
  const detail::ProgramRef program = trace.finish(outputs).program;
  const detail::Graph graph(*program);
  const detail::ValueId given = graph.equation(0).results[0];
  const auto work = [&](detail::StepBuilder& builder) -> detail::Work {
    builder.also_gives(given);
    return detail::ReduceStep{nullptr,           1, 1, 64, builder.load(program->parameters[0]),
                              builder.epilogue()};
  };
  const detail::Plan plan{program, fuse(graph, std::array{detail::Claim{"two", {0, 1}, work}})};
  verify(plan);
  ASSERT_EQ(plan.steps.size(), 3);
  EXPECT_THAT(plan.steps[0].results, testing::ElementsAre(graph.equation(1).results[0], given));
  EXPECT_THAT(plan.steps[0].patterns, testing::ElementsAreArray({"two"}));
}

TEST_F(Planner, APatternWithoutAKernelIsPassedOver) {
  const detail::Candidate chain{.pattern = detail::SparseChain()};
  const auto refuses_nothing = [] {};
  EXPECT_EQ(refusal_of(chain, [](const detail::ChainStep&) {}, refuses_nothing), std::nullopt);
  EXPECT_NE(refusal_of(chain, [](const detail::MapStep&) {}, refuses_nothing), std::nullopt);
}

TEST_F(Planner, ACandidateOutsideTheRepertoireClaimsNothing) {
  detail::Trace trace;
  const Tensor y = relu(matmul(relu(matmul(trace.add_argument(detail::form_of(x_)), w_)), w_));
  const detail::Plan plan = make_plan(trace.finish({&y, 1}).program,
                                      {[](const detail::Candidate&) { return "not here"; }});
  ASSERT_EQ(plan.steps.size(), 2);
  for (const detail::Step& step : plan.steps) {
    EXPECT_EQ(std::get<detail::SparseStep>(step.work).epilogue.nodes.back().primitive->name,
              "maximum");
  }
  EXPECT_THAT(plan.notes, testing::ElementsAreArray({HasSubstr("passed over: not here")}));
}

TEST_F(Planner, AMessageStaysTextInAGraph) {
  const PlanSummary plan = plan_of([](const Tensor& x) { require(x > 0, "\"]; a -> b; \\"); }, x_);
  EXPECT_THAT(plan.dot, HasSubstr(R"([label="require \"\\\"]; a -> b; \\\\\"\n)"));
}

/// A random strided walk that stays inside `elements` positions.
Access random_access(Random& random, std::int64_t elements) {
  std::vector<Access::Axis> axes;
  const std::int64_t offset = random.integer(0, 1) * random.integer(0, elements - 1);
  std::int64_t lowest = offset;
  std::int64_t highest = offset;
  for (int tries = 0; tries < 4; ++tries) {
    const Access::Axis axis{random.integer(2, 12), random.integer(-2, 4) * random.integer(1, 3)};
    const std::int64_t reach = (axis.length - 1) * axis.stride;
    if (lowest + reach < 0 || highest + reach >= elements) continue;
    (reach < 0 ? lowest : highest) += reach;
    axes.push_back(axis);
  }
  return Access::of(axes, offset);
}

TEST(Access, ComposedWithAViewItReadsWhatTheTwoReadInTurn) {
  Random random(2);
  int composed = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const Shape shape{random.integer(1, 6), random.integer(1, 6), random.integer(1, 6)};
    const detail::Strides view{
        {random.integer(-40, 40), random.integer(0, 6), random.integer(-1, 2)}, 500};
    const Access access = random_access(random, shape.elements());
    const auto through = through_view(access, shape, view);
    if (!through) continue;
    ++composed;
    std::int64_t count = 1;
    for (const Access::Axis& axis : access.axes) count *= axis.length;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t p = access.position(i);
      ASSERT_EQ(through->position(i), 500 + p / shape[2] / shape[1] * view.strides[0] +
                                          p / shape[2] % shape[1] * view.strides[1] +
                                          p % shape[2] * view.strides[2]);
    }
  }
  EXPECT_GT(composed, 1000);
}

}  // namespace
}  // namespace topos::test
