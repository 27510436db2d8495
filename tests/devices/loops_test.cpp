// How plans run scans and branches. The reference runs them an equation at a time.

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using List = std::vector<Tensor>;

Tensor component(const Tensor& x, int position) { return slice(x, -1, position, position + 1); }

/// Euler steps of a Lorenz system whose state is the last axis, with every state stacked.
std::pair<Tensor, Tensor> lorenz_steps(const Tensor& start, const Tensor& rho, std::int64_t steps) {
  const auto step = [&](const Tensor& p, const Tensor& /*number*/) {
    const Tensor x = component(p, 0);
    const Tensor y = component(p, 1);
    const Tensor z = component(p, 2);
    const Tensor next =
        p + 0.01 * concatenate({10 * (y - x), x * (rho - z) - y, x * y - 2 * z}, -1);
    return std::pair{next, next};
  };
  return scan(step, start, iota(steps));
}

/// Carries that swap, stay, count for all columns and change their dtype on the way.
auto mixed_carries(const Tensor& a, const Tensor& rows, const Tensor& flags, ScanOptions options) {
  const auto step = [&](const List& c, const List& row) {
    const Tensor wide = cast(c[0], DType::f64) / (2 + c[3]);
    const Tensor grown = where(row[1], tanh(c[0]) * row[0], 1 / (2 + c[1] * c[1]) - a);
    return std::pair{List{c[1], grown, c[2], c[3] + 0.25, c[5], c[4]},
                     List{c[0], -wide, grown > 0, c[3], row[0], cast(grown, DType::f16), a * a,
                          cast(row[2], DType::i32) + iota(a.shape()[0], DType::i32)}};
  };
  return scan(step, List{a, -a, a + 1, scalar(0.5), a, a * 3},
              List{rows, flags, iota(rows.shape()[0])}, options);
}

class Loops : public DeviceTest {
 protected:
  Tensor draw(const Shape& shape, DType dtype = DType::f32) { return random_.tensor(shape, dtype); }

  template <class Function>
  std::string plan_of(Function function, const Tensor& x) const {
    return jit(function).plan(x.to(device())).text;
  }

  Random random_{11};
};

TEST_P(Loops, ColumnsGiveTheReferencesBitsInBothDirectionsAndForAnyCount) {
  const auto function = [](const List& x, const Tensor& count) {
    const auto few = [](const Tensor& all) { return slice(all, -1, 0, 37); };
    return std::tuple{
        mixed_carries(x[0], x[1], x[2], {.count = count}),
        mixed_carries(few(x[0]), few(x[1]), few(x[2]), {.reverse = true, .count = count})};
  };
  const List x{draw({816}), draw({7, 816}), draw({7, 816}) > 0};
  for (const int count : {0, 4, 7}) expect_reference_bits(function, x, scalar(count));
  EXPECT_THAT(jit(function).plan(x, scalar(1).to(device())).text, Not(HasSubstr("each step")));
}

TEST_P(Loops, AShortVectorInEachColumnIsOneKernelAndSoIsItsGradient) {
  const auto loss = [](const std::pair<Tensor, Tensor>& x) {
    const auto [last, all] = lorenz_steps(x.first, x.second, 9);
    return sum(last) + sum(all * all);
  };
  const std::pair x{draw({70, 3}, DType::f64).to(device()), draw({70, 1}, DType::f64)};
  expect_reference_bits(value_and_grad(loss), x);
  EXPECT_THAT(jit(value_and_grad(loss)).plan(x).text,
              testing::AllOf(HasSubstr("9 rows in one kernel of 70 lanes"),
                             HasSubstr("in reverse in one kernel of 70 lanes"),
                             Not(HasSubstr("each step"))));
}

TEST_P(Loops, ShortSumsWithinAColumnKeepTheirOrder) {
  const auto function = [](const Tensor& start) {
    const auto step = [](const Tensor& p, const Tensor& /*number*/) {
      return std::pair{p / sqrt(sum(p * p, {0}, {.keepdims = true})) + flip(p, 0), max(p, {0})};
    };
    return scan(step, start, iota(5));
  };
  expect_reference_bits(function, draw({7, 48}));
  EXPECT_THAT(plan_of(function, draw({7, 48})), HasSubstr("one kernel of 48 lanes"));
}

