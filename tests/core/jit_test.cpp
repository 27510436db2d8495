#include <algorithm>
#include <cmath>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

struct Params {
  Tensor w, b;
  TOPOS_FIELDS(w, b)
};

TEST(ApiJit, TracesOnceForEachFormAndMode) {
  int traces = 0;
  const auto twice = jit([&](const Tensor& x) { return ++traces, x + x; });
  twice(ones({2}));
  EXPECT_THAT(twice(full({2}, 4)).to_vector<float>(), ElementsAreArray({8, 8}));
  EXPECT_EQ(traces, 1);
  twice(ones({3}));
  twice(ones({2}, DType::i32));
  const NumericsScope fast(Numerics::fast);
  twice(ones({2}));
  EXPECT_EQ(traces, 4);
}

TEST(ApiJit, TakesAndGivesTrees) {
  using Named = std::map<std::string, Tensor>;
  const auto apply = jit([](const std::vector<Params>& layers, const Named& named) {
    Named out;
    for (auto [key, x] : named) {
      for (const Params& layer : layers) x = x * layer.w + layer.b;
      out[key + "!"] = x;
    }
    return std::pair{out, layers.back()};
  });
  const Params p{scalar(2), scalar(1)};
  EXPECT_EQ(apply(std::vector{p, p}, Named{{"a", scalar(5)}}).first.at("a!").item<int>(), 23);
  // The same leaves in another structure are another trace.
  const auto [out, last] =
      apply(std::vector{p}, Named{{"a", scalar(0)}, {"b", scalar(1)}, {"c", scalar(2)}});
  EXPECT_EQ(out.at("c!").item<int>(), 5);
  EXPECT_EQ(last.w.item<int>(), 2);
}

TEST(ApiJit, PrintsNamesAndLeavesOutWhatNothingNeeds) {
  const auto inner = jit([](const Tensor& x) { return tanh(x); });
  const auto outer = jit([&](const Params& p) {
    exp(p.w * 3);
    require(p.w < p.b, "w is \"small\"");
    return Params{inner(p.w), p.b};
  });
  EXPECT_EQ(outer.program(Params{scalar(1.0F), scalar(2.0F)}).text,
            "%0: f32[] = argument[0].w\n"
            "%1: f32[] = argument[0].b\n"
            "%2: bool[] = less %0 %1\n"
            "require{\"w is \\\"small\\\"\"} %2\n"
            "%3: f32[] = call %0\n"
            "  %0: f32[] = argument\n"
            "  %1: f32[] = tanh %0\n"
            "  return %1\n"
            "return .w = %3, .b = %1\n");
}

TEST(ApiJit, NestedCallsFuseIntoOnePlanAndMayCaptureTracedValues) {
  int traces = 0;
  const auto square = jit([&](const Tensor& x) { return ++traces, x * x; });
  Tensor offset;
  const auto shift = jit([&](const Tensor& x) { return x + offset; });
  const auto outer = jit([&](const Tensor& x, const Tensor& y) {
    offset = x;
    const Tensor first = shift(square(y));
    offset = y;
    return shift(square(first));
  });
  EXPECT_EQ(outer(scalar(2), scalar(3)).item<int>(), 124);
  EXPECT_EQ(outer.plan(scalar(2), scalar(3)).steps, 1);
  EXPECT_EQ(traces, 1);
}

TEST(ApiJit, ARequireInsideAnUnreadCallStillRuns) {
  const auto guard = jit([](const Tensor& x) { require(x > 0, "positive"); });
  const auto outer = jit([&](const Tensor& x) { return guard(x), x; });
  EXPECT_EQ(outer(scalar(1)).item<int>(), 1);
  EXPECT_EQ(thrown<RequireError>([&] { outer(scalar(0)).item<int>(); }), "require: positive");
}

TEST(ApiJit, CapturedTensorsAreSnapshotsAndWorkOnThemIsDoneOnce) {
  Tensor w = tensor<float>({1, 2, 3, 4}, {2, 2});
  const auto f = jit([&](const Tensor& x) { return x + sum(matmul(w, w)); });
  EXPECT_EQ(f(scalar(1.0F)).item<float>(), 55);
  w = zeros({2, 2});
  const std::int64_t before = counters(default_device()).launches;
  EXPECT_EQ(f(scalar(2.0F)).item<float>(), 56);
  EXPECT_EQ(counters(default_device()).launches - before, 1);
}

