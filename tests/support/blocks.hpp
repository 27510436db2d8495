#pragma once

// Seeded block CSR, and the products that it has kernels for.

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {

/// `grid` counts blocks. The first row of blocks is full and the second empty. The others have the
/// first block, and each later one with a chance of a third.
inline SparseTensor random_blocks(Random& random, const Shape& grid, const Shape& block,
                                  DType dtype = DType::f32) {
  BlockArrays arrays{.offsets = {0}};
  for (std::int64_t row = 0; row < grid[0]; ++row) {
    for (std::int32_t column = 0; row != 1 && column < grid[1]; ++column) {
      if (row == 0 || column == 0 || random.integer(0, 2) == 0) arrays.columns.push_back(column);
    }
    arrays.offsets.push_back(std::ssize(arrays.columns));
  }
  const Shape shape{grid[0] * block[0], grid[1] * block[1]};
  arrays.blocks = random.tensor({arrays.offsets.back(), block[0], block[1]}, dtype).to("reference");
  const SparseTensor matrix = block_csr(std::move(arrays), shape);
  return with_values(matrix, from_bytes(matrix.values().to_bytes(), dtype, {matrix.entries()}));
}

/// The matrix and its transpose, each on both sides, and the sampled product. `tall` has the
/// matrix's rows, `wide` has a row for each of its columns, and both have a column for each record.
inline std::vector<Tensor> every_product(const SparseTensor& w, const Tensor& tall,
                                         const Tensor& wide) {
  const auto layer = [&](const Tensor& x) { return matmul(x, w); };
  std::vector<Tensor> all{matmul(w, wide) * 3, transposed_matmul(w, tall), layer(transpose(tall)),
                          sampled_matmul(w, tall, transpose(wide)).values()};
  if (is_floating(w.dtype())) {
    all.push_back(linear_transpose(layer, transpose(tall))(transpose(wide)) + 1);
  }
  return all;
}

}  // namespace topos::test
