// Dense and sparse products of p-adic tensors.

#include <algorithm>
#include <numeric>

#include "core/domains/multiplier.hpp"
#include "core/domains/wide.hpp"
#include "core/ops/lists.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {
namespace detail::modular {
namespace {

/// A factor as [batch, height, width].
Planar as_matrices(const PadicTensor& x, const Shape& batch, std::int64_t height,
                   std::int64_t width) {
  const std::array sides{height, width};
  return PadicHandles::planar(x)
      .reshaped(chain<std::int64_t>(batch_of(x.shape()), sides))
      .broadcast(chain<std::int64_t>(batch, sides))
      .reshaped({batch.elements(), height, width});
}

/// Planar [batch, m, k] times [batch, k, n]. A very long sum is a batch of shorter ones, since its
/// estimate would be too rough.
Tensor dense_product(const PadicRing& ring, const Tensor& left, const Tensor& right) {
  constexpr std::int64_t kLongest = 8192;
  const std::int64_t limbs = ring.limbs(), batch = left.shape()[1];
  const std::int64_t rows = left.shape()[2], depth = left.shape()[3], columns = right.shape()[3];
  if (depth <= kLongest) {
    // A tensor's own limbs are interleaved, which a product would have to step over.
    const auto planes = [&](const Tensor& x) { return limbs > 1 ? stored(x) : x; };
    return Multiplier(ring, depth)
        .product(planes(left), planes(right), matrix_contraction(columns));
  }

  const std::int64_t parts = parts_of(depth, kLongest), length = parts_of(depth, parts);
  const Padding tail{0, parts * length - depth};
  const Tensor a = reshape(pad(left, {{}, {}, {}, tail}), {limbs, batch, rows, parts, length});
  const Tensor each = dense_product(
      ring, reshape(transpose(a, {0, 1, 3, 2, 4}), {limbs, batch * parts, rows, length}),
      reshape(pad(right, {{}, {}, tail, {}}), {limbs, batch * parts, length, columns}));
  const Tensor apart = move_axis(reshape(each, {limbs, batch, parts, rows, columns}), 0, 4);
  return PadicHandles::planar(sum(PadicHandles::tensor(ring, apart), {1})).limbs;
}

/// A sparse matrix as the left factor of a product; on the right, that is its transpose.
class SparseFactor {
 public:
  SparseFactor(const SparseTensor& pattern, SparseSide side) : pattern_(pattern), side_(side) {
    const std::span<const std::int64_t> offsets = pattern.offsets();
    if (side == SparseSide::left) {
      lengths_.resize(offsets.size() - 1);
      std::transform(offsets.begin() + 1, offsets.end(), offsets.begin(), lengths_.begin(),
                     std::minus{});
    } else {
      lengths_.resize(pattern.shape()[1]);
      for (const std::int32_t column : pattern.columns()) ++lengths_[column];
    }
  }

  std::int64_t outputs() const { return std::ssize(lengths_); }
  std::int64_t most_terms() const { return lengths_.empty() ? 0 : std::ranges::max(lengths_); }

  /// As a Multiplier::Contraction, whose right factor is [k, n] or, on the right, [m, k].
  Tensor contract(const Tensor& values, const Tensor& dense) const {
    const std::int64_t width = dense.shape()[0], height = dense.shape()[2];
    const std::int64_t length = dense.shape()[3];
    Tensor total;
    for (std::int64_t j = 0; j < values.shape()[0]; ++j) {
      const SparseTensor matrix =
          with_values(pattern_, reshape(slice(values, 0, j, j + 1), {values.shape()[1]}));
      const Tensor limbs = reshape(slice(dense, 1, j, j + 1), {width, height, length});
      const Tensor part =
          side_ == SparseSide::left
              ? matmul(matrix, reshape(move_axis(limbs, 0, 1), {height, width * length}))
              : matmul(limbs, matrix);
      total = j == 0 ? part : total + part;
    }
    if (side_ == SparseSide::right) return total;
    return move_axis(reshape(total, {outputs(), width, length}), 1, 0);
  }

  /// For each result, the least of `limit` and of its terms' sums. Sorting by output, and then by
  /// sum, brings each output's least to the start of its run.
  Tensor least_sum(const Tensor& of_entries, const Tensor& of_dense, int limit) const {
    const bool left = side_ == SparseSide::left;
    const std::span<const std::int64_t> offsets = pattern_.offsets();
    const std::int64_t entries = pattern_.entries();
    std::vector<std::int64_t> row(entries), starts(outputs());
    for (std::int64_t r = 0; r + 1 < std::ssize(offsets); ++r)
      std::fill(row.begin() + offsets[r], row.begin() + offsets[r + 1], r);
    const std::vector<std::int64_t> column(pattern_.columns().begin(), pattern_.columns().end());
    std::exclusive_scan(lengths_.begin(), lengths_.end(), starts.begin(), std::int64_t{0});

    const std::int64_t gap = limit + 1;
    const int axis = left ? 0 : 1;
    const Tensor sums = along_axis(of_entries, axis, 2) +
                        take(of_dense, tensor(left ? column : row, {entries}), axis);
    const Tensor keys = along_axis(tensor(left ? row : column, {entries}) * gap, axis, 2) +
                        cast(minimum(sums, limit), DType::i64);
    const Tensor sorted = pad_axis(sort(keys, axis), axis, {0, 1}, outputs() * gap);
    const Tensor firsts = take(sorted, tensor(starts, {outputs()}), axis);
    return cast(minimum(firsts - along_axis(iota(outputs()) * gap, axis, 2), limit), DType::i32);
  }