TEST_P(Loops, AnElementwiseScanIsOneLaunchWithNoArenaHoweverLong) {
  const auto site = jit([](const Tensor& x) { return lorenz_steps(x, scalar(28.F), 500).first; });
  const Tensor x = draw({40, 3}).to(device());
  site(x);
  const std::int64_t before = counters(device()).launches;
  site(x);
  EXPECT_EQ(counters(device()).launches - before, 1);
  EXPECT_EQ(site.plan(x).arena_bytes, 0);
}

TEST_P(Loops, BodiesThatMixColumnsRunTheirOwnStepsAtAnyDepth) {
  const SparseTensor fixed = random_.sparse({33, 33}, 3);
  const Tensor weights = draw({33, 33});
  const auto function = [&](const List& x, const SparseTensor& given, const Tensor& count) {
    const auto shrink = [&](const Tensor& v) { return matmul(given, v) / 4; };
    const auto is_small = [](const Tensor& v) { return max(abs(v)) < 0.05; };
    const auto step = [&](const List& c, const Tensor& row) {
      const Tensor mixed = tanh(matmul(matmul(c[0] + row, fixed), weights * sum(x[0])));
      const Tensor next = cond(
          sum(row) > 0, [&] { return iterate(50, is_small, shrink, mixed); }, [&] { return c[1]; });
      const Tensor shifted = concatenate({slice(c[1], 0, 1, 33), slice(c[0], 0, 0, 1)});
      return std::pair{List{next, shifted, c[2]}, List{next, next, sum(next), c[2], row > 0}};
    };
    return scan(step, List{x[0], -x[0], zeros({0})}, x[1], {.reverse = true, .count = count});
  };
  const List x{draw({33}), draw({6, 33})};
  for (const int count : {0, 3, 6})
    expect_reference_bits(function, x, random_.sparse({33, 33}, 2), scalar(count));
}

// In reverse, a kernel that wrote past its row would spoil the one that it had just written.
TEST_P(Loops, EachKindOfKernelKeepsToItsOwnUnalignedRow) {
  const SparseTensor fixed = random_.sparse({7, 7}, 3);
  const Tensor weights = draw({7, 5});
  const auto function = [&](const Tensor& rows, const SparseTensor& given) {
    const auto step = [&](const Tensor& c, const Tensor& x) {
      return std::pair{
          c, List{matmul(x, weights), relu(matmul(relu(matmul(x, fixed)), fixed)), matmul(x, given),
                  matmul(given, transpose(x)), transpose(x), sum(x, {0}), variance(x, {1}),
                  max_pool(reshape(x, {1, 1, 19, 7}), {2, 2})}};
    };
    return scan(step, scalar(0), rows, {.reverse = true}).second;
  };
  expect_reference_bits(function, draw({3, 19, 7}), random_.sparse({7, 7}, 2));
}

TEST_P(Loops, NeighboursAreNotMistakenForColumns) {
  const auto function = [](const Tensor& start) {
    const auto step = [](const Tensor& u, const Tensor& /*number*/) {
      return std::pair{u + pad(slice(u, 0, 1, 40), {{0, 1}}), std::tuple{}};
    };
    return scan(step, start, iota(4)).first;
  };
  expect_reference_bits(function, draw({40}));
  EXPECT_THAT(plan_of(function, draw({40})), HasSubstr("runs a row at a time: its body mixes"));
}

TEST_P(Loops, TheFirstCheckToFailInTimeIsThrownAndEndsLaterLoops) {
  const auto site = jit([](const Tensor& rows) {
    const auto step = [](const Tensor& total, const Tensor& row) {
      require(row != 1, "the first check");
      require(row != 2, "the second check");
      return std::pair{total + row, std::tuple{}};
    };
    const Tensor total = scan(step, zeros({3}), rows).first;
    const auto is_negative = [](const Tensor& t) { return all(t < 0); };
    return iterate(
        std::int64_t{1} << 50, is_negative, [](const Tensor& t) { return t + 1; }, total);
  });
  const Tensor rows = tensor<float>({0, 0, 0, 0, 0, 2, 1, 2, 0}, {3, 3}).to(device());
  EXPECT_EQ(thrown<RequireError>([&] { site(rows).to_bytes(); }),
            "require: the second check (false at [2] of [3])");
}

TOPOS_ON_SETUPS(Loops, planned_setups());

