#include <cmath>

#include <gmock/gmock.h>

#include "backends/cpu/cache.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Pointwise;

using SparseOps = DeviceTest;

TEST_P(SparseOps, ASampledProductIsTheDenseOneAtItsEntries) {
  Random random(2);
  const SparseTensor pattern =
      random.sparse({9, 7}, [](std::int64_t row) { return row == 4 ? 600 : row % 3 * 3; });
  std::vector<std::pair<Tensor, Tensor>> factors;
  for (const auto& [depth, dtype] : {std::pair{3, DType::f32}, {52, DType::f32}, {37, DType::f64}})
    factors.emplace_back(random.tensor({9, depth}, dtype), random.tensor({depth, 7}, dtype));
  const auto products = jit([](const SparseTensor& at, const decltype(factors)& pairs) {
    std::vector<SparseTensor> all;
    all.reserve(pairs.size());
    for (const auto& [left, right] : pairs) all.push_back(sampled_matmul(at, left, right));
    return all;
  });
  const std::vector<SparseTensor> found = products(pattern.to(device()), factors);
  const std::vector<SparseTensor> defined = products(pattern.to("reference"), factors);
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const std::vector<double> left = doubles(factors[i].first);
    const std::vector<double> right = doubles(factors[i].second);
    const std::int64_t depth = factors[i].first.shape()[1];
    std::vector<double> expected(pattern.entries());
    for (std::int64_t row = 0; row < 9; ++row) {
      for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
        for (std::int64_t k = 0; k < depth; ++k)
          expected[entry] += left[row * depth + k] * right[k * 7 + pattern.columns()[entry]];
      }
    }
    EXPECT_THAT(doubles(found[i].values()), Pointwise(DoubleNear(1e-5), expected));
    EXPECT_EQ(digest({found[i].values()}), digest({defined[i].values()}));
  }
}

TEST_P(SparseOps, ATransposedMatrixIsReadInPlaceOnEitherSide) {
  Random random(3);
  const SparseTensor matrix =
      random.sparse({30, 21}, [](std::int64_t row) { return row == 4 ? 600 : row % 5 * 3; });
  const auto both = [](const SparseTensor& w, const Tensor& x, const Tensor& dy) {
    const auto layer = [&](const Tensor& records) { return matmul(records, w); };
    return std::pair{transposed_matmul(w, x), linear_transpose(layer, transpose(x))(dy)};
  };
  const auto oracle = [&](const Tensor& x, const Tensor& dy) {
    return std::vector{transpose(matmul(transpose(x), matrix.to("reference"))),
                       transpose(matmul(matrix.to("reference"), transpose(dy)))};
  };
  for (const std::int64_t records : {2, 70}) {
    const Tensor x = random.tensor({30, records});
    const Tensor dy = random.tensor({records, 21});
    const auto [left, right] = jit(both)(matrix.to(device()), x, dy);
    EXPECT_EQ(digest({left, right}), digest(oracle(x, dy)));
    if (device() == DeviceId("reference")) continue;
    EXPECT_EQ(jit(both).plan(matrix.to(device()), x, dy).steps, 2);
  }
}

TEST_P(SparseOps, RowsSeeTheirStoredEntriesAndNoPadding) {
  const SparseTensor matrix =
      csr<float>({0, 3, 3, 5}, {2, 0, 2, 1, 0}, {-3, -1, -1, 1000, -INFINITY}, {3, 3});
  const auto [most, shares, slopes] = jit([](const SparseTensor& s) {
    const auto total = [](const SparseTensor& m) { return sum(maximum(row_max(m), -9)); };
    return std::tuple{row_max(s), row_softmax(s), grad(total)(s)};
  })(matrix.to(device()));
  EXPECT_THAT(doubles(most), ElementsAre(-1, -INFINITY, 1000));
  const double unit = 1 / (2 + std::exp(-2));
  EXPECT_THAT(doubles(shares.values()),
              Pointwise(DoubleNear(1e-7), {1 - 2 * unit, unit, unit, 1.0, 0.0}));
  EXPECT_THAT(doubles(slopes.values()), ElementsAreArray({0, 1, 0, 1, 0}));
}

