#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

void check_matmul(const Application& at) {
  expect_factors(at.x[0], at.x[1]);
  const Shape& left = at.x[0].shape;
  const Shape& right = at.x[1].shape;
  expect(left.rank() == 3 && right.rank() == 3 && left[0] == right[0] && left[2] == right[1] &&
             left[2] > 0,
         "[batch, rows, depth] and [batch, depth, columns], with a depth of 1 or more");
}

/// `factor` as [batch, height, width].
Tensor stacked(const Tensor& factor, const Shape& batch, std::int64_t height, std::int64_t width) {
  std::vector<std::int64_t> lengths = batch.lengths();
  lengths.insert(lengths.end(), {height, width});
  Tensor wide = cast(factor, accumulator_dtype(factor.dtype()));
  if (wide.rank() == 1) wide = reshape(wide, {height, width});
  return reshape(broadcast_to(wide, lengths), {batch.elements(), height, width});
}

}  // namespace

constexpr Primitive detail::kMatmul{
    .name = "matmul",
    .family = Family::matmul,
    .takes = {2, kNumbers},
    .check = check_matmul,
    .forms = [](const Application& at) -> std::vector<Form> {
      const Shape& left = at.x[0].shape;
      return {{at.x[0].dtype, {left[0], left[1], at.x[1].shape[2]}}};
    },
    .jvp = product_jvp,
    .transpose =
        [](const Transposing& at, std::size_t operand, const Tensor& dy) {
          const Tensor other = transpose(at.known(1 - operand), {0, 2, 1});
          return operand == 0 ? at.again({dy, other}) : at.again({other, dy});
        },
    // A factor that the batch shares is not repeated: the batch axis joins the rows or columns.
    .vmap =
        [](const Batched& at) {
          if (!at.is_batched[1]) return at.parted(at.again({at.merged(0, 1), at.x[1]}), 1);
          if (!at.is_batched[0]) return at.parted(at.again({at.x[0], at.merged(1, 2)}), 2);
          return at.parted(at.again({at.merged(0, 0), at.merged(1, 0)}), 0);
        },
    .sharding =
        [](const Application&) {
          return AxisMap{{{Fate::kept(0), Fate::kept(1), Fate::combined()},
                          {Fate::kept(0), Fate::combined(), Fate::kept(2)}}};
        },
};

void detail::check_factors(const Form& left, const Form& right) {
  kMatmul.takes.dtypes.check("matmul", left.dtype);
  check_same_dtype("matmul", left.dtype, right.dtype);
  if (left.shape.rank() == 0 || right.shape.rank() == 0) {
    fail("matmul: an operand is a scalar ({} x {}); use * to scale", left.shape, right.shape);
  }
  const std::int64_t rows = right.shape[right.shape.rank() == 1 ? 0 : -2];
  if (left.shape[-1] != rows) {
    fail("matmul: the left operand has {} columns, but the right has {} rows ({} x {})",
         left.shape[-1], rows, left.shape, right.shape);
  }
}

Tensor matmul(const Tensor& left, const Tensor& right) {
  check_factors(form_of(left), form_of(right));
  return as_one_operation({"matmul", left, right}, [&] {
    const auto batch = broadcast_shapes(batch_of(left.shape()), batch_of(right.shape()));
    if (!batch) {
      fail("matmul: the leading axes do not broadcast ({} x {})", left.shape(), right.shape());
    }
    const std::int64_t rows = left.rank() == 1 ? 1 : left.shape()[-2];
    const std::int64_t depth = left.shape()[-1];
    const std::int64_t columns = right.rank() == 1 ? 1 : right.shape()[-1];
    std::vector<std::int64_t> lengths = batch->lengths();
    if (left.rank() > 1) lengths.push_back(rows);
    if (right.rank() > 1) lengths.push_back(columns);

    if (depth == 0) return placed_like(left, placed_like(right, zeros(lengths, left.dtype())));
    // A batch against one matrix is one tall product, which tiles better.
    const bool tall = right.rank() <= 2;
    const std::int64_t height = tall ? batch->elements() * rows : rows;
    const Shape stack = tall ? Shape{} : *batch;
    const Tensor a = stacked(tall ? reshape(left, {height, depth}) : left, stack, height, depth);
    const Tensor product = bind(kMatmul, {}, {a, stacked(right, stack, depth, columns)});
    return cast(reshape(product, lengths), left.dtype());
  });
}

}  // namespace topos