TEST(LoopPlans, MemoryCountsTheBodyButNotTheSteps) {
  const auto plan_for = [](std::int64_t steps) {
    const auto function = [=](const Tensor& h, const Tensor& w) {
      const auto step = [&](const Tensor& c, const Tensor& /*number*/) {
        return std::pair{matmul(tanh(matmul(c, w)), w), std::tuple{}};
      };
      return scan(step, h, iota(steps)).first;
    };
    return jit(function).plan(zeros({8, 64}).to("cpu"), zeros({64, 64}));
  };
  // The carry's spare buffer, and the value between the two products.
  for (const std::int64_t steps : {2, 2000}) EXPECT_EQ(plan_for(steps).arena_bytes, 2 * 8 * 64 * 4);
  EXPECT_EQ(plan_for(2).steps, 3);
  EXPECT_THAT(plan_for(2).text, testing::ContainsRegex("each step:.*matmul.*tanh.*matmul"));
}

TEST(LoopPlans, AVeryLongBodyRunsARowAtATime) {
  const auto site = jit([](const Tensor& start) {
    const auto step = [&](Tensor c, const Tensor& /*number*/) {
      for (int i = 0; i < 600; ++i) c = c + start;
      return std::pair{c, std::tuple{}};
    };
    return scan(step, start, iota(2)).first;
  });
  const Tensor one = scalar(1).to("cpu");
  EXPECT_EQ(site(one).item<int>(), 1201);
  EXPECT_THAT(site.plan(one).text, HasSubstr("too large for one kernel"));
}

TEST(LoopPlans, WorkThatNoStepChangesIsDoneOnce) {
  const auto site = jit([](const Tensor& h, const Tensor& w) {
    const auto step = [&](const Tensor& c, const Tensor& /*number*/) {
      return std::pair{matmul(c, exp(matmul(w, w))), std::tuple{}};
    };
    return scan(step, h, iota(10)).first;
  });
  const Tensor w = zeros({64, 64}).to("cpu");
  const std::int64_t before = counters("cpu").launches;
  site(w, w);
  EXPECT_EQ(counters("cpu").launches - before, 1 + 1 + 10);
}

/// Each new value is one of a few operations on earlier ones, so the CPU's accumulator and places
/// meet every order of reuse. TOPOS_LANE_PROGRAMS asks for more.
TEST(LoopPlans, RandomElementwiseBodiesGiveTheReferencesBitsOnTheCpu) {
  const char* asked = std::getenv("TOPOS_LANE_PROGRAMS");
  for (int seed = 0; seed < (asked != nullptr ? std::stoi(asked) : 40); ++seed) {
    Random random(seed);
    const DType dtype = seed % 3 == 0 ? DType::f64 : DType::f32;
    const std::int64_t columns = std::array{1, 5, 16, 48, 300, 512}[random.integer(0, 5)];
    const auto function = [&](const List& x) {
      const auto step = [&](const List& carries, const Tensor& row) {
        Random choices(seed);
        List all = carries;
        all.insert(all.end(), {row, x[0], broadcast_to(x[1], {columns})});
        const auto pick = [&] {
          return all[choices.integer(0, 2) == 0 ? all.size() - 1
                                                : choices.integer(0, std::ssize(all) - 1)];
        };
        for (std::int64_t left = choices.integer(0, 30); left > 0; --left) {
          const Tensor a = pick();
          const Tensor b = pick();
          const List options{a + b, a - b,   a * b,  a / b,
                             -a,    0.5 - a, sin(a), where(a < b, a, pick())};
          all.push_back(options[choices.integer(0, std::ssize(options) - 1)]);
        }
        return std::pair{List{pick(), pick(), pick()}, List{pick(), pick()}};
      };
      return scan(step, List{x[0], x[2], x[3]}, x[4], {.reverse = seed % 2 == 0});
    };
    const List x{random.tensor({columns}, dtype), random.tensor({}, dtype),
                 random.tensor({columns}, dtype), random.tensor({columns}, dtype),
                 random.tensor({3, columns}, dtype)};
    const Report report = check(CheckOptions{.devices = {DeviceId("cpu")}}, function, x);
    ASSERT_TRUE(report.ok()) << "seed " << seed << '\n' << report;
  }
}

}  // namespace
}  // namespace topos::test
