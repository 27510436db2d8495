// Sparse matrices with new patterns. A device with memory of its own builds those of the indices
// that it holds. If it finds them invalid, the host reads them, only to say what is wrong.

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ops/support.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/pattern_builder.hpp"
#include "core/tensor/sparse.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {

using namespace detail;

namespace {

bool is_on_host(const Tensor& tensor) {
  const auto* data = std::get_if<Data>(&Handles::state(tensor).content);
  return data != nullptr && !data->device;
}

/// A device that builds patterns.
struct Workshop {
  /// The one that holds the first of `tensors` that lies on any such device.
  static std::optional<Workshop> holding(std::span<const Tensor> tensors) {
    for (const Tensor& tensor : tensors) {
      if (is_traced(tensor) || is_on_host(tensor) || form_of(tensor).is_sharded()) continue;
      if (const auto found = at(tensor.placement().device())) return found;
    }
    return std::nullopt;
  }

  static std::optional<Workshop> at(DeviceId device) {
    PatternBuilder* builder = pattern_builder_of(device);
    return builder != nullptr ? std::optional(Workshop{device, builder}) : std::nullopt;
  }

  /// Whether it may work on `values` at once.
  bool takes(const Tensor& values) const {
    return !is_traced(values) && (!values.committed() || values.placement() == Placement(device));
  }

  PatternBuilder::Vector vector(const Tensor& tensor) const {
    return {buffer_on(tensor, device), tensor.dtype()};
  }

  Tensor tensor(BufferRef buffer, DType dtype, bool is_committed) const {
    Form form{dtype, {PatternBuilder::Vector{buffer, dtype}.length()}};
    if (is_committed) form.placement = device;
    return Handles::make(std::move(form), Data{device, std::move(buffer)});
  }

  DeviceId device;
  PatternBuilder* builder;
};

void check_index_vector(std::string_view operation, std::string_view noun, const Tensor& vector) {
  kIntegers.check(operation, vector.dtype());
  if (vector.rank() != 1)
    fail("{}: the {}s have the shape {}; expected a vector", operation, noun, vector.shape());
  if (is_traced(vector))
    fail("{}: the {}s are traced; make the matrix outside, and pass it in", operation, noun);
}

/// The elements of an integer vector, each from 0 up to `limit`.
template <class Index>
std::vector<Index> read_indices(std::string_view operation, std::string_view noun,
                                const Tensor& vector, std::int64_t limit) {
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

/// A value that is computed from committed indices is committed too.
Tensor beside(const Tensor& first, const Tensor& second, const Tensor& values) {
  return values.committed() ? values : placed_like(first.committed() ? first : second, values);
}

PatternRef compressed(const Tensor& offsets, const Tensor& columns, const Shape& shape) {
  const auto shop = Workshop::holding(std::array{columns, offsets});
  if (shop && offsets.shape()[0] == shape[0] + 1) {
    if (PatternRef pattern = shop->builder->compressed(shop->vector(offsets), shop->vector(columns),
                                                       static_cast<std::int32_t>(shape[1]))) {
      return pattern;
    }
  }
  auto starts = read_indices<std::int64_t>("csr", "offset", offsets, columns.shape()[0] + 1);
  return checked_pattern("csr", std::move(starts),
                         read_indices<std::int32_t>("csr", "column", columns, shape[1]), shape);
}

/// The distinct positions among coordinates, and the entry of each coordinate.
std::pair<PatternRef, Tensor> merged_on_host(const Tensor& rows, const Tensor& columns,
                                             const Shape& shape) {
  const auto row_of = read_indices<std::int32_t>("coo", "row", rows, shape[0]);
  const auto column_of = read_indices<std::int32_t>("coo", "column", columns, shape[1]);
  std::vector<std::int64_t> ends(shape[0] + 1);
  for (const std::int32_t row : row_of) ++ends[row + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  // Row after row, each coordinate's column and number.
  std::vector<std::pair<std::int32_t, std::size_t>> by_row(row_of.size());
  for (std::size_t i = 0; i < row_of.size(); ++i) by_row[ends[row_of[i]]++] = {column_of[i], i};

  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> distinct;
  std::vector<std::int64_t> entry_of(by_row.size());
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const std::span line(by_row.begin() + (row == 0 ? 0 : ends[row - 1]),
                         by_row.begin() + ends[row]);
    std::ranges::sort(line);
    for (const auto& [column, coordinate] : line) {
      if (std::ssize(distinct) == offsets.back() || distinct.back() != column)
        distinct.push_back(column);
      entry_of[coordinate] = std::ssize(distinct) - 1;
    }
    offsets.push_back(std::ssize(distinct));
  }
  return {std::make_shared<const Pattern>(shape[1], std::move(offsets), std::move(distinct)),
          tensor(entry_of, rows.shape())};
}

SparseTensor with_sums(const PatternRef& pattern, const Tensor& entry_of, const Tensor& values) {
  const Form sums{values.dtype(), {pattern->entries()}};
  const auto add_up = [&] {
    return scatter_add(additive_identity(sums), entry_of, values, 0, OutOfRange::clamp);
  };
  return sparse_of(pattern, as_one_operation(add_up));
}

/// No kernel is compiled for each batch's lengths, since it would never be used again.
Tensor joined_values(const std::vector<Tensor>& pieces) {
  const DType dtype = pieces.front().dtype();
  if (std::ranges::all_of(pieces, is_on_host)) {
    std::vector<std::byte> bytes;
    for (const Tensor& piece : pieces) {
      const HostBufferRef buffer = host_buffer(piece);
      bytes.insert(bytes.end(), buffer->data(), buffer->data() + buffer->bytes());
    }
    return from_bytes(bytes, dtype, {static_cast<std::int64_t>(bytes.size() / size_of(dtype))});
  }
  const auto shop = Workshop::holding(pieces);
  if (!shop || !std::ranges::all_of(pieces, [&](const Tensor& x) { return shop->takes(x); }))
    return concatenate(pieces);
  const auto buffers =
      map_to_vector(pieces, [&](const Tensor& x) { return buffer_on(x, shop->device); });
  return shop->tensor(shop->builder->joined(buffers), dtype,
                      std::ranges::any_of(pieces, &Tensor::committed));
}

PatternRef diagonal_on_host(std::span<const PatternRef> patterns, const Shape& shape) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::int32_t left = 0;
  for (const PatternRef& pattern : patterns) {
    for (const std::int64_t end : std::span(pattern->offsets()).subspan(1))
      offsets.push_back(std::ssize(columns) + end);
    for (const std::int32_t column : pattern->columns()) columns.push_back(left + column);
    left += pattern->width();
  }
  offsets.resize(shape[0] + 1, std::ssize(columns));
  return std::make_shared<const Pattern>(shape[1], std::move(offsets), std::move(columns));
}

/// The patterns along the diagonal of one of `shape`, from its first corner.
PatternRef diagonal(std::span<const PatternRef> patterns, const Shape& shape) {
  for (const PatternRef& pattern : patterns) {
    if (pattern->resident())
      return pattern_builder_of(pattern->resident()->device)->diagonal(patterns, shape);
  }
  const std::optional<BlockSides> block = patterns.front()->block();
  if (!block || shape[0] % block->rows != 0 || shape[1] % block->columns != 0 ||
      !std::ranges::all_of(patterns, [&](const auto& other) { return other->block() == block; })) {
    return diagonal_on_host(patterns, shape);
  }
  const std::vector<PatternRef> blocks = map_to_vector(patterns, &Pattern::blocks);
  return std::make_shared<const Pattern>(
      diagonal_on_host(blocks, {shape[0] / block->rows, shape[1] / block->columns}), *block);
}

}  // namespace

