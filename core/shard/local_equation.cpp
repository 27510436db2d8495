#include "core/shard/local_equation.hpp"

#include <limits>

#include "core/control/support.hpp"
#include "core/ops/moments.hpp"

namespace topos::detail {
namespace {

/// Chan's formula, on a mean and a biased variance along the first axis.
Tensor merged_moments(const Partial& earlier, const Partial& later) {
  const auto row = [](const Partial& term, int which) {
    return slice(term.value, 0, which, which + 1);
  };
  const auto total = static_cast<double>(earlier.weight + later.weight);
  const double before = static_cast<double>(earlier.weight) / total;
  const double after = static_cast<double>(later.weight) / total;
  const Tensor step = row(later, 0) - row(earlier, 0);
  // The second form keeps an infinity, and survives a step that overflows.
  const Tensor mean =
      where(abs(step) < std::numeric_limits<double>::infinity(), row(earlier, 0) + step * after,
            row(earlier, 0) * before + row(later, 0) * after);
  const Tensor within = row(earlier, 1) * before + row(later, 1) * after;
  return concatenate({mean, within + step * (before * after) * step}, 0);
}

/// The same where a variance may be shrunk.
Tensor merged_shrunk_moments(const Partial& earlier, const Partial& later) {
  const Tensor shrink = full({}, shrink_of(earlier.value.dtype()), earlier.value.dtype());
  const auto means = [](const Tensor& both) { return slice(both, 0, 0, 1); };
  const auto variances = [](const Tensor& both) { return slice(both, 0, 1, 2); };
  const auto smaller = [&](Partial term) {
    term.value = concatenate(
        {means(term.value) * shrink, scaled_variance(variances(term.value), shrink)}, 0);
    return term;
  };
  const Tensor plain = merged_moments(earlier, later);
  const Tensor fits = (minimum(variances(earlier.value), variances(later.value)) >= 0) &
                      (variances(plain) < std::numeric_limits<double>::infinity());
  const Tensor shrunk = -variances(merged_moments(smaller(earlier), smaller(later)));
  return concatenate({means(plain), where(fits, variances(plain), shrunk)}, 0);
}

/// Reads the indices that fall in this shard of the table. The others get what adds nothing, so
/// that the sum over the shards has the bits of the element.
Tensor gather_shard(const Equation& equation, const EquationSharding& sharding, const Tensor& table,
                    Tensor indices, std::size_t position) {
  const Sharding placed = sharding.result();
  Tensor inside = scalar(true);
  for (const ShardedAxis& sharded : sharding.combined()) {
    const auto [begin, end] = placed.interval(sharded, position);
    const Tensor repeat = indices / sharded.period();
    const Tensor within = indices - repeat * sharded.period();
    inside = inside & (within >= begin) & (within < end);
    indices = repeat * (end - begin) + clamp(within, begin, end - 1) - begin;
  }
  const Tensor read = bind(*equation.primitive, equation.attributes, {table, indices});
  return where(inside, read, additive_identity({read.dtype(), {}}));
}

/// A failed check names its element by where it is in the whole.
Message message_of_shard(Message message, const Sharding& sharding, const Shape& shape,
                         std::size_t position) {
  if (sharding.sharded_axes.empty()) return message;
  message.whole = shape.lengths();
  message.origin.resize(shape.rank());
  for (const ShardedAxis& sharded : sharding.sharded_axes)
    message.origin[sharded.axis] = sharding.interval(sharded, position).begin;
  return message;
}

}  // namespace

Tensor record_shard(const Equation& equation, const EquationSharding& sharding,
                    std::span<const Held> operands, const Form& result, std::size_t position) {
  const Sharding placed = sharding.result();
  const Shape shape = placed.local_shape(result.shape, position);
  if (shape.elements() == 0) return zeros(shape, result.dtype);
  bool is_first = true;
  for (const ShardedAxis& sharded : sharding.combined()) {
    if (placed.interval(sharded, position).length() == 0) return {};
    is_first = is_first && placed.interval(sharded, position).begin == 0;
  }

  Tensors x = map_to_vector(operands, &Held::local);
  if (equation.primitive == &kPlace) return x[0];
  if (equation.family() == Family::gather && !sharding.combined().empty())
    return gather_shard(equation, sharding, x[0], x[1], position);
  if (equation.family() == Family::scatter && !is_first) x[0] = additive_identity(form_of(x[0]));

  Attributes attributes = equation.attributes;
  if (auto* to = std::get_if<ToShape>(&attributes)) {
    to->shape = shape;
    if (x[0].shape() == shape) return x[0];
  }
  if (auto* message = std::get_if<Message>(&attributes))
    *message = message_of_shard(*message, placed, result.shape, position);
  return RuleContext{*equation.primitive, attributes}.again(x);
}

Combine combination_of(const Equation& equation) {
  if (equation.primitive == &kShrunkMoments) return merged_shrunk_moments;
  if (equation.family() == Family::moments) return merged_moments;
  if (const auto* reduction = std::get_if<Reduction>(&equation.attributes)) {
    return [combine = reduction->combine](const Partial& earlier, const Partial& later) {
      return bind(*combine, {}, {earlier.value, later.value});
    };
  }
  return [](const Partial& earlier, const Partial& later) {
    const bool are_truths = earlier.value.dtype() == DType::boolean;
    return are_truths ? earlier.value | later.value : earlier.value + later.value;
  };
}

}  // namespace topos::detail
