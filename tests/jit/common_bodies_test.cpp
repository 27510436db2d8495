// Loops and branches that repeat each other's work are joined.

#include <random>

#include "tests/jit/common_work.hpp"

namespace topos::test {
namespace {

TEST_F(CommonWork, AGradientSharesTheForwardPassOfItsValue) {
  using Loss = std::function<Tensor(const Tensor&)>;
  const auto layer = [&](const Tensor& x) { return tanh(matmul(w_, x)); };
  const Loss plain = [&](const Tensor& x) { return sum(layer(x)); };
  const Loss loop = [&](const Tensor& x) {
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{layer(h + row), h};
    };
    return sum(scan(step, sum(x, {0}), x, {.count = cast(sum(x * x) > 0, DType::i64) + 8}).second);
  };
  const Loss branch = [&](const Tensor& x) {
    return cond(sum(x) > 0, [&] { return plain(x); }, [&] { return sum(x); });
  };
  const Loss repeated = [&](const Tensor& x) {
    using Carry = std::pair<Tensor, Tensor>;
    const auto step = [&](const Carry& c) { return Carry{c.first + 1, layer(c.second)}; };
    const auto until = [](const Carry& c) { return c.first >= 3; };
    return sum(iterate(5, until, step, Carry{full({}, 0), x}).second);
  };
  const Loss nested = [&](const Tensor& x) {
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{h * branch(h) * 0.01 + row, std::tuple{}};
    };
    return sum(scan(step, x, x).first);
  };
  const Loss after_light_ones = [&](const Tensor& x) {
    const auto step = [](const Tensor& h, const Tensor& row) {
      return std::pair{tanh(h * row), h};
    };
    const Tensor y = scan(step, sum(x, {0}), x).second;
    return plain(cond(sum(x) > 0, [&] { return exp(y); }, [&] { return sin(y); }));
  };
  // One product forward, and one backward.
  for (const Loss& f : {plain, loop, branch, repeated, nested, after_light_ones}) {
    const auto value_first = [&](const Tensor& x) { return Tensors{f(x), grad(f)(x)}; };
    const auto gradient_first = [&](const Tensor& x) { return Tensors{grad(f)(x), f(x)}; };
    EXPECT_EQ(count(checked_plan(value_first), "matmul of"), 2);
    EXPECT_EQ(count(checked_plan(gradient_first), "matmul of"), 2);
  }
}

TEST_F(CommonWork, ALoopOrBranchRunsOnceForReadersOfDifferentResults) {
  const auto loop = [&](const Tensor& x) {
    const Tensor gain = max(x, {0});
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{tanh(matmul(w_, h) + row), h * gain};
    };
    return scan(step, sum(x, {0}), x);
  };
  const auto branch = [&](const Tensor& x) {
    const auto both = [&] { return std::pair{tanh(matmul(x, w_)), exp(matmul(x, w_))}; };
    return cond(sum(x) > 0, both, [&] { return std::pair{x, -x}; });
  };
  const auto expect_once = [&](const auto& f) {
    const auto apart = [&](const Tensor& x) {
      return Tensors{f(x).first, f(x).second, f(x).first};
    };
    EXPECT_EQ(checked_plan(apart).steps, checked_plan(f).steps);
    const auto again = [&](const Tensor& x) { return std::tuple{f(x).first, f(x), f(x)}; };
    EXPECT_EQ(checked_plan(again).steps, checked_plan(f).steps);
  };
  expect_once(loop);
  expect_once(branch);
}

// Each loop is a shift register whose carries all start equal, so a difference takes some steps to
// reach the result.
TEST_F(CommonWork, LoopsThatAreNearlyTheSameKeepTheirOwnResults) {
  std::mt19937 engine(7);
  const auto rarely = [&] { return engine() % 6 == 0; };
  const auto loop = [&](const Tensor& x, const Tensor& before) {
    const double gain = rarely() ? 0.25 : 0.5;
    const bool swaps = rarely();
    const Tensor weights = rarely() ? transpose(w_) : w_;
    const auto step = [&](const Tensors& h, const Tensor& row) {
      const Tensor fed = tanh(matmul(weights, h[0]) + row);
      return std::pair{Tensors{h[swaps ? 2 : 1], h[swaps ? 1 : 2] + fed, fed * gain}, h[1]};
    };
    ScanOptions options{.reverse = rarely()};
    if (rarely()) options.count = full({}, rarely() ? 5 : 9, DType::i64);
    const Tensors init{zeros({16}), zeros({16}), rarely() ? before : zeros({16})};
    auto [results, rows] = scan(step, init, x, options);
    results.push_back(sum(rows, {0}));
    return results[engine() % results.size()];
  };
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    checked_plan([&](const Tensor& x) {
      engine.seed(seed);
      Tensors results{sum(x, {0})};
      while (results.size() < 5) results.push_back(loop(x, results.back()));
      return results;
    });
  }
}

