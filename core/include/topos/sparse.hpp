#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos {

namespace detail {
struct SparseLeaves;
}  // namespace detail

/// An immutable matrix in compressed sparse rows: a pattern, and one value for each of its entries.
/// A row's columns may be unsorted or repeated; products follow the stored order.
///
/// A jitted function that captures one may analyse and pack it. One passed as an argument is a
/// run-time operand: other patterns of that shape and about that many entries reuse the plan,
/// unless the function depends on their number, as by calling `entries` or `values`.
class TOPOS_API SparseTensor {
 public:
  /// Holds nothing. Any use but assignment is an InputError.
  SparseTensor() = default;

  DType dtype() const { return values_.dtype(); }
  const Shape& shape() const { return pattern_.shape(); }
  Representation representation() const;
  /// The same matrix, committed to `placement`. A split of axis 0 divides its rows.
  SparseTensor to(const Placement& placement) const;

  /// How many values are stored, explicit zeros included.
  std::int64_t entries() const;
  /// Row r has the entries from `offsets()[r]` up to `offsets()[r + 1]`. Like `columns`, it is an
  /// InputError for a traced argument, and the span lasts as long as the pattern. The first call of
  /// either fetches a pattern that was built on a GPU.
  std::span<const std::int64_t> offsets() const;
  std::span<const std::int32_t> columns() const;
  /// A vector with one element for each entry.
  Tensor values() const;

 private:
  friend detail::Handles;
  friend detail::SparseLeaves;

  Tensor pattern_;
  Tensor values_;
};

/// A matrix from its CSR arrays. Throws InputError unless the offsets rise from 0 to the number of
/// values, every column is in range, and each side of `shape` is below 2^31.
TOPOS_API SparseTensor csr(std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns,
                           const Tensor& values, const Shape& shape);

template <Element T>
SparseTensor csr(std::vector<std::int64_t> offsets, std::vector<std::int32_t> columns,
                 const std::vector<T>& values, const Shape& shape) {
  const Shape length{static_cast<std::int64_t>(values.size())};
  return csr(std::move(offsets), std::move(columns), tensor<T>(values, length), shape);
}

/// Dense times sparse: [..., k] x [k, n] gives [..., n]. Each output takes its column's entries.
TOPOS_API Tensor matmul(const Tensor& left, const SparseTensor& right);

/// Sparse times dense: [m, k] x [k] gives [m], and [m, k] x [k, n] gives [m, n].
TOPOS_API Tensor matmul(const SparseTensor& left, const Tensor& right);

/// Prints the dtype, shape and number of entries, and then a newline.
TOPOS_API std::ostream& operator<<(std::ostream& stream, const SparseTensor& matrix);

}  // namespace topos
