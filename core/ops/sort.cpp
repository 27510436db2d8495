#include "core/ops/support.hpp"

namespace topos {

using namespace detail;

namespace {

void check_argsort(const Application& at) {
  expect(at.x[0].shape.rank() == 2 && (at.x[0].dtype == DType::u32 || at.x[0].dtype == DType::u64),
         "a u32 or u64 matrix");
}

/// Unsigned integers that are in the order of the elements.
Tensor sort_keys(const Tensor& x) {
  const bool wide = size_of(x.dtype()) == sizeof(std::uint64_t);
  const DType word = wide ? DType::u64 : DType::u32;
  const std::uint64_t top_bit = std::uint64_t{1} << (wide ? 63 : 31);
  if (is_floating(x.dtype())) {
    const Tensor bits = bitcast(cast(x, compute_dtype(x.dtype())), word);
    return where(bits >= top_bit, ~bits, bits | top_bit);
  }
  return is_signed_integer(x.dtype()) ? cast(x, word) ^ top_bit : cast(x, word);
}

/// The elements of `x` at sorted positions, which are all in range.
Tensor at_positions(const Tensor& x, const Tensor& positions, int axis) {
  return take_along_axis(x, positions, axis, OutOfRange::clamp);
}

}  // namespace

constexpr Primitive detail::kArgsort{
    .name = "argsort",
    .family = Family::argsort,
    .takes = {1},
    .check = check_argsort,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{DType::i64, at.x[0].shape}};
    },
    .jvp = zero_jvp,
    .vmap = rows_vmap,
    .sharding = rows_sharding,
};

Tensor argsort(const Tensor& x, int axis, SortOrder order) {
  axis = resolve_axis("argsort", axis, x.shape());
  return as_one_operation({"argsort", x, axis, order}, [&] {
    const AroundAxis around(x.shape(), axis);
    const Tensor keys = sort_keys(move_axis(x, axis, x.rank() - 1));
    const Tensor rows = reshape(order == SortOrder::ascending ? keys : ~keys,
                                {around.outer * around.inner, around.length});
    return move_axis(reshape(bind(kArgsort, {}, {rows}), keys.shape()), x.rank() - 1, axis);
  });
}

Tensor sort(const Tensor& x, int axis, SortOrder order) {
  axis = resolve_axis("sort", axis, x.shape());
  return as_one_operation({"sort", x, axis, order},
                          [&] { return at_positions(x, argsort(x, axis, order), axis); });
}

TopK top_k(const Tensor& x, std::int64_t k, int axis, SortOrder order) {
  axis = resolve_axis("top_k", axis, x.shape());
  if (k < 0 || k > x.shape()[axis]) fail("top_k: k is {}; expected 0 to {}", k, x.shape()[axis]);
  const std::vector<Tensor> both = as_one_operation_of_many({"top_k", x, k, axis, order}, [&] {
    const Tensor positions = slice(argsort(x, axis, order), axis, 0, k);
    return std::vector{at_positions(x, positions, axis), positions};
  });
  return {both[0], both[1]};
}

}  // namespace topos
