#include "core/ops/entrywise.hpp"
#include "core/ops/support.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {

using namespace detail;

namespace {

const Primitive& sparse_product(bool transposed) {
  return transposed ? kTransposedSparseMatmul : kSparseMatmul;
}

void check_sampled_matmul(const Application& at) {
  expect_factors(at.x[1], at.x[2]);
  const Shape& left = at.x[1].shape;
  expect(left.rank() == 2 && left[0] == at.x[0].shape[0] && left[1] > 0 &&
             at.x[2].shape == Shape{at.x[0].shape[1], left[1]},
         "[rows, depth] and [columns, depth], with a depth of 1 or more");
}

Tensor sparse_transpose(const Transposing& at, std::size_t operand, const Tensor& dy) {
  const Tensor& pattern = at.known(0);
  const auto side = at.attribute<SparseSide>();
  const bool transposed = &at.primitive == &kTransposedSparseMatmul;
  if (operand == 2) return bind(sparse_product(!transposed), side, {pattern, at.known(1), dy});
  std::array factors = side == SparseSide::left ? std::array{dy, at.known(2)}
                                                : std::array{transpose(at.known(2)), transpose(dy)};
  if (transposed) std::swap(factors[0], factors[1]);
  return bind(kSampledMatmul, {}, {pattern, factors[0], factors[1]});
}

std::vector<Form> sparse_product_forms(const Application& at) {
  const int rows = &at.primitive == &kTransposedSparseMatmul ? 1 : 0;
  const Shape& sparse = at.x[0].shape;
  const Shape& dense = at.x[2].shape;
  const bool left = at.attribute<SparseSide>() == SparseSide::left;
  return {
      {at.x[2].dtype, left ? Shape{sparse[rows], dense[1]} : Shape{dense[0], sparse[1 - rows]}}};
}

/// A pattern is sharded by rows or not at all, and nothing narrows one.
AxisMap sparse_product_sharding(const Application& at) {
  const int neurons = at.attribute<SparseSide>() == SparseSide::left ? 0 : 1;
  AxisMap map{{{}, {}, {Fate::kept(0), Fate::kept(1)}}};
  map.fates[2][neurons] = {};
  if (!at.x[0].is_sharded()) return map;
  const bool rows_are_outputs = (neurons == 0) != (&at.primitive == &kTransposedSparseMatmul);
  map.fates[0] = {rows_are_outputs ? Fate::kept(neurons) : Fate::combined()};
  map.fates[1] = {{Fate::Kind::entries}};
  if (!rows_are_outputs) map.fates[2][neurons] = Fate::combined();
  return map;
}

void check_sparse_matmul(const Application& at) {
  expect_factors(at.x[1], at.x[2]);
  expect(at.x[1].shape == Shape{*at.x[0].capacity}, "a value for each entry");
  const bool transposed = &at.primitive == &kTransposedSparseMatmul;
  const bool left = at.attribute<SparseSide>() == SparseSide::left;
  expect(at.x[2].shape.rank() == 2 &&
             at.x[2].shape[left ? 0 : 1] == at.x[0].shape[left != transposed ? 1 : 0],
         "a dense matrix with the sparse one's inner length");
}

constexpr Primitive sparse_primitive(std::string_view name) {
  return {
      .name = name,
      .family = Family::sparse_matmul,
      .takes = {.arity = 3, .dtypes = kNumbers, .attributes = kKind<SparseSide>, .patterns = 1},
      .check = check_sparse_matmul,
      .forms = sparse_product_forms,
      .jvp = product_jvp,
      .transpose = sparse_transpose,
      .vmap =
          [](const Batched& at) {
            if (at.is_batched[1]) return unrolled_vmap(at);
            const int records = at.attribute<SparseSide>() == SparseSide::left ? 1 : 0;
            return at.parted(at.again({at.x[0], at.x[1], at.merged(2, records)}), records);
          },
      .sharding = sparse_product_sharding,
  };
}

/// Multiplies `matrix` with `dense` seen as `flat`, and gives the product the shape `shape`.
Tensor multiply(const Primitive& primitive, SparseSide side, const SparseTensor& matrix,
                const Tensor& dense, const Shape& flat, const Shape& shape) {
  return as_one_operation(
      {primitive.name, side, Handles::pattern(matrix), Handles::stored_values(matrix), dense, flat,
       shape},
      [&] {
        const DType dtype = accumulator_dtype(dense.dtype());
        const Tensor product =
            bind(primitive, side,
                 {Handles::pattern(matrix), cast(Handles::stored_values(matrix), dtype),
                  cast(reshape(dense, flat), dtype)});
        return cast(reshape(product, shape), dense.dtype());
      });
}

}  // namespace

