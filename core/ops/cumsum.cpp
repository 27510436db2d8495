#include "core/ops/support.hpp"
#include "core/tensor/order.hpp"
#include "topos/statistics.hpp"

namespace topos {

using namespace detail;

namespace {

void check_running_sum(const Application& at) {
  expect_accumulator_dtype(at.x[0]);
  expect(at.x[0].shape.rank() == 3, "three axes");
}

/// Along the middle axis of three, in the order that kScanBlock describes.
Tensor prefix_sums(const Tensor& x) {
  const AroundAxis around(x.shape(), 1);
  if (around.length <= kScanBlock) return bind(kRunningSum, {}, {x});
  const std::int64_t blocks = (around.length + kScanBlock - 1) / kScanBlock;
  const Shape by_block{around.outer * blocks, kScanBlock, around.inner};
  const Tensor whole = pad(x, {{}, {0, blocks * kScanBlock - around.length}, {}});
  const Tensor local = bind(kRunningSum, {}, {reshape(whole, by_block)});

  const Tensor totals =
      reshape(slice(local, 1, -1, kScanBlock), {around.outer, blocks, around.inner});
  const Operand neutral = neutral_term(x.dtype());
  const Tensor carried = pad(prefix_sums(slice(totals, 1, 0, -1)), {{}, {1, 0}, {}}, neutral);
  const Tensor sums = reshape(carried, with_axis(by_block, 1, {1})) + local;
  return slice(reshape(sums, whole.shape()), 1, 0, around.length);
}

}  // namespace

constexpr Primitive detail::kRunningSum{
    .name = "running_sum",
    .family = Family::running_sum,
    .takes = {1, kNumbers},
    .check = check_running_sum,
    .forms = like_first,
    .jvp = linear_jvp,
    .transpose = [](const Transposing& at, std::size_t,
                    const Tensor& dy) { return flip(at.again({flip(dy, 1)}), 1); },
    .vmap = rows_vmap,
    .sharding = rows_sharding,
};

Tensor cumsum(const Tensor& x, int axis) {
  kRunningSum.takes.dtypes.check("cumsum", x.dtype());
  const AroundAxis around(x.shape(), resolve_axis("cumsum", axis, x.shape()));
  return as_one_operation({"cumsum", x, axis}, [&] {
    const Tensor wide =
        reshape(cast(x, accumulator_dtype(x.dtype())), {around.outer, around.length, around.inner});
    return cast(reshape(prefix_sums(wide), x.shape()), x.dtype());
  });
}

}  // namespace topos
