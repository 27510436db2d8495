// Patterns that are built on a device.

#include <map>

#include <gmock/gmock.h>

#include "tests/backends/gpu/support.hpp"
#include "tests/support/real_compilers.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;

struct Coordinates {
  Tensor rows, columns, values;
  TOPOS_FIELDS(rows, columns, values)
};

class GpuPatterns : public GpuTest {
 protected:
  /// On the host.
  Coordinates coordinates(std::int64_t count, const Shape& shape, DType dtype = DType::f32) {
    const auto below = [&](std::int64_t limit) {
      std::vector<std::int64_t> indices(count);
      for (std::int64_t& index : indices) index = random_.integer(0, limit - 1);
      return tensor(indices, {count});
    };
    return {below(shape[0]), below(shape[1]), random_.tensor({count}, dtype)};
  }

  static SparseTensor built(const Coordinates& given, const Shape& shape, DeviceId on) {
    return coo(given.rows.to(on), given.columns.to(on), given.values.to(on), shape);
  }

  /// All that this thread has uploaded and downloaded.
  std::size_t crossed_bytes() const {
    return detail::gpu::Submission(backend().context().streams).stream().crossed_bytes();
  }

  static void expect_same(const SparseTensor& found, const SparseTensor& expected) {
    EXPECT_EQ(found.shape(), expected.shape());
    EXPECT_THAT(found.offsets(), ElementsAreArray(expected.offsets()));
    EXPECT_THAT(found.columns(), ElementsAreArray(expected.columns()));
    EXPECT_EQ(digest({found.values()}), digest({expected.values()}));
  }

  const DeviceId reference_{DeviceKind::reference};
};

TEST_P(GpuPatterns, CoordinatesAreSortedAndAddedInTheirOrder) {
  const Shape shape{40, 3'000'000};
  Coordinates given = coordinates(900, {38, 12});
  given.columns = given.columns.to(reference_) * 270'001;
  std::map<std::pair<std::int64_t, std::int64_t>, float> sums;
  const auto rows = given.rows.to_vector<std::int64_t>();
  const auto columns = given.columns.to_vector<std::int64_t>();
  const auto values = given.values.to_vector<float>();
  for (std::size_t i = 0; i < rows.size(); ++i) sums[{rows[i], columns[i]}] += values[i];
  std::vector<std::int64_t> offsets(shape[0] + 1);
  std::vector<std::int32_t> distinct;
  std::vector<float> totals;
  for (const auto& [position, total] : sums) {
    distinct.push_back(static_cast<std::int32_t>(position.second));
    totals.push_back(total);
    std::fill(offsets.begin() + position.first + 1, offsets.end(), std::ssize(totals));
  }
  for (const DeviceId on : {device(), reference_})
    expect_same(built(given, shape, on), csr(offsets, distinct, totals, shape));
}

TEST_P(GpuPatterns, EveryDTypeGivesTheReferencesMatrix) {
  constexpr std::array kIndices{DType::i8,  DType::u8,  DType::i32,
                                DType::u32, DType::i64, DType::u64};
  std::size_t turn = 0;
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    Coordinates given = coordinates(200, {9, 11});
    given.rows = cast(given.rows.to(reference_), kIndices[turn++ % kIndices.size()]);
    given.values = turn % 2 == 0 ? random_.any_bits(200, dtype) : random_.tensor({200}, dtype);
    expect_same(built(given, {9, 11}, device()), built(given, {9, 11}, reference_));
  }
  for (const Shape& shape : {Shape{3, 4}, Shape{0, 4}, Shape{3, 0}}) {
    const Coordinates none = coordinates(0, shape);
    expect_same(built(none, shape, device()), built(none, shape, reference_));
  }
}

TEST_P(GpuPatterns, BadIndicesGiveTheReferencesMessage) {
  const auto ints = [](const std::vector<std::int64_t>& numbers, DType dtype = DType::i64) {
    return cast(tensor(numbers, {std::ssize(numbers)}).to("reference"), dtype);
  };
  const auto expect_message = [&](auto make, const Tensor& first, const Tensor& second,
                                  const Shape& shape, const std::string& message) {
    for (const DeviceId on : {device(), reference_}) {
      const Tensor values = random_.tensor(second.shape());
      EXPECT_EQ(thrown([&] { make(first.to(on), second.to(on), values, shape); }), message);
    }
  };
  const auto from_rows = [](const auto&... arguments) { return csr(arguments...); };
  const Tensor columns = ints({0, 2, 1});
  expect_message(coo, ints({0, -1, 7}, DType::i8), columns, {2, 3},
                 "coo: row 1 is -1; expected 0 to 1");
  expect_message(coo, ints({0, 0, 1}), ints({0, 0, (1LL << 32) + 1}), {2, 3},
                 "coo: column 2 is 4294967297; expected 0 to 2");
  expect_message(coo, ints({0}), ints({-1}, DType::u64), {2, 3},
                 "coo: column 0 is 18446744073709551615; expected 0 to 2");
  expect_message(coo, ints({0}), ints({0}), {0, 3}, "coo: row 0 is 0; expected 0 to -1");
  expect_message(from_rows, ints({0, 1, 3}), columns, {2, 2},
                 "csr: column 1 is 2; expected 0 to 1");
  expect_message(from_rows, ints({0, 4, 3}), columns, {2, 3},
                 "csr: offset 1 is 4; expected 0 to 3");
  expect_message(from_rows, ints({0, 3}), columns, {2, 3}, "csr: found 2 offsets; 2 rows need 3");
  expect_message(from_rows, ints({0, 2, 1, 3}), columns, {3, 3},
                 "csr: offset 2 is 1, below the 2 before it");
  expect_message(from_rows, ints({1, 2, 3}), columns, {2, 3},
                 "csr: the offsets run from 1 to 3; expected 0 to 3, the number of entries");
  expect_message(from_rows, ints({0, 2, 2}), columns, {2, 3},
                 "csr: the offsets run from 0 to 2; expected 0 to 3, the number of entries");
}

