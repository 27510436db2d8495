#include <bit>

#include "core/ops/differentiated_as.hpp"
#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "topos/nn.hpp"
#include "topos/statistics.hpp"

namespace topos::nn {

using namespace detail;

namespace {

/// Runs `loss` on the two in their compute dtype, and rounds once.
Tensor of_pairs(std::string_view operation, const Tensor& found, const Tensor& targets,
                FunctionRef<Tensor(const Tensor&, const Tensor&)> loss) {
  kFloats.check(operation, found.dtype());
  check_same_dtype(operation, found.dtype(), targets.dtype());
  if (found.shape() != targets.shape())
    fail("{}: the targets have the shape {}; expected {}", operation, targets.shape(),
         found.shape());
  return as_one_operation(
      [&] { return cast(loss(widened(found), widened(targets)), found.dtype()); });
}

/// The log-probability of targets that divide the share `smoothing` among all the classes. It sums
/// in a unit in which neither the logarithms nor their sum can overflow.
Tensor smoothed_likelihood(const Tensor& logits, const Tensor& is_label, double smoothing) {
  const std::int64_t classes = logits.shape()[-1];
  const auto unit = static_cast<double>(2 * std::bit_ceil(static_cast<std::uint64_t>(classes)));
  const Tensor logs = log_softmax(logits) * (1 / unit);
  const Tensor fixed = detach(logits) * (1 / unit);
  const Tensor scaled = differentiated_as(
      where(is_finite(logs), logs, fixed - max(fixed, {-1}, {.keepdims = true})), logs);
  const Tensor labelled = strong_multiply(sum(where(is_label, scaled, 0), {-1}), 1 - smoothing);
  return (labelled + sum(scaled, {-1}) * smoothing / classes) * unit;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, double smoothing) {
  kFloats.check("cross_entropy", logits.dtype());
  kIntegers.check("cross_entropy", labels.dtype());
  const int axis = resolve_axis("cross_entropy", -1, logits.shape());
  if (labels.shape() != with_axis(logits.shape(), axis, {})) {
    fail("cross_entropy: the labels have the shape {}; expected {}, for logits of {}",
         labels.shape(), with_axis(logits.shape(), axis, {}), logits.shape());
  }
  if (!(smoothing >= 0 && smoothing <= 1))
    fail("cross_entropy: the smoothing is {}; expected 0 to 1", smoothing);
  return as_one_operation({"cross_entropy", logits, labels, smoothing}, [&] {
    const std::int64_t classes = logits.shape()[axis];
    const Tensor wide = cast(labels, DType::i64);
    require_indices("cross_entropy", (wide >= 0) & (wide < classes), wide, classes);
    // A mask's gradient is elementwise, where a gather's would be a scatter.
    const Tensor is_label = reshape(wide, with_axis(logits.shape(), axis, {1})) == iota(classes);
    const Tensor total = smoothing > 0 && classes > 0
                             ? smoothed_likelihood(widened(logits), is_label, smoothing)
                             : sum(where(is_label, log_softmax(widened(logits)), 0), {axis});
    return cast(0 - total, logits.dtype());
  });
}

Tensor binary_cross_entropy(const Tensor& logits, const Tensor& targets) {
  return of_pairs("binary_cross_entropy", logits, targets, [](const Tensor& x, const Tensor& t) {
    // Either branch is the whole function, so every derivative is right at 0 too.
    const Tensor is_positive = x > 0;
    return strong_multiply(x, where(is_positive, 1 - t, -t)) +
           log1p(exp(where(is_positive, -x, x)));
  });
}

Tensor squared_error(const Tensor& predictions, const Tensor& targets) {
  return of_pairs("squared_error", predictions, targets, [](const Tensor& x, const Tensor& t) {
    const Tensor error = x - t;
    return error * error;
  });
}

Tensor huber(const Tensor& predictions, const Tensor& targets, double delta) {
  if (!(delta > 0)) fail("huber: delta is {}; expected more than 0", delta);
  return of_pairs("huber", predictions, targets, [&](const Tensor& x, const Tensor& t) {
    const Tensor error = x - t;
    const Tensor near = clamp(error, -delta, delta);
    const Tensor loss = near * (error - near * 0.5);
    // A gentle line is still in range where the error is not.
    return delta < 1 ? where(is_finite(error), loss, near * x - near * t) : loss;
  });
}

}  // namespace topos::nn
