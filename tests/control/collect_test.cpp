// Totals and probes.

#include <cmath>
#include <thread>

#include "tests/control/support.hpp"

namespace topos::test {
namespace {

class Totals : public testing::Test {
 protected:
  /// What `f` adds.
  Unary added_by(const Unary& f) const {
    return [this, f](const Tensor& x) { return total_.collect(scalar(0.0), [&] { f(x); }); };
  }

  const Total total_;
  const Unary adds_square_ = [this](const Tensor& x) {
    total_.add(x * x);
    return sin(x);
  };
};

TEST_F(Totals, ReachTheInnermostCollectOrNothing) {
  const Total other;
  const Unary nested = [&](const Tensor& x) {
    total_.add(1);
    const Tensor inner = total_.collect(x, [&] {
      total_.add(20);
      other.add(300);
    });
    total_.add(inner * 2);
    return x;
  };
  for (const Unary& f : {added_by(nested), added_by(jitted(nested)), jitted(added_by(nested))}) {
    const auto [own, others] = other.collect(scalar(0), [&] { return f(scalar(0.5)); });
    EXPECT_EQ(own.item<double>(), 42);
    EXPECT_EQ(others.item<int>(), 300);
  }
  EXPECT_EQ(jit(adds_square_).program(scalar(1.0)).text,
            jit(Unary([](const Tensor& x) { return sin(x); })).program(scalar(1.0)).text);
}

TEST_F(Totals, CountOnceUnderEveryTransformAndRule) {
  const Unary ruled = custom_jvp(
      adds_square_,
      [&](const Tensor& x, const Tensor&, const Tensor& dx) { return adds_square_(x) * dx; });
  const Unary backward =
      custom_vjp([&](const Tensor& x) { return std::pair{adds_square_(x), x}; },
                 [&](const Tensor& x, const Tensor& dy) { return adds_square_(x) * dy; });
  const Unary solved = [&](const Tensor& c) {
    return root([&](const Tensor& x) { return x - adds_square_(c); },
                [&] { return adds_square_(c); });
  };
  for (const Unary& f : {adds_square_, Unary(remat(adds_square_)), ruled, backward, solved}) {
    for (const Unary& g : {f, gradient_of(f), jitted(gradient_of(gradient_of(f)))})
      EXPECT_EQ(added_by(mapped(g))(f64s({2, 3})).item<double>(), 13);
    EXPECT_EQ(gradient_of(added_by(f))(scalar(3.0)).item<double>(), 6);
  }
}

TEST_F(Totals, AreDifferentiableThroughLoopsAndBranches) {
  const Unary f = [&](const Tensor& x) {
    const auto step = [&](const Tensor& t, const Tensor& row) {
      either(row > 0, [&] { return adds_square_(t); }, [&] { return t; });
      return 2 * t;
    };
    return last_carry(step, x, f64s({1, -1, 1}));
  };
  EXPECT_EQ(added_by(f)(scalar(3.0)).item<double>(), 17 * 9);
  EXPECT_THAT(doubles(mapped(gradient_of(added_by(f)))(f64s({1, 3}))), ElementsAreArray({34, 102}));
}

TEST_F(Totals, AddInProgramOrderFromMinusZero) {
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    total_.add(row);
    cond(row > 0, [&] { total_.add(1); }, [] {});
    return carry;
  };
  const auto sum_of = [&](const std::vector<double>& rows) {
    return total_.collect(scalar(-0.0), [&] { last_carry(step, scalar(0), f64s(rows)); })
        .item<double>();
  };
  EXPECT_EQ(sum_of({1e17, -1e17, 2}), 3);
  EXPECT_TRUE(std::signbit(sum_of({-0.0})));
}

TEST_F(Totals, GetNothingFromAConstructThatThrows) {
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    total_.add(row);
    require(row < 5, "small");
    return carry;
  };
  const Tensor sum = total_.collect(scalar(0.0), [&] {
    last_carry(step, scalar(0), f64s({1, 2}));
    EXPECT_THROW(last_carry(step, scalar(0), f64s({4, 8})), RequireError);
  });
  EXPECT_EQ(sum.item<double>(), 3);
}

