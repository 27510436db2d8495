#pragma once

// Operations that make and reduce sparse matrices. All have derivatives in their values.

#include <cstdint>
#include <vector>

#include "topos/api.hpp"
#include "topos/sparse.hpp"

namespace topos {

// These two check and sort on the device that holds the integer vectors, and wait for it. The
// pattern stays there, and the values are committed to it unless they lie elsewhere. The integer
// vectors cannot be traced.

TOPOS_API SparseTensor csr(const Tensor& offsets, const Tensor& columns, const Tensor& values,
                           const Shape& shape);
/// Each row's columns ascend, and values at one position are added in their order.
TOPOS_API SparseTensor coo(const Tensor& rows, const Tensor& columns, const Tensor& values,
                           const Shape& shape);

/// The blocks along the diagonal of one matrix, as graphs are batched. Their patterns cannot be
/// traced arguments. Like `pad_to`, it works on the device that built a pattern, and keeps block
/// CSR where one size of block fits the whole.
TOPOS_API SparseTensor block_diagonal(const std::vector<SparseTensor>& blocks);

/// The least power of two that is `length` or more. Matrices that are padded to such sides share a
/// few plans.
TOPOS_API std::int64_t size_bucket(std::int64_t length);
/// Adds empty rows and columns, up to `shape`. The pattern cannot be a traced argument.
TOPOS_API SparseTensor pad_to(const SparseTensor& matrix, const Shape& shape);

/// The pattern with a vector of other values. Like `entries`, it ties a trace to one exact count;
/// an elementwise `tree_map` and the functions below do not.
TOPOS_API SparseTensor with_values(const SparseTensor& matrix, const Tensor& values);

/// The transpose of the [k, m] `left`, times [k] or [k, n].
TOPOS_API Tensor transposed_matmul(const SparseTensor& left, const Tensor& right);

/// The product [m, k] x [k, n] at the entries of the [m, n] `pattern`, whose values are not read.
TOPOS_API SparseTensor sampled_matmul(const SparseTensor& pattern, const Tensor& left,
                                      const Tensor& right);

// These see a row's stored entries, and no implicit zeros.

TOPOS_API Tensor row_sum(const SparseTensor& matrix);
/// NaN propagates, and an empty row gives the dtype's lowest value or -infinity. At a tie, the
/// derivative follows the first entry.
TOPOS_API Tensor row_max(const SparseTensor& matrix);
TOPOS_API SparseTensor row_softmax(const SparseTensor& matrix);

}  // namespace topos