constexpr Primitive detail::kSampledMatmul{
    .name = "sampled_matmul",
    .family = Family::sampled_matmul,
    .takes = {.arity = 3, .dtypes = kNumbers, .patterns = 1},
    .check = check_sampled_matmul,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[1].dtype, {*at.x[0].capacity}}};
    },
    .jvp = product_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          return bind(sparse_product(operand == 2), SparseSide::left,
                      {at.known(0), dy, at.known(3 - operand)});
        },
    .vmap = unrolled_vmap,
    .sharding =
        [](const Application& at) {
          const Fate rows = at.x[0].is_sharded() ? Fate::kept(0) : Fate();
          return AxisMap{.fates = {{rows}, {rows, Fate::combined()}, {{}, Fate::combined()}},
                         .gives_entries = true};
        },
};

constexpr Primitive detail::kSparseMatmul = sparse_primitive("sparse_matmul");
constexpr Primitive detail::kTransposedSparseMatmul = sparse_primitive("transposed_sparse_matmul");

Tensor matmul(const Tensor& left, const SparseTensor& right) {
  check_factors(form_of(left), {right.dtype(), right.shape()});
  std::vector<std::int64_t> lengths(left.shape().begin(), left.shape().end() - 1);
  const Shape flat{Shape(lengths).elements(), left.shape()[-1]};
  lengths.push_back(right.shape()[1]);
  return multiply(kSparseMatmul, SparseSide::right, right, left, flat, lengths);
}

Tensor matmul(const SparseTensor& left, const Tensor& right) {
  if (right.rank() > 2) {
    fail("matmul: a sparse matrix multiplies a vector or a matrix, but the right operand is {}",
         right.shape());
  }
  check_factors({left.dtype(), left.shape()}, form_of(right));
  std::vector<std::int64_t> lengths = right.shape().lengths();
  const Shape flat{lengths[0], right.rank() == 1 ? 1 : lengths[1]};
  lengths[0] = left.shape()[0];
  return multiply(kSparseMatmul, SparseSide::left, left, right, flat, lengths);
}

Tensor transposed_matmul(const SparseTensor& left, const Tensor& right) {
  if (right.rank() < 1 || right.rank() > 2 || right.shape()[0] != left.shape()[0]) {
    fail("transposed_matmul: the right operand is {}; expected [{}] or [{}, n], for a left of {}",
         right.shape(), left.shape()[0], left.shape()[0], left.shape());
  }
  check_same_dtype("transposed_matmul", left.dtype(), right.dtype());
  const Shape flat{right.shape()[0], right.rank() == 1 ? 1 : right.shape()[1]};
  return multiply(kTransposedSparseMatmul, SparseSide::left, left, right, flat,
                  with_axis(right.shape(), 0, {left.shape()[1]}));
}

SparseTensor sampled_matmul(const SparseTensor& pattern, const Tensor& left, const Tensor& right) {
  kSampledMatmul.takes.dtypes.check("sampled_matmul", left.dtype());
  check_same_dtype("sampled_matmul", left.dtype(), right.dtype());
  if (left.rank() != 2 || right.rank() != 2 || left.shape()[1] != right.shape()[0] ||
      pattern.shape() != Shape{left.shape()[0], right.shape()[1]}) {
    fail("sampled_matmul: {} x {} is no product of the pattern's shape, {}", left.shape(),
         right.shape(), pattern.shape());
  }
  const Tensor& places = Handles::pattern(pattern);
  return Handles::sparse(
      places, as_one_operation([&] {
        const Tensor& like = Handles::stored_values(pattern);
        if (left.shape().elements() == 0 || right.shape().elements() == 0)
          return placed_like(like, placed_like(left, zeros(like.shape(), left.dtype())));
        const DType dtype = accumulator_dtype(left.dtype());
        const Tensor dots =
            bind(kSampledMatmul, {}, {places, cast(left, dtype), cast(transpose(right), dtype)});
        return placed_like(like, cast(dots, left.dtype()));
      }));
}

SparseTensor with_values(const SparseTensor& matrix, const Tensor& values) {
  const std::int64_t entries = matrix.entries();
  if (values.shape() != Shape{entries})
    fail("with_values: the values have the shape {}; expected [{}]", values.shape(), entries);
  const Tensor& pattern = Handles::pattern(matrix);
  return Handles::sparse(pattern, resized_values(values, *form_of(pattern).capacity));
}

Tensor SparseTensor::values() const { return resized_values(values_, entries()); }

}  // namespace topos
