#include "core/ops/support.hpp"
#include "topos/sparse_ops.hpp"

namespace topos {

using namespace detail;

namespace {

/// The matrix that `values` make on `pattern`, times `dense` or transposed and times it.
Tensor spread(const Tensor& pattern, const Tensor& values, const Tensor& dense, bool transposed) {
  const SparseTensor matrix = Handles::sparse(pattern, values);
  return transposed ? transposed_matmul(matrix, dense) : matmul(matrix, dense);
}

constexpr Primitive kSampledMatmul{
    .name = "sampled_matmul",
    .family = Family::sampled_matmul,
    .forms = [](const Primitive&, const Attributes&, std::span<const Form> operands)
        -> std::vector<Form> { return {{operands[1].dtype, {*operands[0].capacity}}}; },
    .jvp = product_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          return spread(at.known(0), dy, at.known(3 - operand), operand == 2);
        },
    .vmap = unrolled_vmap,
};

Tensor sparse_transpose(const Transposing& at, std::size_t operand, const Tensor& dy) {
  const Tensor& pattern = at.known(0);
  if (at.attribute<SparseSide>() == SparseSide::left) {
    return operand == 1 ? bind(kSampledMatmul, {}, {pattern, dy, at.known(2)})
                        : spread(pattern, at.known(1), dy, true);
  }
  return operand == 1 ? bind(kSampledMatmul, {}, {pattern, transpose(at.known(2)), transpose(dy)})
                      : transpose(spread(pattern, at.known(1), transpose(dy), false));
}

constexpr Primitive kSparseMatmul{
    .name = "sparse_matmul",
    .family = Family::sparse_matmul,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form> operands) -> std::vector<Form> {
      const Shape& sparse = operands[0].shape;
      const Shape& dense = operands[2].shape;
      const bool left = std::get<SparseSide>(attributes) == SparseSide::left;
      return {{operands[2].dtype, left ? Shape{sparse[0], dense[1]} : Shape{dense[0], sparse[1]}}};
    },
    .jvp = product_jvp,
    .transpose = sparse_transpose,
    .vmap =
        [](const Batched& at) {
          if (at.has_lanes[1]) return unrolled_vmap(at);
          const int records = at.attribute<SparseSide>() == SparseSide::left ? 1 : 0;
          return at.parted(at.again({at.x[0], at.x[1], at.merged(2, records)}), records);
        },
};

/// Multiplies `matrix` with `dense` seen as `flat`, and gives the product the shape `shape`.
Tensor multiply(SparseSide side, const SparseTensor& matrix, const Tensor& dense, const Shape& flat,
                const Shape& shape) {
  return as_one_operation([&] {
    const DType dtype = product_dtype(dense.dtype());
    const Tensor product =
        bind(kSparseMatmul, side,
             {Handles::pattern(matrix), cast(Handles::stored_values(matrix), dtype),
              cast(reshape(dense, flat), dtype)});
    return cast(reshape(product, shape), dense.dtype());
  });
}

}  // namespace

Tensor matmul(const Tensor& left, const SparseTensor& right) {
  check_factors(form_of(left), {right.dtype(), right.shape()});
  std::vector<std::int64_t> lengths(left.shape().begin(), left.shape().end() - 1);
  const Shape flat{Shape(lengths).elements(), left.shape()[-1]};
  lengths.push_back(right.shape()[1]);
  return multiply(SparseSide::right, right, left, flat, lengths);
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
  return multiply(SparseSide::left, left, right, flat, lengths);
}

Tensor transposed_matmul(const SparseTensor& left, const Tensor& right) {
  if (right.rank() < 1 || right.rank() > 2 || right.shape()[0] != left.shape()[0]) {
    fail("transposed_matmul: the right operand is {}; expected [{}] or [{}, n], for a left of {}",
         right.shape(), left.shape()[0], left.shape()[0], left.shape());
  }
  return as_one_operation([&] { return transpose(matmul(transpose(right), left)); });
}

SparseTensor sampled_matmul(const SparseTensor& pattern, const Tensor& left, const Tensor& right) {
  kNumbers.check("sampled_matmul", left.dtype());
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
        const DType dtype = product_dtype(left.dtype());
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
  return Handles::sparse(pattern, pad(values, {{0, *form_of(pattern).capacity - entries}}));
}

Tensor SparseTensor::values() const { return slice(values_, 0, 0, entries()); }

SparseTensor SparseTensor::to(const Placement& placement) const {
  return Handles::sparse(pattern_, values_.to(placement));
}

}  // namespace topos
