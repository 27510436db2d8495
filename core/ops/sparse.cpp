#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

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
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          const bool left = at.attribute<SparseSide>() == SparseSide::left;
          if (operand == 1) fail("grad: a sparse matrix has no gradient; pass it as a constant");
          const SparseSide other = left ? SparseSide::right : SparseSide::left;
          return transpose(at.again(other, {at.known(0), at.known(1), transpose(dy)}));
        },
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

Tensor SparseTensor::values() const { return slice(values_, 0, 0, entries()); }

SparseTensor SparseTensor::to(const Placement& placement) const {
  return Handles::sparse(pattern_, values_.to(placement));
}

}  // namespace topos
