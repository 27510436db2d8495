// The Reduce family, and the other operators that run along an axis.

#include <cmath>

#include "core/ops/norms.hpp"
#include "core/ops/scaling.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

using Reduction = Tensor (*)(const Tensor&, const Axes&, ReduceOptions);

std::int64_t count_over(const Tensor& x, const Axes& axes) {
  return product_of(map_to_vector(axes, [&](int axis) { return x.shape()[axis]; }));
}

Tensor as_real(const Tensor& x) { return is_floating(x.dtype()) ? x : cast(x, DType::f64); }

/// The result of a reduction over no elements.
Tensor filled(const Tensor& value, const Tensor& x, const Axes& axes, ReduceOptions options) {
  return broadcast_to(value, sum(as_real(x), axes, options).shape());
}

Tensor max_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  if (count_over(x, axes) == 0) return filled(lowest_of(x.dtype()), x, axes, options);
  return x.dtype() == DType::boolean ? any(x, axes, options) : max(x, axes, options);
}

Tensor min_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  if (count_over(x, axes) == 0) return filled(highest_of(x.dtype()), x, axes, options);
  return x.dtype() == DType::boolean ? all(x, axes, options) : min(x, axes, options);
}

Tensor mean_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  if (is_floating(x.dtype())) return mean(x, axes, options);
  return sum(x.dtype() == DType::u64 ? x : cast(x, DType::i64), axes, options) /
         count_over(x, axes);
}

Tensor l1_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return sum(abs(x), axes, options);
}

Tensor sum_square_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return sum(x * x, axes, options);
}

Tensor l2_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  return detail::p_norm(as_real(x), 2, axes, options);
}

Tensor log_sum_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  // No axis is long enough for a sum in this unit to overflow.
  constexpr double kUnit = 0x1p64;
  const Tensor total = sum(as_real(x), axes, options);
  const Tensor in_units = sum(as_real(x) * (1 / kUnit), axes, options);
  return where(detail::is_finite(total), log(total), log(in_units) + std::log(kUnit));
}

Tensor log_sum_exp_over(const Tensor& x, const Axes& axes, ReduceOptions options) {
  if (count_over(x, axes) == 0) return filled(lowest_of(x.dtype()), x, axes, options);
  return logsumexp(as_real(x), axes, options);
}

/// The axes were an attribute before opset `moved`.
Operator reducing(std::string_view name, Reduction reduction, int moved = 18) {
  const auto lower = [reduction, moved](Call& call) {
    const DType dtype = call.input(0).dtype();
    const Tensor x = widened(call.input(0));
    const ReduceOptions options{.keepdims = call.flag("keepdims", true)};
    const bool none_means_none = call.flag("noop_with_empty_axes");
    Axes axes = to_axes(call.list("axes", moved, 1).value_or(Integers()), x.rank());
    if (axes.empty() && !none_means_none) axes = axes_between(0, x.rank());
    if (!axes.empty()) return cast(reduction(x, axes, options), dtype);
    // Each element is reduced alone, so that ReduceL1 still takes its magnitude.
    return cast(reduction(reshape(x, joined({x.shape().lengths(), {1}})), {-1}, {}), dtype);
  };
  const AttributeRules rules{takes::flag("keepdims"), takes::integers("axes").before(moved),
                             takes::flag("noop_with_empty_axes").since(moved)};
  return {name, 1, lower, rules, {Use::data, Use::known}};
}

Lower locating(Tensor (*locate)(const Tensor&, int, ReduceOptions)) {
  return [locate](Call& call) {
    const Tensor x = call.input(0);
    const int axis = call.axis(0, x.rank());
    const ReduceOptions options{.keepdims = call.flag("keepdims", true)};
    if (!call.flag("select_last_index")) return locate(x, axis, options);
    return x.shape()[axis] - 1 - locate(flip(x, axis), axis, options);
  };
}

Results lower_top_k(Call& call) {
  const Tensor x = call.input(0);
  const std::int64_t k =
      call.opset() < 10 ? call.required<std::int64_t>("k") : read_integer(call.input(1));
  const bool largest = call.flag("largest", true);
  call.flag("sorted");  // Without it any order will do, so this one does.
  const int axis = call.axis(-1, x.rank());
  const SortOrder order = largest ? SortOrder::descending : SortOrder::ascending;
  // The lower index wins a tie, and the two zeros tie, though `top_k` tells them apart.
  const Tensor indices = top_k(where(x == 0, 0, x), k, axis, order).indices;
  return {take_along_axis(x, indices, axis, OutOfRange::clamp), indices};
}

Tensor lower_cum_sum(Call& call) {
  Tensor x = call.input(0);
  const int axis = to_axis(read_integer(call.input(1)), x.rank());
  const bool reverse = call.flag("reverse");
  if (reverse) x = flip(x, axis);
  if (call.flag("exclusive")) {
    std::vector<Padding> padding(x.rank());
    padding[axis].before = 1;
    x = slice(pad(x, padding), axis, 0, x.shape()[axis]);
  }
  x = cumsum(x, axis);
  return reverse ? flip(x, axis) : x;
}

}  // namespace

Operators reduction_operators() {
  const AttributeRules location{takes::integer("axis"), takes::flag("keepdims"),
                                takes::flag("select_last_index").since(12)};
  return {
      {"ArgMax", 1, locating(argmax), location},
      {"ArgMin", 1, locating(argmin), location},
      {"CumSum",
       11,
       lower_cum_sum,
       {takes::flag("exclusive"), takes::flag("reverse")},
       {Use::data, Use::known}},
      reducing("ReduceL1", l1_over),
      reducing("ReduceL2", l2_over),
      reducing("ReduceLogSum", log_sum_over),
      reducing("ReduceLogSumExp", log_sum_exp_over),
      reducing("ReduceMax", max_over),
      reducing("ReduceMean", mean_over),
      reducing("ReduceMin", min_over),
      reducing("ReduceProd", prod),
      reducing("ReduceSum", sum, 13),
      reducing("ReduceSumSquare", sum_square_over),
      {"TopK",
       1,
       lower_top_k,
       {takes::integer("axis"), takes::integer("k").before(10).required(),
        takes::flag("largest").since(11), takes::flag("sorted").since(11)},
       {Use::data, Use::known}},
  };
}

}  // namespace topos::io::onnx
