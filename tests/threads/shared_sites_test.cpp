// Eight threads call the same jitted functions, which none has called before, on several devices.

#include <atomic>
#include <barrier>
#include <functional>
#include <thread>

#include <gtest/gtest.h>

#include "topos/topos.hpp"

namespace topos::test {
namespace {

constexpr int kThreads = 8;
constexpr int kWidth = 16;

using Function = std::function<Tensor(const Tensor&)>;

Tensor records(std::int64_t count) {
  return sin(cast(reshape(iota(count * kWidth), {count, kWidth}), DType::f32));
}

SparseTensor band() {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<float> values;
  for (std::int32_t row = 0; row < kWidth; ++row) {
    columns.insert(columns.end(), {row, (row + 3) % kWidth});
    values.insert(values.end(), {0.5F, -0.25F});
    offsets.push_back(std::ssize(columns));
  }
  return csr<float>(offsets, columns, values, {kWidth, kWidth});
}

/// No record of a result depends on another, so splitting the batch keeps its bits.
std::vector<Function> new_sites() {
  const Tensor dense = records(kWidth);
  const SparseTensor sparse = band();
  const auto inner = jit([=](const Tensor& x) { return tanh(matmul(x, dense)); });
  const auto step = [](const Tensor& carry, const Tensor& row) {
    return std::pair{sin(carry) + row, std::tuple{}};
  };
  return {inner,
          jit([=](const Tensor& x) { return relu(matmul(relu(matmul(x, sparse)), sparse)); }),
          jit(grad([=](const Tensor& x) { return sum(inner(x)); })),
          jit([=](const Tensor& x) { return scan(step, x, dense).first; }),
          [](const Tensor& x) { return x * x + 1; }};
}

int count_mismatches(const Placement& placement) {
  const std::vector<Tensor> inputs{records(4), records(7)};
  std::vector<std::vector<std::vector<float>>> expected;
  for (const Function& function : new_sites()) {
    auto& results = expected.emplace_back();
    for (const Tensor& x : inputs)
      results.push_back(function(x.to("reference")).to_vector<float>());
  }

  const std::vector<Function> sites = new_sites();
  std::atomic<int> mismatches = 0;
  std::barrier together(kThreads);
  const auto work = [&](std::size_t input) {
    for (std::size_t site = 0; site < sites.size(); ++site) {
      together.arrive_and_wait();
      for (int call = 0; call < 4; ++call) {
        const Tensor result = sites[site](inputs[input].to(placement));
        if (result.to_vector<float>() != expected[site][input]) ++mismatches;
      }
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, i % 2);
  threads.clear();
  return mismatches;
}

TEST(SharedSites, ManyThreadsCompileAndCallThemAtOnce) {
  // With no folder, every run compiles its kernels afresh.
  set_kernel_cache({.directory = std::nullopt});
  for (const Placement& placement :
       {Placement(DeviceId("reference")), Placement(DeviceId("cpu")), Placement(DeviceId("emu32")),
        Placement::split({"cpu:0", "cpu:1"}, 0)}) {
    EXPECT_EQ(count_mismatches(placement), 0) << to_string(placement);
  }
}

}  // namespace
}  // namespace topos::test
