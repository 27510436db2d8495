// scan, iterate, switch_on, cond and named maps.

#include <algorithm>
#include <map>

#include "tests/control/support.hpp"

namespace topos::test {
namespace {

struct Body {
  Tensor position, speed;
  TOPOS_FIELDS(position, speed)
};

const auto running_sums = [](const Tensor& carry, const Tensor& row) {
  return std::pair{carry + row, carry + row};
};

std::string listing_of(const Unary& f, const Tensor& x) { return jit(f).program(x).text; }

TEST(Scan, VisitsTheCountedRowsInEitherDirection) {
  const auto sums = [](const ScanOptions& options) {
    const auto [last, ys] = scan(running_sums, scalar(0.0), f64s({1, 2, 4, 8}), options);
    return doubles(concatenate({ys, reshape(last, {1})}));
  };
  EXPECT_THAT(sums({}), ElementsAreArray({1, 3, 7, 15, 15}));
  EXPECT_THAT(sums({.reverse = true}), ElementsAreArray({15, 14, 12, 8, 15}));
  EXPECT_THAT(sums({.count = scalar(3)}), ElementsAreArray({1, 3, 7, 0, 7}));
  EXPECT_THAT(sums({.reverse = true, .count = scalar(3)}), ElementsAreArray({7, 6, 4, 0, 7}));
  EXPECT_THAT(sums({.count = scalar(0)}), ElementsAreArray({0, 0, 0, 0, 0}));
}

TEST(Scan, OfNoRowsGivesItsInitUnderEveryTransform) {
  const Tensor none = zeros({0, 2}, DType::f64);
  EXPECT_EQ(scan(running_sums, f64s({1, 2}), none).second.shape(), Shape({0, 2}));
  const Unary f = [&](const Tensor& x) { return sum(scan(running_sums, x * x, none).first); };
  EXPECT_THAT(doubles(mapped(gradient_of(f))(reshape(f64s({1, 2}), {1, 2}))),
              ElementsAreArray({2, 4}));
}

TEST(Scan, CarriesTreesOfAnyDTypes) {
  using Rows = std::map<std::string, Tensor>;
  const auto step = [](const std::pair<Body, Tensor>& carry, const Rows& row) {
    const auto& [body, steps] = carry;
    const Body next{body.position + body.speed, body.speed + row.at("push")};
    return std::tuple{std::pair{next, steps + 1}, std::vector{row.at("label") > 0, body.position}};
  };
  const auto [last, ys] = scan(step, std::pair{Body{scalar(0.0), scalar(1.0)}, scalar(0)},
                               Rows{{"push", f64s({1, 2})}, {"label", tensor<int>({0, 5}, {2})}});
  EXPECT_EQ(last.first.position.item<double>(), 3);
  EXPECT_EQ(last.first.speed.item<double>(), 4);
  EXPECT_EQ(last.second.item<int>(), 2);
  EXPECT_THAT(ys[0].to_vector<bool>(), ElementsAreArray({false, true}));
  EXPECT_THAT(doubles(ys[1]), ElementsAreArray({0, 1}));
}

TEST(Scan, PassesTangentsAndBatchAxesFromCarryToCarry) {
  // x reaches the third carry only in the third step.
  const Unary f = [](const Tensor& x) {
    const auto shift = [&](const std::array<Tensor, 3>& c, const Tensor&) {
      return std::pair{std::array{x, 2 * c[0], c[1] * c[1]}, std::tuple{}};
    };
    return scan(shift, std::array{scalar(0.0), scalar(0.0), scalar(0.0)}, iota(3)).first[2];
  };
  EXPECT_THAT(doubles(mapped(f)(f64s({1, 3}))), ElementsAreArray({4, 36}));
  EXPECT_EQ(gradient_of(f)(scalar(3.0)).item<double>(), 24);
  EXPECT_EQ(tangent_of(f)(scalar(3.0)).item<double>(), 24);
}

TEST(Scan, GivesNoCotangentToACarryThatTheLossDoesNotRead) {
  const auto f = [](const Tensor& x) {
    const auto step = [](const Body& body, const Tensor&) {
      return std::pair{Body{2 * body.position, sqrt(body.position)}, std::tuple{}};
    };
    return scan(step, Body{x, x}, iota(2)).first;
  };
  EXPECT_EQ(value_and_grad(f)(scalar(0.0)).second.item<double>(), 4);
}

TEST(Scan, TakesACountInEachBatchElement) {
  const Unary f = [](const Tensor& x) {
    return last_carry([&](const Tensor& c, const Tensor& row) { return c * x + row; }, scalar(0.0),
                      f64s({1, 2, 3}), {.reverse = true, .count = cast(x, DType::i32)});
  };
  const Tensor x = f64s({2, 0, 3});
  EXPECT_THAT(doubles(mapped(f)(x)), ElementsAreArray({5, 0, 34}));
  EXPECT_THAT(doubles(gradient_of(summed(mapped(f)))(x)), ElementsAreArray({2, 0, 20}));
  EXPECT_THAT(doubles(mapped(gradient_of(f))(x)), ElementsAreArray({2, 0, 20}));
  EXPECT_EQ(failure_of([&] { return mapped(f)(f64s({2, 4, 3})); }),
            "scan: the count is 4 in batch element 1; expected 0 to 3");
}

TEST(Scan, IsDifferentiatedInACapturedSparseMatrix) {
  const SparseTensor w = csr<double>({0, 2, 3}, {1, 0, 1}, {2, 1, 3}, {2, 2});
  const Tensor x = reshape(f64s({1, -2}), {2, 1});
  const auto looped = [&](const SparseTensor& a) {
    return sum(
        last_carry([&](const Tensor& v, const Tensor&) { return matmul(a, v); }, x, iota(3)));
  };
  const auto unrolled = [&](const SparseTensor& a) {
    return sum(matmul(a, matmul(a, matmul(a, x))));
  };
  EXPECT_EQ(doubles(grad(jit(looped))(w).values()), doubles(grad(unrolled)(w).values()));
}

TEST(Scan, IsTransposedIfItIsLinear) {
  const Unary sums = [](const Tensor& xs) { return scan(running_sums, scalar(0.0), xs).second; };
  EXPECT_THAT(doubles(linear_transpose(sums, f64s({0, 0, 0}))(f64s({1, 2, 4}))),
              ElementsAreArray({7, 6, 4}));
  const Unary halved = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t < 1; }, [](const Tensor& t) { return t / 2; },
                      x);
  };
  EXPECT_THAT(thrown([&] { linear_transpose(halved, scalar(1.0))(scalar(1.0)); }),
              HasSubstr("not linear: it applies iterate"));
}

