// Sparse matrices with new patterns.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "core/ops/support.hpp"
#include "core/tensor/dispatch.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {

using namespace detail;

namespace {

void check_sides(std::string_view operation, const Shape& shape) {
  constexpr std::int64_t kLongestSide = std::numeric_limits<std::int32_t>::max();
  if (shape.rank() != 2 || shape[0] > kLongestSide || shape[1] > kLongestSide)
    fail("{}: the shape is {}; expected two lengths below 2^31", operation, shape);
}

/// The elements of an integer vector, each from 0 up to `limit`.
template <class Index>
std::vector<Index> read_indices(std::string_view operation, std::string_view noun,
                                const Tensor& vector, std::int64_t limit) {
  kIntegers.check(operation, vector.dtype());
  if (vector.rank() != 1)
    fail("{}: the {}s have the shape {}; expected a vector", operation, noun, vector.shape());
  if (is_traced(vector))
    fail("{}: the {}s are traced; make the matrix outside, and pass it in", operation, noun);
  const HostBufferRef buffer = host_buffer(vector);
  std::vector<Index> indices(vector.shape()[0]);
  dispatch(vector.dtype(), [&]<class T>(T) {
    if constexpr (math::Integer<T>) {
      for (std::size_t i = 0; i < indices.size(); ++i) {
        const auto index = +buffer->data<T>()[i];
        if (std::cmp_less(index, 0) || std::cmp_greater_equal(index, limit))
          fail("{}: {} {} is {}; expected 0 to {}", operation, noun, i, index, limit - 1);
        indices[i] = static_cast<Index>(index);
      }
    }
  });
  return indices;
}

/// Values that lie on the host are joined there, beside their patterns, since a kernel for each
/// batch's lengths would never be used again.
Tensor joined_values(const std::vector<Tensor>& pieces) {
  const auto is_on_host = [](const Tensor& piece) {
    const auto* data = std::get_if<Data>(&Handles::state(piece).content);
    return data != nullptr && !data->device;
  };
  if (!std::ranges::all_of(pieces, is_on_host)) return concatenate(pieces);
  std::vector<std::byte> bytes;
  for (const Tensor& piece : pieces) {
    const HostBufferRef buffer = host_buffer(piece);
    bytes.insert(bytes.end(), buffer->data(), buffer->data() + buffer->bytes());
  }
  const DType dtype = pieces.front().dtype();
  return from_bytes(bytes, dtype, {static_cast<std::int64_t>(bytes.size() / size_of(dtype))});
}

}  // namespace

SparseTensor csr(const Tensor& offsets, const Tensor& columns, const Tensor& values,
                 const Shape& shape) {
  check_sides("csr", shape);
  return csr(read_indices<std::int64_t>("csr", "offset", offsets, columns.shape().elements() + 1),
             read_indices<std::int32_t>("csr", "column", columns, shape[1]), values, shape);
}

SparseTensor coo(const Tensor& rows, const Tensor& columns, const Tensor& values,
                 const Shape& shape) {
  check_sides("coo", shape);
  kNumbers.check("coo", values.dtype());
  const auto row_of = read_indices<std::int32_t>("coo", "row", rows, shape[0]);
  const auto column_of = read_indices<std::int32_t>("coo", "column", columns, shape[1]);
  if (columns.shape() != rows.shape() || values.shape() != rows.shape()) {
    fail("coo: the rows, columns and values have the shapes {}, {} and {}; expected one",
         rows.shape(), columns.shape(), values.shape());
  }
  const auto position = [&](std::size_t i) { return std::pair{row_of[i], column_of[i]}; };
  std::vector<std::size_t> order(row_of.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, position);

  std::vector<std::int64_t> offsets(shape[0] + 1);
  std::vector<std::int32_t> distinct;
  std::vector<std::int64_t> entry_of(order.size());
  for (std::size_t k = 0; k < order.size(); ++k) {
    if (k == 0 || position(order[k]) != position(order[k - 1])) {
      ++offsets[row_of[order[k]] + 1];
      distinct.push_back(column_of[order[k]]);
    }
    entry_of[order[k]] = std::ssize(distinct) - 1;
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const Tensor sums = as_one_operation([&] {
    const Operand neutral = is_floating(values.dtype()) ? Operand(-0.0) : Operand(0);
    return scatter_add(full({std::ssize(distinct)}, neutral, values.dtype()),
                       tensor(entry_of, rows.shape()), values, 0, OutOfRange::clamp);
  });
  return csr(std::move(offsets), std::move(distinct), sums, shape);
}

SparseTensor block_diagonal(const std::vector<SparseTensor>& blocks) {
  if (blocks.empty()) fail("block_diagonal: there is no block; expected one or more");
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<Tensor> values;
  Shape shape{0, 0};
  for (const SparseTensor& block : blocks) {
    check_same_dtype("block_diagonal", blocks.front().dtype(), block.dtype());
    const std::int64_t left = shape[1];
    shape = {shape[0] + block.shape()[0], left + block.shape()[1]};
    check_sides("block_diagonal", shape);
    for (const std::int64_t end : block.offsets().subspan(1))
      offsets.push_back(std::ssize(columns) + end);
    for (const std::int32_t column : block.columns())
      columns.push_back(static_cast<std::int32_t>(left + column));
    values.push_back(block.values());
  }
  return csr(std::move(offsets), std::move(columns), joined_values(values), shape);
}

std::int64_t size_bucket(std::int64_t length) {
  if (length < 0 || length > kLongestAxis)
    fail("size_bucket: the length is {}; expected 0 to 2^59", length);
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
}

SparseTensor pad_to(const SparseTensor& matrix, const Shape& shape) {
  check_sides("pad_to", shape);
  if (shape[0] < matrix.shape()[0] || shape[1] < matrix.shape()[1])
    fail("pad_to: the matrix is {}, which does not fit in {}", matrix.shape(), shape);
  std::vector offsets(matrix.offsets().begin(), matrix.offsets().end());
  offsets.resize(shape[0] + 1, matrix.entries());
  return csr(std::move(offsets), std::vector(matrix.columns().begin(), matrix.columns().end()),
             matrix.values(), shape);
}

}  // namespace topos