TEST_F(CommonWork, LoopsThatStopApartStayApart) {
  using Carry = std::pair<Tensor, Tensor>;
  const auto power = [&](const Tensor& x, int steps) {
    const auto step = [&](const Carry& c) { return Carry{c.first + 1, matmul(w_, c.second)}; };
    const auto until = [&](const Carry& c) { return (c.first == steps) & (c.first > 0); };
    return iterate(5, until, step, Carry{full({}, 0), x}).second;
  };
  const auto both = [&](const Tensor& x) { return Tensors{power(x, 2), power(x, 3)}; };
  EXPECT_EQ(count(checked_plan(both), "matmul of"), 2);
}

TEST_F(CommonWork, LoopsOfOtherLengthsCountsOrStartsKeepTheirOwnResults) {
  const auto step = [&](const Tensor& h, const Tensor&) {
    return std::pair{tanh(matmul(w_, h)), h};
  };
  const auto count_of = [](int n) { return ScanOptions{.count = full({}, n, DType::i64)}; };
  checked_plan([&](const Tensor& x) {
    return Tensors{scan(step, x, iota(3)).first, scan(step, x, iota(4)).second,
                   scan(step, x, iota(4), count_of(2)).first,
                   scan(step, x, iota(4), count_of(3)).second};
  });
  // Their next carries are equal at every step, but their first ones are not.
  const auto lagging = [&](const Tensor& h, const Tensor& row) {
    return std::pair{matmul(w_, row), h};
  };
  checked_plan([&](const Tensor& x) {
    return Tensors{scan(lagging, sum(x, {0}), x).second, scan(lagging, max(x, {0}), x).second};
  });
}

TEST_F(CommonWork, BranchesOnOtherIndicesKeepTheirOwnResults) {
  checked_plan([&](const Tensor& x) {
    const auto product = [&] { return matmul(x, w_); };
    const auto negated = [&] { return -matmul(x, w_); };
    const Tensor zero = cast(sum(x * x) < 0, DType::i64);
    return Tensors{switch_on(zero, product, negated), switch_on(zero + 1, product, negated),
                   switch_on(zero, negated, product, product)};
  });
}

TEST_F(CommonWork, ALoopUnderRematStillRunsAgain) {
  const auto loop = [&](const Tensor& x) {
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair{tanh(matmul(w_, h) + row), h};
    };
    return scan(step, x, x).first;
  };
  const auto loss = [&](const Tensor& x) { return sum(remat(loop)(x)); };
  EXPECT_EQ(count(checked_plan(value_and_grad(loss)), "matmul of"), 3);
}

TEST_F(CommonWork, LoopsThatShareLittleHoldOneStackAtATime) {
  const Tensor batches = random_.tensor({4, 64, 16, 16});
  const auto arena_of = [&](int micro_batches) {
    const auto accumulated = [&](const Tensor& x) {
      Tensor total = zeros({});
      for (int i = 0; i < micro_batches; ++i) {
        // They share the norm, which leaves the loop, and a small sum.
        const auto step = [&](const Tensor& h, const Tensors& rows) {
          const Tensor norm = sum(x * x) + sum(x * x * x) + max(x) + min(x);
          const Tensor next = tanh(matmul(h, x / norm) + rows[0]) * sum(rows[1]);
          return std::pair{next, next};
        };
        const Tensor rows = reshape(slice(batches, 0, i, i + 1), {64, 16, 16});
        total =
            total + sum(scan(step, x, Tensors{rows, reshape(slice(x, 0, 0, 8), {64, 2})}).second);
      }
      return total;
    };
    return checked_plan(accumulated).arena_bytes;
  };
  EXPECT_LT(arena_of(4), 2 * arena_of(1));
}