TEST(Scan, NamesWhatIsWrongWithItsTrees) {
  const Body body{scalar(0.0), scalar(0.0)};
  const auto widens = [](const Body& b, const Tensor& row) {
    return std::pair{Body{b.position, b.speed + row}, row};
  };
  EXPECT_EQ(thrown([&] { scan(widens, body, zeros({4, 3}, DType::f64)); }),
            "scan: the step's carry.speed is f64[3], but init.speed is f64[]");
  using List = std::vector<Tensor>;
  const auto grows = [](List list, const List& rows) {
    list.push_back(rows[0]);
    return std::pair{list, std::tuple{}};
  };
  EXPECT_EQ(thrown([&] { scan(grows, List{body.speed}, List{iota(2)}); }),
            "scan: there is the step's carry[1], but not init[1]");
  EXPECT_EQ(thrown([&] { scan(grows, List{}, List{iota(2), iota(3)}); }),
            "scan: xs[1] has 3 rows, but xs[0] has 2");
  EXPECT_EQ(thrown([&] { scan(grows, List{}, List{scalar(1)}); }),
            "scan: xs[0] is i32[], which has no axis 0");
  EXPECT_EQ(thrown([&] { scan(grows, List{}, List{}); }),
            "scan: xs has no leaf; for n steps, pass iota(n)");
  EXPECT_EQ(thrown([&] { scan(running_sums, body.speed, f64s({1}), {.count = scalar(1.0)}); }),
            "scan: the count is f64[]; expected an integer scalar");
  const auto keeps = [](const SparseTensor& a, const Tensor& row) { return std::pair{a, row}; };
  EXPECT_THAT(thrown([&] { scan(keeps, csr<double>({0, 1}, {0}, {1}, {1, 1}), iota(2)); }),
              HasSubstr("scan: init.pattern belongs to a SparseTensor"));
}