TEST_P(GpuPatterns, AFaultInTheIndicesOrValuesIsNotLost) {
  const auto checked = jit([](const Tensor& x) { return require(x < 3, "small"), sum(x, {1}); });
  const Tensor good = tensor<int>({0, 1}, {2}).to(device());
  const Tensor too_large = tensor<int>({0, 3}, {2, 1}).to(device());
  const Tensor bad = checked(too_large);
  EXPECT_THROW(coo(good, bad, good, {4, 4}), RequireError);
  const SparseTensor faulty = coo(good, good, bad, {4, 4});
  EXPECT_THROW(faulty.values().to_vector<int>(), RequireError);
  EXPECT_THROW(block_diagonal({coo(good, good, good, {4, 4}), faulty}).values().to_vector<int>(),
               RequireError);
}

TEST_P(GpuPatterns, AStreamOfGraphsCompilesNothingAndKeepsItsEntriesOnTheDevice) {
  constexpr std::int64_t kNodes = 256;
  const auto step = jit([](const SparseTensor& graph, const Tensor& x) {
    const auto [y, pullback] =
        vjp([](const SparseTensor& a, const Tensor& d) { return matmul(a, d); }, graph, x);
    const auto [slopes, dx] = pullback(y);
    return std::pair{dx, slopes};
  });
  const Tensor features = random_.tensor({kNodes}).to(device());
  for (int batch = 0; batch < 4; ++batch) {
    const std::int64_t side = random_.integer(100, 120);
    const Coordinates edges = coordinates(random_.integer(2500, 3000), {side, side});
    const SparseTensor rowed = random_.sparse({side + 3, side}, 3);
    const auto graph_on = [&](DeviceId on) {
      const Tensor offsets =
          tensor(std::vector(rowed.offsets().begin(), rowed.offsets().end()), {side + 4}).to(on);
      const Tensor columns =
          tensor(std::vector(rowed.columns().begin(), rowed.columns().end()), {rowed.entries()})
              .to(on);
      const Tensor values = rowed.values().to(on);
      const Coordinates placed = tree_map([&](const Tensor& x) { return x.to(on); }, edges);
      return [=] {
        return pad_to(block_diagonal({built(placed, {side, side}, on),
                                      csr(offsets, columns, values, {side + 3, side})}),
                      {kNodes, kNodes});
      };
    };
    const auto make = graph_on(device());
    const std::int64_t compilations = counters(device()).compilations;
    const std::size_t before = crossed_bytes();
    const auto [dx, slopes] = step(make(), features);
    // Two flags of validity, and one count of entries.
    EXPECT_EQ(crossed_bytes() - before, 24);
    EXPECT_TRUE(batch == 0 || counters(device()).compilations == compilations);

    const std::size_t unasked = crossed_bytes();
    EXPECT_EQ(slopes.offsets().back(), slopes.entries());
    EXPECT_EQ(crossed_bytes() - unasked, 8 * (kNodes + 1) + 4 * slopes.entries());
    const auto expected = step(graph_on(reference_)(), features.to(reference_));
    EXPECT_EQ(digest({dx}), digest({expected.first}));
    expect_same(slopes, expected.second);
  }
}

TEST_P(GpuPatterns, TracedValuesHaveDerivativesAndOtherDevicesTakeThePattern) {
  const Tensor rows = tensor<int>({2, 0, 2, 2, 0}, {5}).to(device());
  const Tensor columns = tensor<int>({1, 3, 1, 0, 0}, {5});
  const Tensor values = tensor<float>({4, 7, 3, 2, 8}, {5});
  const auto total = [&](const Tensor& v) {
    return sum(matmul(coo(rows, columns, v, {3, 4}), iota(4, DType::f32) + 1));
  };
  EXPECT_THAT(doubles(grad(total)(values)), ElementsAreArray({2, 4, 2, 1, 1}));

  const SparseTensor matrix = coo(rows, columns, values, {3, 4});
  EXPECT_EQ(matrix.values().placement(), Placement(device()));
  EXPECT_THAT(doubles(row_sum(matrix.to("cpu"))), ElementsAreArray({15, 0, 9}));
  const SparseTensor elsewhere = coo(rows, columns, values.to("cpu"), {3, 4});
  EXPECT_EQ(elsewhere.values().placement(), Placement("cpu"));
  const SparseTensor mixed = block_diagonal({csr<float>({0, 1}, {1}, {5}, {1, 2}), elsewhere});
  EXPECT_THAT(mixed.columns(), ElementsAreArray({1, 2, 5, 2, 3}));
  EXPECT_THAT(doubles(row_sum(mixed)), ElementsAreArray({5, 15, 0, 9}));
}

TOPOS_ON_SETUPS(GpuPatterns, kGpuSetups);

class PatternCompilers : public RealCompiler {};

TEST_P(PatternCompilers, TheKernelsThatBuildPatternsDoNotSpill) {
  EXPECT_TRUE(compiles_without_spills(detail::gpu::pattern_source()));
}

TOPOS_FOR_REAL_COMPILERS(PatternCompilers);

}  // namespace
}  // namespace topos::test