TEST_F(Totals, RetraceASiteOnceAndStayApartBetweenThreads) {
  int traces = 0;
  const Unary site = jitted([&](const Tensor& x) { return ++traces, adds_square_(x); });
  site(scalar(1.0));
  const auto add_many = [&](double x) {
    const Tensor sum = total_.collect(scalar(0.0), [&] {
      for (int i = 0; i < 50; ++i) site(scalar(x));
    });
    EXPECT_EQ(sum.item<double>(), 50 * x * x);
  };
  std::thread other(add_many, 2);
  add_many(3);
  other.join();
  site(scalar(1.0));
  EXPECT_EQ(traces, 2);
}

TEST_F(Totals, RefuseAValueOfAnotherForm) {
  EXPECT_EQ(thrown([&] { added_by(adds_square_)(f64s({1, 2})); }),
            "add: the value is f64[2], but the total is collected as f64[]");
}

class Probes : public testing::Test {
 protected:
  using Rows = std::vector<std::vector<double>>;

  Rows rows() const {
    Rows all;
    for (const Tensor& site : probe_.rows()) all.push_back(doubles(site));
    return all;
  }
  Rows rows_of(const Unary& f, const Tensor& x) const {
    probe_.collect([&] { f(x); });
    return rows();
  }

  const Probe probe_;
  /// Counts up to 3, and emits from `until` and from the step.
  const Unary counts_up_ = [this](const Tensor& x) {
    const auto until = [&](const Tensor& t) {
      probe_.emit(t);
      return t >= 3;
    };
    const auto step = [&](const Tensor& t) {
      probe_.emit(10 * t);
      return t + 1;
    };
    return loop_until(until, step, x);
  };
};

TEST_F(Probes, GiveARowForEachExecutionWithTheOutermostBatchElementFirst) {
  EXPECT_EQ(rows_of(counts_up_, scalar(1.0)), (Rows{{1, 2, 3}, {10, 20}}));
  EXPECT_EQ(rows_of(counts_up_, scalar(5.0)), (Rows{{5}, {}}));
  EXPECT_EQ(rows_of(mapped(counts_up_), f64s({2, 5, 0.5})),
            (Rows{{2, 3, 5, 0.5, 1.5, 2.5, 3.5}, {20, 5, 15, 25}}));
}

TEST_F(Probes, GiveTheOutermostLoopFirstInTheOrderThatItRuns) {
  const Unary f = [&](const Tensor& xs) {
    return last_carry([&](const Tensor&, const Tensor& row) { return mapped(counts_up_)(row); },
                      f64s({0, 0}), xs, {.reverse = true, .count = scalar(2)});
  };
  EXPECT_EQ(rows_of(f, reshape(f64s({2, 4, 5, 2.5, 0, 0}), {3, 2})),
            (Rows{{5, 2.5, 3.5, 2, 3, 4}, {25, 20}}));
}

TEST_F(Probes, HearOnlyTheTakenBranchAndKeepEachRowsForm) {
  const Unary f = [&](const Tensor& x) {
    cond(x > 0, [&] { probe_.emit(stack({x, -x})); }, [&] { probe_.emit(scalar(7)); });
    return x;
  };
  EXPECT_EQ(rows_of(mapped(f), f64s({-1, 2, -3, 4})), (Rows{{2, -2, 4, -4}, {7, 7}}));
  EXPECT_EQ(probe_.rows()[0].shape(), Shape({2, 2}));
  EXPECT_EQ(probe_.rows()[1].dtype(), DType::i32);
}