 private:
  const SparseTensor& pattern_;
  SparseSide side_;
  /// The terms of each output.
  std::vector<std::int64_t> lengths_;
};

/// The product with `dense` seen as the matrix `flat`, in the shape `shape`.
PadicTensor sparse_product(const PadicSparse& matrix, SparseSide side, const PadicTensor& dense,
                           const Shape& flat, const Shape& shape) {
  const PadicRing& ring = common_ring("matmul", matrix.values.ring(), dense.ring());
  if (matrix.values.shape() != Shape{matrix.pattern.entries()}) {
    fail("matmul: the sparse matrix's values have the shape {}; expected [{}]",
         matrix.values.shape(), matrix.pattern.entries());
  }
  const SparseFactor factor(matrix.pattern, side);
  return computed(ring, [&] {
    const Planar a = PadicHandles::planar(matrix.values);
    const Planar b = PadicHandles::planar(dense).reshaped(flat);
    const auto contract = [&](const Tensor& x, const Tensor& y) { return factor.contract(x, y); };
    const auto least_sum = [&](const Tensor& x, const Tensor& y) {
      return factor.least_sum(x, y, ring.precision());
    };
    return Planar{Multiplier(ring, factor.most_terms()).product(a.limbs, b.limbs, {contract, 3}),
                  product_precision(ring, a, b, least_sum)}
        .reshaped(shape);
  });
}

}  // namespace

Shape product_shape(const Shape& left, const Shape& right) {
  const Trace discarded;
  return matmul(zeros(left), zeros(right)).shape();
}

std::optional<Tensor> matmul_precision(const PadicRing& ring, const Planar& a, const Planar& b) {
  return product_precision(ring, a, b, [&](const Tensor& left, const Tensor& right) {
    const std::int64_t batch = left.shape()[0], rows = left.shape()[1], depth = left.shape()[2];
    const std::int64_t columns = right.shape()[2];
    if (depth == 0) return full({batch, rows, columns}, ring.precision(), DType::i32);
    return min(reshape(left, {batch, rows, depth, 1}) + reshape(right, {batch, 1, depth, columns}),
               {2});
  });
}

}  // namespace detail::modular

using namespace detail;
using namespace detail::modular;

PadicTensor matmul(const PadicTensor& left, const PadicTensor& right) {
  const PadicRing& ring = common_ring("matmul", left.ring(), right.ring());
  const Shape first = left.shape(), second = right.shape();
  const Shape shape = product_shape(first, second);
  const std::int64_t rows = first.rank() == 1 ? 1 : first[-2], depth = first[-1];
  const std::int64_t columns = second.rank() == 1 ? 1 : second[-1];
  const Shape batch = std::vector(
      shape.begin(), shape.end() - (first.rank() > 1 ? 1 : 0) - (second.rank() > 1 ? 1 : 0));
  return computed(ring, [&] {
    // A batch against one matrix is one tall product.
    const bool tall = second.rank() <= 2;
    const Planar a = tall ? PadicHandles::planar(left).reshaped({1, batch.elements() * rows, depth})
                          : as_matrices(left, batch, rows, depth);
    const Planar b = as_matrices(right, tall ? Shape{} : batch, depth, columns);
    return Planar{dense_product(ring, a.limbs, b.limbs), matmul_precision(ring, a, b)}.reshaped(
        shape);
  });
}

PadicTensor matmul(const PadicSparse& left, const PadicTensor& right) {
  const Shape dense = right.shape();
  if (dense.rank() > 2) {
    fail("matmul: a sparse matrix multiplies a vector or a matrix, but the right operand is {}",
         dense);
  }
  const Shape shape = product_shape(left.pattern.shape(), dense);
  return sparse_product(left, SparseSide::left, right, {dense[0], dense.rank() == 1 ? 1 : dense[1]},
                        shape);
}

PadicTensor matmul(const PadicTensor& left, const PadicSparse& right) {
  const Shape dense = left.shape();
  const Shape shape = product_shape(dense, right.pattern.shape());
  const Shape flat{with_axis(dense, dense.rank() - 1, {}).elements(), dense[-1]};
  return sparse_product(right, SparseSide::right, left, flat, shape);
}

}  // namespace topos
