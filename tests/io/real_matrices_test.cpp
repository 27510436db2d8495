// Every real matrix, read by the library and multiplied on every device, against an oracle that
// reads the file itself and computes in f64.

#include <algorithm>
#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::io {
namespace {

constexpr std::int64_t kVectors = 3;

struct Triplet {
  std::int64_t row = 0;
  std::int64_t column = 0;
  double value = 1;
};

struct Oracle {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<Triplet> entries;
};

Oracle read_simply(const std::string& path) {
  std::ifstream file(path);
  std::string banner;
  std::getline(file, banner);
  const auto says = [&](const char* word) { return banner.find(word) != std::string::npos; };
  std::stringstream body;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with('%')) body << line << '\n';
  }

  Oracle oracle;
  const auto add = [&](Triplet entry) {
    if (std::string text; !says("pattern") && body >> text) entry.value = std::stod(text);
    oracle.entries.push_back(entry);
    if (says("symmetric") && entry.row != entry.column) {
      oracle.entries.push_back(
          {entry.column, entry.row, says("skew") ? -entry.value : entry.value});
    }
  };
  body >> oracle.height >> oracle.width;
  if (says("array")) {
    for (std::int64_t column = 0; column < oracle.width; ++column) {
      const std::int64_t top = says("symmetric") ? column + (says("skew") ? 1 : 0) : 0;
      for (std::int64_t row = top; row < oracle.height; ++row) add({row, column});
    }
  } else {
    std::int64_t count = 0;
    body >> count;
    for (std::int64_t row = 0, column = 0; body >> row >> column;) add({row - 1, column - 1});
  }
  return oracle;
}

/// Element `index` of the dense operand's vector number `vector`. It is exact in f32.
float operand(std::int64_t vector, std::int64_t index) {
  return static_cast<float>((index * 37 + vector * 11) % 101 - 50) / 16;
}

/// Checks `found`, whose rows are the products of the vectors with `entries`.
void expect_products(const Tensor& found, const std::vector<Triplet>& entries) {
  struct Sum {
    double value = 0;
    double magnitude = 0;
    int terms = 0;
  };
  const std::int64_t outputs = found.shape()[1];
  std::vector<Sum> sums(kVectors * outputs);
  for (const auto& [row, column, value] : entries) {
    for (std::int64_t vector = 0; vector < kVectors; ++vector) {
      Sum& sum = sums[vector * outputs + column];
      sum.value += operand(vector, row) * value;
      sum.magnitude += std::abs(operand(vector, row) * value);
      ++sum.terms;
    }
  }
  const std::vector<float> values = found.to_vector<float>();
  for (std::size_t at = 0; at < sums.size(); ++at) {
    // One rounding for reading the values, and one for each multiply-add.
    const double bound =
        (sums[at].terms + 1) * sums[at].magnitude * std::numeric_limits<float>::epsilon() / 2;
    if (std::isnan(sums[at].value)) {
      ASSERT_TRUE(std::isnan(values[at])) << "element " << at;
    } else {
      ASSERT_NEAR(values[at], sums[at].value, bound) << "element " << at;
    }
  }
}

/// The vectors as rows, or as columns.
Tensor vectors(std::int64_t length, bool as_columns) {
  std::vector<float> values(kVectors * length);
  for (std::int64_t vector = 0; vector < kVectors; ++vector) {
    for (std::int64_t index = 0; index < length; ++index) {
      values[as_columns ? index * kVectors + vector : vector * length + index] =
          operand(vector, index);
    }
  }
  return tensor<float>(values, as_columns ? Shape{length, kVectors} : Shape{kVectors, length});
}

class RealMatrix : public testing::TestWithParam<const char*> {};

TEST_P(RealMatrix, MultipliesOnBothSidesOnEveryDeviceAsTheOracleSays) {
  const std::string name = std::string("matrices/") + GetParam() + ".mtx";
  TOPOS_SKIP_WITHOUT_REAL(name);
  const Oracle oracle = read_simply(test::real_file(name));
  std::vector<Triplet> transposed = oracle.entries;
  for (Triplet& entry : transposed) std::swap(entry.row, entry.column);
  const SparseTensor matrix = load_sparse(test::real_file(name));
  ASSERT_EQ(matrix.shape(), (Shape{oracle.height, oracle.width}));
  ASSERT_EQ(matrix.entries(), oracle.entries.size());

  const auto multiply = jit([&](const Tensor& left, const Tensor& right) {
    return std::pair{matmul(left, matrix), matmul(matrix, right)};
  });
  std::set<std::string> digests;
  for (const DeviceInfo& device : devices()) {
    if (!device.present) continue;
    SCOPED_TRACE(to_string(device.id));
    const auto [from_left, from_right] = multiply(vectors(oracle.height, false).to(device.id),
                                                  vectors(oracle.width, true).to(device.id));
    expect_products(from_left, oracle.entries);
    expect_products(transpose(from_right.to("reference")), transposed);
    digests.insert(digest({from_left, from_right}));
  }
  EXPECT_EQ(digests.size(), 1);
}

INSTANTIATE_TEST_SUITE_P(Files, RealMatrix,
                         testing::Values("LFAT5", "bcsstk13", "comments_west0067", "cryg2500",
                                         "empty", "full", "full_symmetric", "jagmesh7", "karate",
                                         "lp_afiro", "matrix_int32", "olm1000", "west0067",
                                         "west0067_jumbled", "zenios"),
                         [](const auto& test) { return test.param; });

TEST(RealMatrices, AJumbledFileGivesTheCleanOnesBits) {
  TOPOS_SKIP_WITHOUT_REAL("matrices");
  const SparseTensor clean = load_sparse(test::real_file("matrices/west0067.mtx"));
  const SparseTensor jumbled = load_sparse(test::real_file("matrices/west0067_jumbled.mtx"));
  EXPECT_TRUE(std::ranges::equal(clean.offsets(), jumbled.offsets()));
  EXPECT_TRUE(std::ranges::equal(clean.columns(), jumbled.columns()));
  EXPECT_EQ(digest({clean.values()}), digest({jumbled.values()}));
}

TEST(RealMatrices, TheComplexOneIsRefusedByName) {
  TOPOS_SKIP_WITHOUT_REAL("matrices");
  EXPECT_THAT(test::thrown([] { load_sparse(test::real_file("matrices/complex.mtx")); }),
              testing::HasSubstr("complex.mtx:1: complex matrices are not supported"));
}

}  // namespace
}  // namespace topos::io