TEST_F(CommonWork, LoopsWithOnlyAClockInCommonStayApart) {
  using Step = std::function<Tensor(const Tensor&)>;
  const auto loops_in = [&](const Step& step, const Step& first, const Step& later) {
    const auto timed = [&](const Tensors& carry, const Tensor&) {
      return std::pair{Tensors{carry[0] + 0.5, step(carry[1]) + carry[0]}, std::tuple{}};
    };
    const auto last = [&](const Tensor& h) {
      return scan(timed, Tensors{zeros({}), h}, iota(9)).first[1];
    };
    const auto both = [&](const Tensor& x) { return Tensors{last(first(x)), last(later(x))}; };
    return count(checked_plan(both), "9 rows");
  };
  const Step same = [](const Tensor& x) { return x; };
  const Step halved = [](const Tensor& x) { return x * 0.5; };
  EXPECT_EQ(loops_in(halved, same, [](const Tensor& x) { return slice(x, 0, 0, 3); }), 2);
  EXPECT_EQ(loops_in(halved, same, [](const Tensor& x) { return sum(x); }), 2);
  EXPECT_EQ(loops_in([&](const Tensor& h) { return h * max(w_); }, same, halved), 2);
}

TEST_F(CommonWork, BranchesThatRepeatNothingStayApart) {
  const auto branches_in = [&](Tensor (*first)(const Tensor&), Tensor (*later)(const Tensor&)) {
    const auto both = [&](const Tensor& x) {
      const auto same = [&] { return x; };
      return Tensors{cond(
                         sum(x) > 0, [&] { return first(x); }, same),
                     cond(sum(x) > 0, [&] { return later(x); }, same)};
    };
    return count(checked_plan(both), "2 branches");
  };
  EXPECT_EQ(branches_in(exp, sin), 2);
  EXPECT_EQ(branches_in([](const Tensor& x) { return matmul(x, x); },
                        [](const Tensor& x) { return x / sum(x); }),
            2);
}

TEST_F(CommonWork, LoopsOnTwoDevicesStayApart) {
  const auto step = [&](const Tensor& h, const Tensor& row) {
    return std::pair{h + matmul(w_, row), h};
  };
  const auto loop = [&](const Tensor& h) { return scan(step, h, x_).first; };
  const auto both =
      jit([&](const Tensor& a, const Tensor& b) { return Tensors{loop(a), loop(b)}; });
  const Tensors results = both(x_.to("cpu:0"), w_.to("cpu:1"));
  EXPECT_EQ(results[0].to_vector<float>(), loop(x_.to("reference")).to_vector<float>());
  EXPECT_EQ(results[1].to_vector<float>(), loop(w_.to("reference")).to_vector<float>());
}

// With no budget, each level doubles the time.
TEST_F(CommonWork, DeepNestingIsPlannedPromptly) {
  const auto ladder = [&](const Tensor& x) {
    const Tensor flag = sum(x) > 0;
    std::function<Tensor(const Tensor&, int)> level = [&](const Tensor& h, int depth) {
      if (depth == 0) return h;
      const auto same = [&] { return h; };
      const Tensor side = cond(flag, [&] { return matmul(h * 0.5, w_); }, same);
      return side + cond(flag, [&] { return level(tanh(matmul(h, w_)), depth - 1); }, same);
    };
    return level(x, 28);
  };
  EXPECT_EQ(count(checked_plan(ladder), "matmul of"), 56);
}

TEST_F(CommonWork, JoiningKeepsTheOrderOfChecks) {
  const auto loop = [&](const Tensor& x, bool is_later) {
    const auto step = [&](const Tensor& h, const Tensors& rows) {
      for (const Tensor& row : rows)
        require(all(is_later ? row > 9 : row < 9), is_later ? "third" : "first");
      return std::pair{matmul(w_, h) + rows[0], std::tuple{}};
    };
    return scan(step, sum(x, {0}), Tensors{x, x}).first;
  };
  const auto f = jit([&](const Tensor& x) {
    const Tensor first = loop(x, false);
    require(all(x > 9), "second");
    return Tensors{first, loop(x, true)};
  });
  EXPECT_THAT([&] { f(x_.to("cpu"))[1].to_vector<float>(); },
              testing::ThrowsMessage<RequireError>(testing::HasSubstr("second")));
}

TEST_F(CommonWork, NoLoopMovesAboveTheCheckThatItEnds) {
  const auto f = [&](const Tensor& x) {
    const auto loop = [&](const Tensor& gain) {
      const auto step = [&](const Tensor& h, const Tensor& row) {
        return std::pair{matmul(w_, h) + row, h * gain};
      };
      return scan(step, sum(x, {0}), x);
    };
    const Tensor stride = sum(x * x);
    const Tensor first = loop(stride).first;
    require(stride > 0, "the stride must be positive");
    const auto until = [](const Tensor& t) { return t > 10; };
    const Tensor gain = iterate(1000, until, [&](const Tensor& t) { return t + stride; }, stride);
    return Tensors{first, loop(gain).second};
  };
  EXPECT_EQ(count(checked_plan(f), "matmul of"), 2);
}

}  // namespace
}  // namespace topos::test
