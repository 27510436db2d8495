#include "core/ops/scaling.hpp"
#include "core/ops/strong_zeros.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

enum class LossReduction : std::uint8_t { mean, sum, none };

constexpr auto kLossReductions = std::to_array<Meaning<LossReduction>>(
    {{"mean", LossReduction::mean}, {"sum", LossReduction::sum}, {"none", LossReduction::none}});

/// `scores` are logarithms of probabilities, [batch, classes, ...].
Tensor negative_log_likelihood(Call& call, const Tensor& scores) {
  check_rank(scores, 2);
  const Tensor targets = cast(call.input(1), DType::i64);
  check_rank(targets, scores.rank() - 1, scores.rank() - 1);
  const std::optional<std::int64_t> ignored = call.attribute<std::int64_t>("ignore_index");
  const Tensor counts = ignored ? targets != *ignored : ones(targets.shape(), DType::boolean);
  const Tensor classes = where(counts, targets, 0);

  Integers lengths = targets.shape().lengths();
  lengths.insert(lengths.begin() + 1, 1);
  const Tensor picked =
      reshape(take_along_axis(scores, reshape(classes, lengths), 1), targets.shape());
  Tensor weights = cast(counts, scores.dtype());
  if (const auto table = call.optional_input(2)) {
    weights = where(counts, take(reshape(widened(*table), {scores.shape()[1]}), classes), 0);
  }
  Tensor losses = where(counts, detail::strong_multiply(-picked, weights), 0);

  const auto reduction = call.choice("reduction", kLossReductions);
  if (reduction == LossReduction::none) return losses;
  if (reduction == LossReduction::sum) return sum(losses);
  // The sum of the losses may overflow where their mean does not.
  const Tensor weight = sum(weights);
  const Tensor plain = sum(losses) / weight;
  const Tensor shared = sum(detail::strong_multiply(-picked, weights / weight));
  return where(detail::is_finite(plain) | (weight == 0), plain, shared);
}

Results lower_softmax_cross_entropy_loss(Call& call) {
  const Tensor x = call.input(0);
  const Tensor scores = log_softmax(widened(x), 1);
  return {cast(negative_log_likelihood(call, scores), x.dtype()), cast(scores, x.dtype())};
}

}  // namespace

Operators loss_operators() {
  const AttributeRules rules{takes::integer("ignore_index"),
                             takes::word("reduction", kLossReductions)};
  return {
      {"NegativeLogLikelihoodLoss", 12, formula(negative_log_likelihood), rules},
      {"SoftmaxCrossEntropyLoss", 12, lower_softmax_cross_entropy_loss, rules},
  };
}

}  // namespace topos::io::onnx