TEST(Iterate, MayUseAllItsStepsAndNoMore) {
  const auto up_to = [](double goal, std::int64_t max) {
    return loop_until([&](const Tensor& t) { return t >= goal; },
                      [](const Tensor& t) { return t + 1; }, scalar(0.0), max);
  };
  EXPECT_EQ(up_to(3, 3).item<double>(), 3);
  EXPECT_EQ(up_to(0, 0).item<double>(), 0);
  EXPECT_EQ(failure_of([&] { return up_to(4, 3); }),
            "iterate: until is still false after step 3; raise max if the loop needs more");
  EXPECT_THAT(failure_of([&] { return up_to(1, 0); }), HasSubstr("after step 0"));
  EXPECT_EQ(thrown([&] { up_to(1, -1); }), "iterate: max is -1; expected 0 or more");
}

TEST(Iterate, TakesAnyMaxUnlessItMustStackRows) {
  const auto unbounded = [](const Unary& step) -> Unary {
    return [step](const Tensor& x) {
      return loop_until([](const Tensor& t) { return t < 1; }, step, x, INT64_MAX);
    };
  };
  const Unary halved = unbounded([](const Tensor& t) { return t / 2; });
  EXPECT_THAT(doubles(mapped(gradient_of(halved))(f64s({3, 1}))), ElementsAreArray({0.25, 0.5}));
  const Unary squared = unbounded([](const Tensor& t) { return t * t / 8; });
  EXPECT_EQ(tangent_of(squared)(scalar(2.0)).item<double>(), 0.5);
  EXPECT_THAT(thrown([&] { gradient_of(squared)(scalar(2.0)); }),
              HasSubstr("iterate: max is 9223372036854775807, but reverse mode"));
}

TEST(Iterate, NamesTheBatchElementThatFailsAndNeverOneThatIsHeld) {
  const Unary f = [](const Tensor& x) {
    const auto step = [](const Tensor& t) {
      require(t != 2, "two");
      return t * 2;
    };
    return loop_until([](const Tensor& t) { return t >= 10; }, step, x);
  };
  EXPECT_EQ(failure_of([&] { return mapped(f)(f64s({20, 1})); }),
            "require: two (false at [1] of [2])");
  EXPECT_THAT(failure_of([&] { return mapped(mapped(f))(reshape(f64s({20, 20, 3, 0}), {2, 2})); }),
              HasSubstr("after step 20 in batch element [1, 1];"));
  const Unary guarded = [&](const Tensor& x) {
    return either(x >= 0, [&] { return f(x); }, [&] { return x; });
  };
  EXPECT_THAT(failure_of([&] { return mapped(guarded)(f64s({-1, 0, 3})); }),
              HasSubstr("in batch element 1;"));
}

TEST(Iterate, NamesWhatIsWrongWithItsFunctions) {
  const auto stopped = [](const Body& body) { return body.speed == 0; };
  const auto narrows = [](const Body& body) {
    return Body{cast(body.position, DType::f32), body.speed};
  };
  EXPECT_EQ(thrown([&] { iterate(3, stopped, narrows, Body{scalar(0.0), scalar(0.0)}); }),
            "iterate: the step's carry.position is f32[], but init.position is f64[]");
  EXPECT_THAT(thrown([&] { iterate(3, stopped, narrows, Body{scalar(0.0F), f64s({1, 2})}); }),
              HasSubstr("iterate: the result of until is bool[2]; expected one bool"));
}