TOPOS_ON_SETUPS(SparseOps, all_setups());

using SparseOnCpu = DeviceTest;

TEST_P(SparseOnCpu, ResultsThatAreStoredPastTheCacheKeepTheirBits) {
  Random random(5);
  const std::int64_t records = 80;
  std::int64_t outputs = 1024;
  while (!detail::cpu::outgrows_cache(records * outputs * 4, GetParam().threads)) outputs += 1024;
  const SparseTensor w = random.sparse({24, outputs}, [](std::int64_t) { return 300; });
  const auto layer = [](const SparseTensor& weights, const Tensor& x) {
    const auto [y, pullback] = vjp([&](const SparseTensor& v) { return matmul(x, v); }, weights);
    return std::pair{y, pullback(y)};
  };
  expect_reference_bits(layer, w, random.tensor({records, 24}));
}

TOPOS_ON_SETUPS(SparseOnCpu, (std::vector<DeviceSetup>{{"avx512", "cpu", "avx512", 2},
                                                       {"avx2_3_threads", "cpu", "avx2", 3}}));

TEST(SparseGradient, FactorsBeyondTheCacheKeepTheirBits) {
  Random random(4);
  const SparseTensor pattern = random.sparse({40, 5000}, [](std::int64_t) { return 90; });
  const auto product = [](const SparseTensor& at, const Tensor& left, const Tensor& right) {
    return sampled_matmul(at, left, right).values();
  };
  const Report report = check(CheckOptions{.devices = {DeviceId("cpu")}}, product, pattern,
                              random.tensor({40, 130}), random.tensor({130, 5000}));
  EXPECT_TRUE(report.ok()) << report;
}

TEST(SparseGradient, HasThePatternAndTheMemoryOfTheForwardPass) {
  constexpr std::int64_t kNodes = 110'000;
  constexpr std::int64_t kEntries = 860'000;
  constexpr std::int64_t kColumns = 200;
  std::vector<std::int64_t> offsets(kNodes + 1);
  for (std::int64_t row = 0; row <= kNodes; ++row) offsets[row] = row * kEntries / kNodes;
  std::vector<std::int32_t> columns(kEntries);
  for (std::int64_t i = 0; i < kEntries; ++i)
    columns[i] = static_cast<std::int32_t>(i * 7919 % kNodes);
  const SparseTensor matrix = csr(offsets, columns, ones({kEntries}), {kNodes, kNodes}).to("cpu");
  const Tensor x = contiguous(
      broadcast_to(reshape(iota(kNodes, DType::f32).to("cpu"), {kNodes, 1}), {kNodes, kColumns}));

  const auto gradient =
      grad(jit([](const SparseTensor& s, const Tensor& d) { return sum(matmul(s, d)); }));
  EXPECT_LE(gradient.plan(matrix, x).arena_bytes, 4 * kNodes * kColumns + 1024);
  const SparseTensor slopes = gradient(matrix, x);
  EXPECT_EQ(slopes.columns().data(), matrix.columns().data());
  const Tensor expected = cast(tensor(columns, {kEntries}).to("cpu"), DType::f32) * kColumns;
  EXPECT_TRUE(all(abs(slopes.values() - expected) <= expected * 1e-6).item<bool>());
}

