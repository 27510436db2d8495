// The Gather and Scatter families. A negative index counts from the end of its axis.

#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

Tensor from_start(const Tensor& indices, std::int64_t length) {
  if (!is_integer(indices.dtype())) fail("expected integer indices, found {}", indices.dtype());
  const Tensor wide = cast(indices, DType::i64);
  return where(wide < 0, wide + length, wide);
}

/// For an index that becomes part of an offset, where one out of range could go unnoticed.
Tensor checked_index(const Tensor& indices, std::int64_t length) {
  Tensor index = from_start(indices, length);
  require((index >= 0) & (index < length),
          fmt::format("an index is out of range for an axis of length {}", length));
  return index;
}

Tensor lower_gather(Call& call) {
  const Tensor x = call.input(0);
  const Tensor indices = call.input(1);
  const int axis = call.axis(0, x.rank());
  const std::int64_t length = x.shape()[axis];
  if (!is_known_number(indices)) return take(x, from_start(indices, length), axis);

  // One constant index is a view.
  const std::int64_t given = read_integer(indices);
  if (given < -length || given >= length) {
    fail("the index {} is out of range for an axis of length {}", given, length);
  }
  const std::int64_t index = given < 0 ? given + length : given;
  return reshape(slice(x, axis, index, index + 1), with_axis(x.shape(), axis, indices.shape()));
}

/// Indices of single elements may be shorter than `x` on the other axes, but not longer.
void check_element_indices(const Tensor& x, const Tensor& indices, int axis) {
  check_rank(indices, x.rank(), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && indices.shape()[other] > x.shape()[other]) {
      fail("indices of the shape {} do not fit in {}", indices.shape(), x.shape());
    }
  }
}

Tensor lower_gather_elements(Call& call) {
  Tensor x = call.input(0);
  const Tensor indices = call.input(1);
  const int axis = call.axis(0, x.rank());
  check_element_indices(x, indices, axis);
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = slice(x, other, 0, indices.shape()[other]);
  }
  return take_along_axis(x, from_start(indices, x.shape()[axis]), axis);
}

/// A tensor whose leading axes are merged into one, and positions along that axis.
struct Rows {
  Tensor table;
  Tensor indices;
};

/// The last axis of `tuples` holds coordinates on the axes of `x` that follow the batch axes.
Rows rows_named_by(const Tensor& x, const Tensor& tuples, int batch_axes) {
  check_rank(tuples, batch_axes + 1);
  if (tuples.shape()[-1] > x.rank() - batch_axes ||
      lengths_between(x, 0, batch_axes) != lengths_between(tuples, 0, batch_axes)) {
    fail("indices of the shape {} do not fit in {}", tuples.shape(), x.shape());
  }
  const int named = batch_axes + static_cast<int>(tuples.shape()[-1]);
  const Shape outer = lengths_between(tuples, 0, tuples.rank() - 1);
  Tensor row = zeros(outer, DType::i64);
  for (int axis = 0; axis < batch_axes; ++axis) {
    row = row * x.shape()[axis] + positions(outer, axis);
  }
  for (int axis = batch_axes; axis < named; ++axis) {
    const int member = axis - batch_axes;
    const Tensor coordinate = reshape(slice(tuples, -1, member, member + 1), outer);
    row = row * x.shape()[axis] + checked_index(coordinate, x.shape()[axis]);
  }
  const std::int64_t rows = product_of(lengths_between(x, 0, named));
  return {reshape(x, joined({{rows}, lengths_between(x, named, x.rank())})), row};
}

Tensor lower_gather_nd(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= x.rank()) {
    fail("expected batch_dims from 0 to {}, found {}", x.rank() - 1, batch_axes);
  }
  const Rows rows = rows_named_by(x, call.input(1), static_cast<int>(batch_axes));
  return take(rows.table, rows.indices, 0, OutOfRange::zero);
}

/// Combines each row with all its updates. Once they are sorted by row, each update takes in those
/// before it at doubling distances, so the last of a row's, which `scatter` keeps, holds them all.
template <Tensor (*combine)(const Operand&, const Operand&)>
Tensor scatter_combined(const Rows& rows, const Tensor& updates) {
  const auto pick = [](const Tensor& x, const Tensor& at) {
    return take(x, at, 0, OutOfRange::zero);
  };
  const Integers row = lengths_between(rows.table, 1, rows.table.rank());
  if (const Shape expected = joined({rows.indices.shape().lengths(), row});
      updates.shape() != expected) {
    fail("expected updates of the shape {}, found {}", expected, updates.shape());
  }
  const std::int64_t count = rows.indices.shape().elements();
  const TopK sorted = top_k(reshape(rows.indices, {count}), count, 0, SortOrder::ascending);
  const Tensor& targets = sorted.values;
  Tensor totals = pick(reshape(updates, joined({{count}, row})), sorted.indices);
  for (std::int64_t distance = 1; distance < count; distance *= 2) {
    const Tensor earlier = iota(count) - distance;
    const Tensor same_row = (earlier >= 0) & (pick(targets, earlier) == targets);
    totals = where(along_axis(same_row, 0, totals.rank()), combine(pick(totals, earlier), totals),
                   totals);
  }
  return scatter(rows.table, targets, combine(pick(rows.table, targets), totals), 0,
                 OutOfRange::zero);
}

/// `write` is `scatter` or `scatter_add`.
template <auto write>
Tensor scatter_directly(const Rows& rows, const Tensor& updates) {
  return write(rows.table, rows.indices, updates, 0, OutOfRange::zero);
}

using Merge = Tensor (*)(const Rows& rows, const Tensor& updates);

constexpr auto kMerges = std::to_array<Meaning<Merge>>({{"none", scatter_directly<scatter>},
                                                        {"add", scatter_directly<scatter_add>},
                                                        {"mul", scatter_combined<(operator*)>},
                                                        {"max", scatter_combined<maximum>},
                                                        {"min", scatter_combined<minimum>}});

Tensor scatter_rows(Call& call, const Rows& rows) {
  const Merge merge = call.choice("reduction", kMerges);
  return reshape(merge(rows, call.input(2)), call.input(0).shape());
}

Tensor lower_scatter_nd(Call& call) {
  return scatter_rows(call, rows_named_by(call.input(0), call.input(1), 0));
}

Tensor lower_scatter_elements(Call& call) {
  const Tensor x = call.input(0);
  const Tensor indices = call.input(1);
  const int axis = call.axis(0, x.rank());
  check_element_indices(x, indices, axis);
  Tensor offset = zeros({}, DType::i64);
  for (int each = 0; each < x.rank(); ++each) {
    const std::int64_t length = x.shape()[each];
    offset = offset * length +
             (each == axis ? checked_index(indices, length) : positions(indices.shape(), each));
  }
  return scatter_rows(call, {reshape(x, {x.shape().elements()}), offset});
}

}  // namespace

Operators indexing_operators() {
  const AttributeRule axis = takes::integer("axis");
  const AttributeRule reduction = takes::word("reduction", kMerges).since(16);
  return {
      {"Gather", 1, lower_gather, {axis}},
      {"GatherElements", 11, lower_gather_elements, {axis}},
      {"GatherND", 11, lower_gather_nd, {takes::integer("batch_dims").since(12)}},
      {"Scatter", 9, lower_scatter_elements, {axis}},
      {"ScatterElements", 11, lower_scatter_elements, {axis, reduction}},
      {"ScatterND", 11, lower_scatter_nd, {reduction}},
  };
}

}  // namespace topos::io::onnx