TEST(SwitchOn, RunsOnlyTheTakenBranch) {
  const Unary f = [](const Tensor& x) {
    const auto refused = [&] {
      require(scalar(false), "taken");
      return x;
    };
    return switch_on(cast(x, DType::i8), [&] { return x + 10; }, refused, [&] { return x * x; });
  };
  EXPECT_EQ(f(scalar(0.5)).item<double>(), 10.5);
  EXPECT_EQ(failure_of([&] { return f(scalar(1.0)); }), "require: taken");
  EXPECT_THAT(doubles(mapped(f)(f64s({2.5, 0}))), ElementsAreArray<double>({6.25, 10}));
  EXPECT_THAT(doubles(mapped(gradient_of(f))(f64s({2.5, 0}))), ElementsAreArray({5, 1}));
  EXPECT_EQ(failure_of([&] { return f(scalar(-1.0)); }),
            "switch_on: the index is -1; expected 0 to 2");
  EXPECT_EQ(failure_of([&] { return mapped(f)(f64s({0, 3})); }),
            "switch_on: the index is 3 in batch element 1; expected 0 to 2");
}

TEST(SwitchOn, TakesAListOfBranchesAndAnIndexThatBatchElementsShare) {
  const auto f = [](int index) -> Unary {
    return [index](const Tensor& x) {
      return switch_on(scalar(index), {[] { return scalar(7.0); }, [&] { return -x; }});
    };
  };
  EXPECT_THAT(doubles(mapped(f(0))(f64s({1, 2}))), ElementsAreArray({7, 7}));
  EXPECT_THAT(doubles(mapped(f(1))(f64s({1, 2}))), ElementsAreArray({-1, -2}));
  EXPECT_THAT(doubles(mapped(gradient_of(f(0)))(f64s({1, 2}))), ElementsAreArray({0, 0}));
}

TEST(SwitchOn, KeepsABranchThatOnlyChecks) {
  const Unary f = [](const Tensor& x) {
    cond(x > 0, [&] { require(x < 5, "small"); }, [] {});
    return x;
  };
  EXPECT_EQ(jitted(f)(scalar(-9.0)).item<double>(), -9);
  EXPECT_EQ(failure_of([&] { return gradient_of(f)(scalar(9.0)); }), "require: small");
}

TEST(SwitchOn, NamesTheBranchesThatDisagree) {
  const auto one = [] { return Body{scalar(0.0), scalar(0.0)}; };
  const auto other = [] { return Body{scalar(0.0), f64s({1, 2})}; };
  EXPECT_EQ(thrown([&] { switch_on(scalar(0), one, one, other); }),
            "switch_on: branch 2's result.speed is f64[2], but branch 0's result.speed is f64[]");
  EXPECT_EQ(
      thrown([&] { cond(scalar(true), one, other); }),
      "cond: the false branch's result.speed is f64[2], but the true branch's result.speed is "
      "f64[]");
  EXPECT_THAT(thrown([&] { cond(scalar(1), one, one); }),
              HasSubstr("cond: the predicate is i32[]; expected one bool"));
  EXPECT_EQ(thrown([&] { switch_on(iota(2), one); }),
            "switch_on: the index is i64[2]; expected an integer scalar");
  EXPECT_EQ(thrown([&] { switch_on(scalar(0), {}); }), "switch_on: there is no branch");
}

TEST(Constructs, RunOverNoBatchElements) {
  const Unary f = [](const Tensor& x) {
    return loop_until([](const Tensor& t) { return t > 0; }, [](const Tensor& t) { return t + 1; },
                      x);
  };
  EXPECT_EQ(mapped(gradient_of(f))(f64s({})).shape(), Shape({0}));
}