TEST_F(Probes, HearPrimalsOnce) {
  const Unary squared = [&](const Tensor& x) { return pow(counts_up_(x), 2); };
  for (const Unary& f : {squared, Unary(remat(squared))}) {
    for (const Unary& g : {tangent_of(f), gradient_of(f), jitted(gradient_of(gradient_of(f)))})
      EXPECT_EQ(rows_of(g, scalar(1.0)), (Rows{{1, 2, 3}, {10, 20}}));
  }
  const Unary twice_back = [&](const Tensor& x) {
    const Unary pullback = vjp(squared, x).second;
    return pullback(x) + pullback(x);
  };
  EXPECT_EQ(rows_of(twice_back, scalar(1.0)), (Rows{{1, 2, 3}, {10, 20}}));
}

TEST_F(Probes, AppendEachCallOfASiteAndCostNothingWithoutACollect) {
  const auto site = jit(counts_up_);
  EXPECT_THAT(site.program(scalar(1.0)).text, Not(HasSubstr("multiply")));
  EXPECT_EQ(rows_of([&](const Tensor& x) { return site(site(x)); }, scalar(2.0)),
            (Rows{{2, 3, 3}, {20}}));
}

TEST_F(Probes, PrintTheSameProgramWhicheverProbeItIs) {
  const auto listing = [] {
    const Probe probe;
    const Unary f = [&](const Tensor& x) { return probe.emit(x), x; };
    return probe.collect([&] { return jit(f).program(scalar(1.0)); }).text;
  };
  const std::string first = listing();
  EXPECT_THAT(first, HasSubstr("emit @0"));
  EXPECT_EQ(first, listing());
}

TEST_F(Probes, KeepTheRowsOfALoopThatDoesNotEndAndNoneAfterIt) {
  const Unary f =
      jitted(gradient_of([&](const Tensor& x) { return counts_up_(counts_up_(x) - 100); }));
  EXPECT_THROW(rows_of(f, scalar(2.0)), RequireError);
  ASSERT_EQ(rows()[0].size(), 2U + 21U);
  EXPECT_EQ(rows()[0].back(), -77);
  EXPECT_THROW(rows_of(f, scalar(-50.0)), RequireError);
  EXPECT_EQ(rows()[0].size(), 21U);
  EXPECT_EQ(rows()[1].size(), 20U);
}

TEST_F(Probes, KeepTheRowsBeforeACheckInABranchAndBeforeAnyException) {
  const Unary f = [&](const Tensor& x) {
    const auto step = [&](const Tensor& t) {
      cond(t > 1, [&] { require(t < 3, "small"); }, [] {});
      probe_.emit(t);
      return t + 1;
    };
    return loop_until([](const Tensor& t) { return t < 0; }, step, x, 1000);
  };
  EXPECT_EQ(thrown<RequireError>([&] { rows_of(f, scalar(0.0)); }), "require: small");
  EXPECT_EQ(rows(), (Rows{{0, 1, 2}}));
  const Unary gives_up = [&](const Tensor& x) -> Tensor {
    probe_.emit(x);
    throw std::logic_error("mine");
  };
  EXPECT_THROW(rows_of(gives_up, scalar(4.0)), std::logic_error);
  EXPECT_EQ(rows(), (Rows{{4}}));
}

TEST_F(Probes, KeepTheRowsOfASiteWithASparseAndADonatedArgument) {
  const auto powers = jit([&](const SparseTensor& a, const Tensor& x) {
    const auto step = [&](const Tensor& v, const Tensor&) {
      probe_.emit(v);
      require(v < 5, "small");
      return matmul(a, v);
    };
    return last_carry(step, x, iota(9));
  });
  const SparseTensor twice = csr<double>({0, 1}, {0}, {2}, {1, 1});
  EXPECT_THROW(probe_.collect([&] { powers(twice, tensor<double>({1}, {1, 1})); }), RequireError);
  EXPECT_EQ(rows(), (Rows{{1, 2, 4, 8}}));
}

TEST_F(Probes, CannotBeCollectedInsideATrace) {
  const Unary f = [&](const Tensor& x) { return rows_of(counts_up_, x), x; };
  EXPECT_THAT(thrown([&] { jitted(f)(scalar(1.0)); }),
              HasSubstr("collect around the outermost call"));
}

}  // namespace
}  // namespace topos::test
