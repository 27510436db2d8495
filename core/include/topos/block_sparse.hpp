#pragma once

// Block CSR: a sparse matrix whose entries fill whole blocks of one size. It is a SparseTensor like
// any other, with the `offsets`, `columns` and `values` of the plain CSR of the same entries, and
// every operation gives that matrix's very bits. But it stores one index for each block, and its
// products run as small dense ones.
//
// All of these have derivatives in the values. Their patterns cannot be traced arguments.

#include <cstdint>
#include <vector>

#include "topos/api.hpp"
#include "topos/sparse.hpp"

namespace topos {

/// A matrix as SciPy's `bsr_array` and the vendors' libraries hold it.
struct BlockArrays {
  /// The CSR arrays of the matrix that has one entry for each block.
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  /// [blocks, rows of a block, columns of a block].
  Tensor blocks;
};

/// Each row's blocks are sorted, and blocks at one position are added in their order. Throws
/// InputError unless the blocks' sides divide those of `shape`, and for arrays that `csr` refuses.
TOPOS_API SparseTensor block_csr(BlockArrays arrays, const Shape& shape);
/// Throws InputError unless the matrix is in block CSR.
TOPOS_API BlockArrays block_arrays(const SparseTensor& matrix);

/// Stores every block of the shape `block` that holds an entry, with zeros in its other positions.
/// Those zeros are entries from then on: they have gradients, and a zero times an infinity is NaN.
/// Values at one position are added in their order. Throws InputError unless the block's sides
/// divide the matrix's; `pad_to` can make them.
TOPOS_API SparseTensor to_block_csr(const SparseTensor& matrix, const Shape& block);
/// The same entries in plain CSR. It shares the values.
TOPOS_API SparseTensor to_csr(const SparseTensor& matrix);

}  // namespace topos