TEST(Constructs, CarryEmptyAndNarrowTensorsInBatchElementsThatDiverge) {
  using Carry = std::array<Tensor, 3>;
  const Unary f = [](const Tensor& x) {
    const auto step = [](const Carry& c) { return Carry{c[0] * 2, c[1] * c[0], c[2] + 1}; };
    const Carry last = iterate(
        5, [](const Carry& c) { return c[0] > 3; }, step,
        Carry{x, zeros({0, 2}, DType::f64), zeros({}, DType::f16)});
    return last[0] + sum(last[1]) + 100 * cast(last[2], DType::f64);
  };
  EXPECT_THAT(doubles(mapped(f)(f64s({1, 5}))), ElementsAreArray({204, 5}));
  EXPECT_THAT(doubles(gradient_of(summed(mapped(f)))(f64s({1, 5}))), ElementsAreArray({4, 1}));
}

TEST(Constructs, HaveJacobiansAndPassCheckGrads) {
  const Unary f = [](const Tensor& x) {
    const auto step = [&](const Tensor& t) {
      return either(sum(t) > 4, [&] { return t * x; }, [&] { return t + flip(x, 0); });
    };
    return loop_until([](const Tensor& t) { return sum(t) > 7; }, step, x);
  };
  // Each element is (a + b) times its own.
  EXPECT_THAT(doubles(jacfwd(f)(f64s({1, 2}))), ElementsAreArray({4, 1, 2, 5}));
  EXPECT_THAT(doubles(jacrev(f)(f64s({1, 2}))), ElementsAreArray({4, 1, 2, 5}));
  EXPECT_EQ(check_grads(f, f64s({1, 2})).first_mismatch, "");
}

TEST(Constructs, CommitTheirResultsWhereWhatTheyCaptureLies) {
  const Tensor w = scalar(2.0).to("reference");
  const Tensor y =
      last_carry([&](const Tensor& c, const Tensor&) { return c * w; }, scalar(1.0), iota(3));
  EXPECT_EQ(y.placement(), Placement("reference"));
  EXPECT_EQ(y.item<double>(), 8);
}

TEST(Programs, DoNotGrowWithTheirNumberOfSteps) {
  const auto lines = [](std::int64_t steps) {
    const Unary f = [steps](const Tensor& x) {
      const Tensor y =
          last_carry([&](const Tensor& c, const Tensor&) { return sin(c * x); }, x, iota(steps));
      return loop_until([](const Tensor& t) { return t > 1; },
                        [&](const Tensor& t) { return exp(t * x); }, y, steps);
    };
    std::vector<std::int64_t> counts;
    for (const Unary& g : {f, tangent_of(f), gradient_of(f), gradient_of(gradient_of(f))})
      counts.push_back(std::ranges::count(listing_of(mapped(g), f64s({1, 2})), '\n'));
    return counts;
  };
  EXPECT_EQ(lines(3), lines(1'000'000));
}

TEST(Programs, LoseTheCarriesAndStacksThatNothingReadsButKeepTheirChecks) {
  const Unary f = [](const Tensor& x) {
    const auto step = [](const Body& body, const Tensor& row) {
      require(cos(row) < 2, "kept");
      return std::pair{Body{body.position + row, tanh(body.speed)}, exp(row)};
    };
    return scan(step, Body{scalar(0.0), scalar(1.0)}, x).first.position;
  };
  EXPECT_EQ(listing_of(f, f64s({1, 2})),
            "%0: f64[] = constant\n"
            "%1: f64[] = constant\n"
            "%2: f64[2] = argument[0]\n"
            "%3: f64[] = scan{length 2, captured 1, carries 1} %0 %1 %2\n"
            "  %0: f64[] = argument\n"
            "  %1: f64[] = argument\n"
            "  %2: f64[] = argument\n"
            "  %3: f64[] = cos %2\n"
            "  %4: bool[] = less %3 %0\n"
            "  require{\"kept\"} %4\n"
            "  %5: f64[] = add %1 %2\n"
            "  return %5\n"
            "return %3\n");
}

