#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"
#include "topos/topos.hpp"

namespace topos::bench {
namespace {

enum class RowLengths : std::uint8_t { uniform, power_law };

constexpr std::int32_t kMeanRowLength = 32;
/// The k-th longest row has about k^-0.75 times the entries of the longest. Of 65,536 rows, the
/// longest then fills half its columns and the shortest has eight entries.
constexpr double kPowerLawExponent = -0.75;

std::vector<std::int32_t> row_lengths(RowLengths kind, std::int32_t size, std::mt19937& random) {
  std::vector<std::int32_t> lengths(size, kMeanRowLength);
  if (kind == RowLengths::uniform) {
    return lengths;
  }
  std::vector<double> shares(size);
  for (std::int32_t rank = 0; rank < size; ++rank) {
    shares[rank] = std::pow(rank + 1, kPowerLawExponent);
  }
  const double mean_share = std::reduce(shares.begin(), shares.end()) / size;
  std::ranges::transform(shares, lengths.begin(), [&](double share) {
    return std::min<std::int32_t>(size, std::lround(kMeanRowLength * share / mean_share));
  });
  std::ranges::shuffle(lengths, random);
  return lengths;
}

/// A row of n entries draws one from each n-th of the columns, so they ascend and are distinct.
Csr random_matrix(RowLengths kind, std::int32_t size, std::mt19937& random) {
  Csr matrix{.height = size, .width = size, .offsets = {0}};
  for (const std::int64_t length : row_lengths(kind, size, random)) {
    for (std::int64_t entry = 0; entry < length; ++entry) {
      std::uniform_int_distribution<std::int32_t> column(entry * size / length,
                                                         (entry + 1) * size / length - 1);
      matrix.columns.push_back(column(random));
    }
    matrix.offsets.push_back(static_cast<std::int32_t>(matrix.columns.size()));
  }
  matrix.values = random_values(matrix.offsets.back(), random);
  return matrix;
}

/// The matrix is captured, as a model's is.
Case product(const std::string& name, const std::function<Csr(std::mt19937&)>& make_matrix,
             std::int64_t batch, const SparsePeer& peer) {
  const auto make = [=] {
    std::mt19937 random;
    SparseProblem problem{.matrices = {make_matrix(random)}, .batch = batch};
    const Csr& arrays = problem.matrices.front();
    problem.input = random_values(arrays.width * batch, random);
    const auto site =
        jit([matrix = matrix_of(arrays)](const Tensor& x) { return matmul(matrix, x); });
    Workload workload{.function = [site](const io::NamedTensors& in) { return site(in.at("x")); },
                      .arguments = {{"x", tensor<float>(problem.input, {arrays.width, batch})}},
                      .work = {Unit::edges, problem.nominal_edges()}};
    return std::pair(std::move(problem), std::move(workload));
  };
  return make_case(fmt::format("{}/batch:{}", name, batch), make, std::vector{peer});
}

Case product(RowLengths lengths, std::int32_t size, std::int64_t batch, const SparsePeer& peer) {
  const char* kind = lengths == RowLengths::uniform ? "uniform" : "power_law";
  const auto make = [=](std::mt19937& random) { return random_matrix(lengths, size, random); };
  return product(fmt::format("{}:{}", kind, size), make, batch, peer);
}

}  // namespace

SparseTensor matrix_of(const Csr& arrays) {
  return csr<float>({arrays.offsets.begin(), arrays.offsets.end()}, arrays.columns, arrays.values,
                    {arrays.height, arrays.width});
}

Csr arrays_of(const SparseTensor& matrix) {
  return {.height = static_cast<std::int32_t>(matrix.shape()[0]),
          .width = static_cast<std::int32_t>(matrix.shape()[1]),
          .offsets = {matrix.offsets().begin(), matrix.offsets().end()},
          .columns = {matrix.columns().begin(), matrix.columns().end()},
          .values = cast(matrix.values(), DType::f32).to_vector<float>()};
}

std::vector<Case> real_products(const std::filesystem::path& data, const SparsePeer& peer) {
  std::vector<Case> cases;
  for (const std::string name : {"bcsstk13", "cryg2500", "zenios"}) {
    const auto read = [file = data / "matrices" / (name + ".mtx")](std::mt19937& /*random*/) {
      return arrays_of(io::load_sparse(file));
    };
    for (const std::int64_t batch : {1, 64})
      cases.push_back(product("matrix:" + name, read, batch, peer));
  }
  return cases;
}

Csr uniform_matrix(std::int32_t size, std::mt19937& random) {
  return random_matrix(RowLengths::uniform, size, random);
}

std::vector<Case> products(bool smoke, const SparsePeer& peer) {
  if (smoke) {
    return {product(RowLengths::uniform, 256, 1, peer),
            product(RowLengths::power_law, 256, 24, peer)};
  }
  std::vector<Case> cases;
  for (const std::int64_t batch : {1, 8, 64, 1024, 60'000}) {
    cases.push_back(product(RowLengths::uniform, 1024, batch, peer));
  }
  for (const RowLengths lengths : {RowLengths::uniform, RowLengths::power_law}) {
    for (const std::int64_t batch : {1, 8, 256}) {
      cases.push_back(product(lengths, 65'536, batch, peer));
    }
  }
  return cases;
}

}  // namespace topos::bench
