// Each kernel that shares its tasks, at a size that gives it several. Under ThreadSanitizer those
// then run on several threads.

#include <cstdint>
#include <functional>
#include <vector>

#include <gmock/gmock.h>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/runtime/host_threads.hpp"
#include "tests/support/devices.hpp"
#include "topos/io.hpp"

namespace topos::test {
namespace {

Tensor waves(const Shape& shape) {
  std::vector<float> values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 23) / 8 - 1;
  return tensor<float>(values, shape);
}

/// A square with `terms` neighbouring entries in each row.
SparseTensor diagonals(std::int32_t side, std::int32_t terms) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  for (std::int32_t row = 0; row < side; ++row) {
    for (std::int32_t i = 0; i < terms; ++i) columns.push_back(std::min(row, side - terms) + i);
    offsets.push_back(std::ssize(columns));
  }
  return csr(offsets, columns, waves({offsets.back()}), {side, side});
}

class ParallelKernels : public DeviceTest {
 protected:
  using Function = std::function<Tensor(const Tensor&)>;

  void expect_right(const Shape& shape, const Function& function) const {
    expect_reference_bits(function, waves(shape));
  }
};

TEST_P(ParallelKernels, MapsAndCopies) {
  expect_right({70'000}, [](const Tensor& x) { return x * x + 1; });
  expect_right({600, 140}, [](const Tensor& x) { return transpose(x); });
  expect_right({2, 40'000}, [](const Tensor& x) { return concatenate({x, -x}, 1); });
}

TEST_P(ParallelKernels, Reductions) {
  expect_right({70'000}, [](const Tensor& x) { return sum(x); });
  expect_right({40, 2100}, [](const Tensor& x) { return sum(x, {0}); });
  expect_right({3000, 8}, [](const Tensor& x) { return max(x, {1}); });
  expect_right({3, 50'000}, [](const Tensor& x) { return variance(x, {1}); });
  expect_right({8, 2100}, [](const Tensor& x) { return cumsum(x, 0); });
}

TEST_P(ParallelKernels, SortsAndScatters) {
  expect_right({64, 600}, [](const Tensor& x) { return argsort(x); });
  expect_right({4, 2100}, [](const Tensor& x) {
    return scatter_add(x, tensor<std::int64_t>({1, 3, 1, 0}, {4}), x);
  });
}

TEST_P(ParallelKernels, DenseProducts) {
  expect_right({150, 16}, [](const Tensor& x) { return matmul(x, transpose(x)); });
  const Tensor weights = waves({600, 40});
  expect_right({4, 600}, [&](const Tensor& x) { return matmul(x, weights); });
  expect_right({2, 2, 8000}, [](const Tensor& x) { return matmul(x, transpose(x, {0, 2, 1})); });
}

TEST_P(ParallelKernels, Windows) {
  const Tensor filters = waves({2, 2, 3, 3});
  const ConvOptions padded{.padding = {{1, 1}, {1, 1}}};
  expect_right({2, 2, 24, 24}, [&](const Tensor& x) { return conv(x, filters, padded); });
  expect_right({2, 2, 24, 24}, [&](const Tensor& x) { return conv_transpose(x, filters); });
  expect_right({2, 4, 128, 128}, [](const Tensor& x) { return max_pool(x, {2, 2}); });
}

TEST_P(ParallelKernels, SparseProducts) {
  const SparseTensor matrix = diagonals(2200, 8);
  const SparseTensor small = diagonals(64, 4);
  const SparseTensor blocks = to_block_csr(diagonals(256, 8), {4, 4});
  expect_right({2200}, [&](const Tensor& x) { return matmul(matrix, x); });
  expect_right({64, 256}, [&](const Tensor& x) { return matmul(small, x); });
  expect_right({256, 32}, [&](const Tensor& x) { return matmul(blocks, x); });
  expect_right({matrix.entries()}, [&](const Tensor& values) {
    return transposed_matmul(with_values(matrix, values), slice(values, 0, 0, 2200));
  });
  // One panel of these records is too large for each thread to pack its own.
  const SparseTensor wide = diagonals(300'000, 1);
  expect_right({2, 300'000},
               [&](const Tensor& x) { return matmul(x, with_values(wide, sum(x, {0}))); });
  for (const SparseTensor& pattern : {matrix, blocks}) {
    expect_right({pattern.shape()[0], 32}, [&](const Tensor& x) {
      return sampled_matmul(pattern, x, transpose(x)).values();
    });
  }
}

TEST_P(ParallelKernels, SparseChains) {
  for (const auto& [records, width] : {std::pair{100, 64}, std::pair{1, 2200}}) {
    const SparseTensor layer = diagonals(width, 8);
    expect_right({records, width},
                 [&](const Tensor& x) { return relu(matmul(relu(matmul(x, layer)), layer)); });
  }
}

TEST_P(ParallelKernels, LaneLoopsAndCircuits) {
  expect_right({4, 1000}, [](const Tensor& rows) {
    const auto step = [](const Tensor& carry, const Tensor& row) {
      return std::pair{carry * row + 1, carry};
    };
    return scan(step, zeros({1000}), rows).second;
  });
  Circuit circuit;
  const Wire source = circuit.source({.min = -1, .max = 2, .grid = 0.125});
  const LayerProgram layers = circuit.compile({circuit.affine(circuit.greater(source, 0) * 3 + 1)});
  expect_right({100'000, 1}, [&](const Tensor& x) { return layers(x); });
}

TEST_P(ParallelKernels, ARequirementNamesItsFirstFailureWhicheverShareHoldsIt) {
  constexpr std::int64_t kLength = 300'000;
  const auto checked = jit([](const Tensor& x) {
    require(x > 0, "positive");
    return x;
  });
  for (const std::int64_t first : {99'999, 199'999}) {
    // The next share fails at once, and this one only at its end.
    std::vector<float> values(first, 1);
    values.resize(kLength, 0);
    EXPECT_THAT([&] { checked(tensor<float>(values, {kLength}).to(device())); },
                testing::ThrowsMessage<RequireError>(testing::HasSubstr(std::to_string(first))));
  }
}

TEST_P(ParallelKernels, GeneratedLayers) {
  const auto values = [] {
    const io::Model model = io::load_model("random:256x6");
    std::vector<std::vector<float>> all;
    for (const auto& [name, layer] : model.weights())
      all.push_back(std::get<SparseTensor>(layer).values().to_vector<float>());
    return all;
  };
  const auto shared = values();
  const detail::ThreadAllowance alone(1);
  EXPECT_EQ(shared, values());
}

TOPOS_ON_SETUPS(ParallelKernels, std::vector<DeviceSetup>({{"cpu", "cpu", "baseline", 3}}));

// ThreadSanitizer must report this, or it does not see the inner loops of a step's threads. It is
// disabled so that only `threads.planted_race`, which expects that report, runs it.
TEST(DISABLED_PlantedRace, TwoTasksWriteOneElement) {
  using namespace detail::cpu;
  const detail::ThreadAllowance two(2);
  const float from = 1;
  float to = 0;
  parallel(2, 0, [&](Tasks& tasks) {
    while (tasks.next()) transposer(Target::baseline, sizeof to)({1, 1, &from, 1, &to, 1});
  });
  EXPECT_EQ(to, from);
}

}  // namespace
}  // namespace topos::test