TEST(SparseGradient, AStepOverManyGraphsCompilesOnce) {
  for (const auto& [device, graphs] : {std::pair{DeviceId("cpu"), 1000}, {DeviceId("emu32"), 40}}) {
    int traces = 0;
    const auto step = grad<0, 1>(jit([&](const SparseTensor& graph, const Tensor& x) {
      return ++traces, sum(matmul(graph, x));
    }));
    Random random(3);
    const Tensor x = tensor(std::vector<float>(16, 1), {16}).to(device);
    std::int64_t warm = 0;
    for (int i = 0; i < graphs; ++i) {
      const auto length = [&](std::int64_t) { return random.integer(0, 3); };
      const auto block = [&] {
        return random.sparse({random.integer(5, 8), random.integer(5, 8)}, length);
      };
      const SparseTensor joined = block_diagonal({block(), block()});
      const SparseTensor graph =
          pad_to(joined, {size_bucket(joined.shape()[0]), size_bucket(joined.shape()[1])});
      EXPECT_EQ(std::get<0>(step(graph, x)).values().to_vector<float>(),
                std::vector<float>(graph.entries(), 1));
      if (i == 0) warm = counters(device).compilations;
    }
    EXPECT_EQ(traces, 1);
    EXPECT_EQ(counters(device).compilations, warm);
  }
}

TEST(SparseGradient, WorksUnderEveryTransform) {
  const SparseTensor matrix = csr<double>({0, 2, 3}, {1, 0, 1}, {2, 1, 3}, {2, 2});
  const auto f = [](const SparseTensor& s, const Tensor& x) {
    return std::pair{with_values(s, sin(s.values())), tanh(transposed_matmul(s, x)) * row_sum(s)};
  };
  const Tensor x = tensor<double>({0.1, -0.2}, {2});
  const Comparison comparison = check_grads(f, matrix, x);
  EXPECT_TRUE(comparison.ok()) << comparison.first_mismatch;
  const auto pulled = [&](const SparseTensor& s) {
    const auto [y, pullback] = vjp(f, s, x);
    return std::get<0>(pullback(jvp(f, std::tuple{s, x}, std::tuple{y.first, x}).second));
  };
  EXPECT_EQ(digest({jit(pulled)(matrix).values()}), digest({pulled(matrix).values()}));
}

TEST(SparsePatterns, AreBuiltFromTensors) {
  const Tensor rows = tensor<int>({2, 0, 2, 2, 2, 0}, {6}).to("cpu");
  const Tensor columns = tensor<std::uint8_t>({1, 3, 1, 1, 1, 0}, {6});
  const Tensor values = tensor<float>({4, 7, 3, 2, 1, 8}, {6});
  const SparseTensor matrix = coo(rows, columns, values, {3, 4});
  EXPECT_THAT(matrix.offsets(), ElementsAreArray({0, 2, 2, 3}));
  EXPECT_THAT(matrix.columns(), ElementsAreArray({0, 3, 1}));
  EXPECT_THAT(doubles(matrix.values()), ElementsAreArray({8, 7, 10}));
  const auto total = [&](const Tensor& v) {
    return sum(matmul(coo(rows, columns, v, {3, 4}), iota(4, DType::f32)));
  };
  EXPECT_THAT(doubles(grad(total)(values)), ElementsAreArray({1, 3, 1, 1, 1, 0}));

  const SparseTensor rowed = csr(tensor<int>({0, 6}, {2}), columns, values, {1, 4});
  const SparseTensor both = pad_to(block_diagonal({rowed, matrix}), {5, 9});
  EXPECT_THAT(doubles(row_sum(both)), ElementsAreArray({25, 15, 0, 10, 0}));
  EXPECT_THAT(doubles(transposed_matmul(both, ones({5}))),
              ElementsAreArray({8, 10, 0, 7, 8, 10, 0, 7, 0}));

  EXPECT_EQ(thrown([&] { coo(rows, columns, values, {2, 4}); }),
            "coo: row 0 is 2; expected 0 to 1");
  EXPECT_THAT(
      thrown([&] { jit([&](const Tensor& r) { return coo(r, columns, values, {3, 4}); })(rows); }),
      HasSubstr("the rows are traced"));
  EXPECT_THAT(thrown([&] { pad_to(matrix, {2, 9}); }), HasSubstr("does not fit"));
  EXPECT_THAT(thrown([&] { with_values(matrix, values); }), HasSubstr("expected [3]"));
  EXPECT_THAT(thrown([&] { sampled_matmul(matrix, ones({3, 2}), ones({2, 3})); }),
              HasSubstr("no product"));
}

}  // namespace
}  // namespace topos::test