TEST(ApiJit, ALargeMaskOfIotasIsNeverStored) {
  const auto below = jit([](const Tensor& x) {
    return sum(where(reshape(iota(1000), {1000, 1}) < iota(1000), x, 0));
  });
  const std::int64_t before = counters("cpu").live_bytes;
  EXPECT_EQ(below(scalar(2).to("cpu")).item<int>(), 999'000);
  EXPECT_LT(counters("cpu").live_bytes - before, 100'000);
}

TEST(ApiJit, NewCapturedValuesCompileNothing) {
  const Tensor x = tensor<float>({1, 2, 3, 4, 5}, {5});
  const auto scaled = [&](double by) {
    return jit([=](const Tensor& t) { return t * by; })(x) + by;
  };
  scaled(2);
  const std::int64_t before = counters(default_device()).compilations;
  EXPECT_EQ(scaled(3).to_vector<float>().back(), 18);
  EXPECT_EQ(counters(default_device()).compilations, before);
}

TEST(ApiJit, ResultsMayRepeatOrBeArgumentsOrConstants) {
  const auto f = jit([](const Tensor& x) {
    const Tensor y = x + 1;
    return std::array{y, reshape(y, {1, 2}), reshape(x, {2, 1}), ones({2}, DType::i32) * 7,
                      scalar(9)};
  });
  const auto [y, row, column, sevens, nine] = f(tensor<int>({1, 2}, {2}));
  EXPECT_THAT(y.to_vector<int>(), ElementsAreArray({2, 3}));
  EXPECT_EQ(digest({row, column}),
            digest({tensor<int>({2, 3}, {1, 2}), tensor<int>({1, 2}, {2, 1})}));
  EXPECT_THAT(sevens.to_vector<int>(), ElementsAreArray({7, 7}));
  EXPECT_EQ(nine.item<int>(), 9);
}

TEST(ApiJit, ASparseArgumentNeverShowsItsPadding) {
  const auto count = jit([](const SparseTensor& s) { return sum(s.values() * 0 + 1); });
  const auto outer = jit([&](const SparseTensor& s) { return std::pair{count(s), s}; });
  Random random(1);
  for (const std::int64_t length : {3, 4, 3}) {
    const SparseTensor s = random.sparse({5, 5}, length);
    const auto [entries, same] = outer(s);
    EXPECT_EQ(entries.item<float>(), 5 * length);
    EXPECT_EQ(digest({same.values()}), digest({s.values()}));
  }
}

TEST(ApiJit, TracedValuesCannotBeReadOrKept) {
  Tensor kept;
  bool fails = true;
  const auto f = jit([&](const Tensor& x) {
    kept = x;
    return fails ? scalar(x.item<int>()) : x;
  });
  EXPECT_THAT(thrown([&] { f(scalar(1)); }), HasSubstr("a traced value (i32[]) has no elements"));
  EXPECT_EQ(kept.representation().id(), "lazy_expression");
  EXPECT_THAT(thrown([&] { kept + 1; }), HasSubstr("used after its trace ended"));
  // The failed trace stored nothing, and left no trace open.
  fails = false;
  EXPECT_EQ(f(scalar(4)).item<int>(), 4);
}

TEST(ApiJit, RunsWhereItsValuesLie) {
  const auto placed = jit([](const Tensor& x) { return x.to("cpu:1") + 1; });
  EXPECT_EQ(placed(scalar(1)).placement(), Placement("cpu:1"));
  EXPECT_EQ(placed(scalar(1).to("cpu")).placement(), Placement("cpu:1"));
  EXPECT_EQ(placed(scalar(1).to("cpu")).item<int>(), 2);
  const auto apart = jit([](const Tensor& a, const Tensor& b) { return std::pair{-a, -b}; });
  const auto [first, second] = apart(scalar(1).to("cpu"), scalar(2).to("reference"));
  EXPECT_EQ(first.placement(), Placement("cpu"));
  EXPECT_EQ(second.placement(), Placement("reference"));
  EXPECT_EQ(second.item<int>(), -2);
}

TEST(ApiJit, ManyThreadsShareOneSite) {
  int traces = 0;
  const SparseTensor w = csr<float>({0, 1, 2}, {1, 0}, {2, 3}, {2, 2});
  const auto f = jit([&](const Tensor& x) { return ++traces, sum(relu(matmul(x, w))); });
  std::array<float, 4> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (std::size_t t = 0; t < totals.size(); ++t) {
      threads.emplace_back([&, t] {
        for (int i = 0; i < 50; ++i)
          totals[t] += f(tensor<float>({static_cast<float>(t), 1}, {2})).item<float>();
      });
    }
  }
  EXPECT_THAT(totals, ElementsAreArray({150, 250, 350, 450}));
  EXPECT_EQ(traces, 1);
}

TEST(ApiCheck, CoversEveryPresentDeviceWhereverTheDataLies) {
  const Tensor w = scalar(3.0F).to("cpu");
  const Report report = check([&](const Tensor& x) { return exp(x * w); }, scalar(0.5F).to("cpu"));
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_EQ(std::ssize(report.devices) + 1,
            std::ranges::count(devices(), true, &DeviceInfo::present));
  EXPECT_EQ(report.reference_digest, digest({exp(scalar(1.5F))}));
}

TEST(ApiCheck, ComparesWholeBitsOrWithinTheFastTolerance) {
  const auto of = [](float last) { return std::vector{tensor<float>({100, NAN, last}, {1, 3})}; };
  EXPECT_TRUE(compare(of(0), of(0)).ok());
  EXPECT_EQ(compare(of(-0.0F), of(0)).first_mismatch,
            "result 0 at [0, 2] is -0; expected 0 (1 ulp apart)");
  EXPECT_TRUE(compare(of(0.005F), of(0), Numerics::fast).ok());
  EXPECT_EQ(compare(of(0.02F), of(0), Numerics::fast).mismatches, 1);
  EXPECT_EQ(compare(of(NAN), of(0), Numerics::fast).mismatches, 1);
  EXPECT_EQ(compare({zeros({3})}, of(0)).first_mismatch, "result 0 is f32[3]; expected f32[1, 3]");
  EXPECT_FALSE((Report{.devices = {{"cpu", "", compare(of(1), of(0))}}}).ok());
}

}  // namespace
}  // namespace topos::test
