// Reductions over the rows of a sparse matrix. In a trace its values may end in padding, which no
// product reads and to which every sampled product gives zeros.

#include <limits>

#include "core/ops/support.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {

using namespace detail;

namespace {

/// For each entry, the element of `vector` at its row.
Tensor at_rows(const SparseTensor& matrix, const Tensor& vector) {
  return Handles::stored_values(sampled_matmul(matrix, along_axis(vector, 0, 2),
                                               ones({1, matrix.shape()[1]}, vector.dtype())));
}

}  // namespace

Tensor row_sum(const SparseTensor& matrix) {
  kNumbers.check("row_sum", matrix.dtype());
  return as_one_operation(
      [&] { return matmul(matrix, ones({matrix.shape()[1]}, matrix.dtype())); });
}

// Each row is written by its entries from the least up, so the largest stays.
Tensor row_max(const SparseTensor& matrix) {
  kNumbers.check("row_max", matrix.dtype());
  return as_one_operation([&] {
    const std::int64_t height = matrix.shape()[0];
    const Tensor& values = Handles::stored_values(matrix);
    const Tensor rows = at_rows(matrix, iota(height) + 1) - 1;
    const Tensor order = flip(argsort(values, 0, SortOrder::descending), 0);
    const Tensor winners =
        scatter(full({height}, -1, DType::i64), pick(rows, order), order, 0, OutOfRange::zero);
    const Tensor lowest = cast(scalar(-std::numeric_limits<float>::infinity()), matrix.dtype());
    return where(winners >= 0, take(values, winners, 0, OutOfRange::zero), lowest);
  });
}

SparseTensor row_softmax(const SparseTensor& matrix) {
  kFloats.check("row_softmax", matrix.dtype());
  const auto holding = [&](const Tensor& values) {
    return Handles::sparse(Handles::pattern(matrix), values);
  };
  return holding(as_one_operation([&] {
    const Tensor values = cast(Handles::stored_values(matrix), compute_dtype(matrix.dtype()));
    const Tensor weights =
        exp(below_largest(values, at_rows(matrix, row_max(holding(detach(values))))));
    const Tensor totals = at_rows(matrix, row_sum(holding(weights)));
    // Only padding has a total of 0, and a NaN there would reach the gradient of a shared value.
    return cast(weights / where(totals == 0, 1, totals), matrix.dtype());
  }));
}

}  // namespace topos