TEST(NamedMaps, GiveEveryBatchElementsValueAndThisBatchElementsNumber) {
  const LaneAxis rows;
  const LaneAxis columns;
  const Unary f = [&](const Tensor& x) {
    const Tensor number = cast(10 * lane_index(rows) + lane_index(columns), DType::f64);
    return stack(
        {sum(lanes(rows, x)), sum(lanes(columns, x)), sum(lanes(rows, scalar(1.0))), number});
  };
  EXPECT_THAT(doubles(vmap(rows, Unary(vmap(columns, f)))(reshape(f64s({1, 2, 4, 8}), {2, 2}))),
              ElementsAreArray({5, 3, 2, 0, 10, 3, 2, 1, 5, 12, 2, 10, 10, 12, 2, 11}));
}

TEST(NamedMaps, HaveOneGradientInsideAndOutside) {
  const LaneAxis batch;
  // The batch elements' losses add up to (a + b)(a + 3b).
  const Unary loss = [&](const Tensor& x) { return x * sum(lanes(batch, x) * f64s({1, 3})); };
  EXPECT_THAT(doubles(gradient_of(summed(vmap(batch, loss)))(f64s({1, 2}))),
              ElementsAreArray({10, 16}));
  EXPECT_THAT(doubles(vmap(batch, gradient_of(loss))(f64s({1, 2}))), ElementsAreArray({10, 16}));
}

TEST(NamedMaps, RetraceASiteOnlyForTheSizesThatItReads) {
  const LaneAxis batch;
  int reading = 0;
  int ignoring = 0;
  const Unary reads = jitted([&](const Tensor& x) { return ++reading, mean(lanes(batch, x)); });
  const Unary ignores = jitted([&](const Tensor& x) { return ++ignoring, -x; });
  const Unary both = jitted([&](const Tensor& x) { return reads(x) + ignores(x); });
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(doubles(vmap(batch, both)(f64s({1, 3}))), ElementsAreArray({1, -1}));
    EXPECT_THAT(doubles(vmap(batch, both)(f64s({1, 3, 5}))), ElementsAreArray({2, 0, -2}));
  }
  EXPECT_EQ(reading, 2);
  EXPECT_EQ(ignoring, 1);
  EXPECT_EQ(thrown([&] { both(scalar(1.0)); }),
            "lanes: it is used outside the vmap that has this name");
}

TEST(NamedMaps, RefuseLanesWhereElementsDiverge) {
  const LaneAxis batch;
  const auto branching = [&](const Unary& predicate, const Unary& branch) {
    const Unary f = [&](const Tensor& x) {
      return either(predicate(x), [&] { return branch(x); }, [&] { return x; });
    };
    return doubles(vmap(batch, f)(f64s({-1, 3})));
  };
  const Unary whole_batch = [&](const Tensor& x) { return sum(lanes(batch, x)); };
  const Unary positive = [](const Tensor& x) { return x > 0; };
  EXPECT_THAT(thrown([&] { branching(positive, whole_batch); }),
              HasSubstr("elements of its batch may diverge"));
  EXPECT_THAT(branching([&](const Tensor& x) { return whole_batch(x) > 0; }, whole_batch),
              ElementsAreArray({2, 2}));
  // A held element copies the number of the element that runs, so element 0 reads no position -1.
  const Unary previous = [&](const Tensor&) { return take(f64s({7, 8}), lane_index(batch) - 1); };
  EXPECT_THAT(branching(positive, previous), ElementsAreArray({-1, 7}));
  EXPECT_EQ(thrown([&] { lane_index(batch); }),
            "lane_index: it is used outside the vmap that has this name");
}

TEST(ScanGradient, OfAHalfPrecisionWeightIsSummedInSinglePrecision) {
  const Unary loss = [](const Tensor& w) {
    const auto step = [&](const Tensor& t, const Tensor&) { return t + cast(w, DType::f32); };
    return last_carry(step, scalar(0.0F), iota(1000));
  };
  EXPECT_THAT(doubles(gradient_of(loss)(ones({}, DType::bf16))), ElementsAreArray({1000}));
}

}  // namespace
}  // namespace topos::test