SparseTensor csr(const Tensor& offsets, const Tensor& columns, const Tensor& values,
                 const Shape& shape) {
  check_sparse_sides("csr", shape);
  check_index_vector("csr", "offset", offsets);
  check_index_vector("csr", "column", columns);
  check_one_value_a_column(values, columns.shape()[0]);
  return sparse_of(compressed(offsets, columns, shape), beside(columns, offsets, values));
}

SparseTensor coo(const Tensor& rows, const Tensor& columns, const Tensor& values,
                 const Shape& shape) {
  check_sparse_sides("coo", shape);
  kNumbers.check("coo", values.dtype());
  check_index_vector("coo", "row", rows);
  check_index_vector("coo", "column", columns);
  if (columns.shape() != rows.shape() || values.shape() != rows.shape()) {
    fail("coo: the rows, columns and values have the shapes {}, {} and {}; expected one",
         rows.shape(), columns.shape(), values.shape());
  }
  const Tensor terms = beside(rows, columns, values);
  auto shop = Workshop::holding(std::array{rows, columns});
  // Indices on the host go to where the values are added.
  if (!shop && !is_traced(terms) && !form_of(terms).is_sharded())
    shop = Workshop::at(terms.placement().device());
  if (shop) {
    const bool adds = shop->takes(terms);
    if (const auto merged = shop->builder->merged(
            shop->vector(rows), shop->vector(columns),
            adds ? std::optional(shop->vector(terms)) : std::nullopt, shape)) {
      if (!adds)
        return with_sums(merged->pattern, shop->tensor(merged->result, DType::i64, false), terms);
      return sparse_of(merged->pattern,
                       shop->tensor(merged->result, terms.dtype(), terms.committed()));
    }
  }
  const auto [pattern, entry_of] = merged_on_host(rows, columns, shape);
  return with_sums(pattern, entry_of, terms);
}

SparseTensor block_diagonal(const std::vector<SparseTensor>& blocks) {
  if (blocks.empty()) fail("block_diagonal: there is no block; expected one or more");
  std::vector<PatternRef> patterns;
  std::vector<Tensor> values;
  Shape shape{0, 0};
  for (const SparseTensor& block : blocks) {
    check_same_dtype("block_diagonal", blocks.front().dtype(), block.dtype());
    shape = {shape[0] + block.shape()[0], shape[1] + block.shape()[1]};
    check_sparse_sides("block_diagonal", shape);
    patterns.push_back(known_pattern("block_diagonal", block));
    values.push_back(block.values());
  }
  return sparse_of(diagonal(patterns, shape), joined_values(values));
}

std::int64_t size_bucket(std::int64_t length) {
  if (length < 0 || length > kLongestAxis)
    fail("size_bucket: the length is {}; expected 0 to 2^59", length);
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
}

SparseTensor pad_to(const SparseTensor& matrix, const Shape& shape) {
  check_sparse_sides("pad_to", shape);
  if (shape[0] < matrix.shape()[0] || shape[1] < matrix.shape()[1])
    fail("pad_to: the matrix is {}, which does not fit in {}", matrix.shape(), shape);
  return sparse_of(diagonal({&known_pattern("pad_to", matrix), 1}, shape), matrix.values());
}

}  // namespace topos
