// The matcher finds centring, scaling and shifting by channel. Where the scale is a quotient by the
// root of a variance, the operation gets those; any other is its scale, with a variance of 1.

#include <algorithm>
#include <cmath>

#include "core/ops/primitives.hpp"
#include "core/tensor/fail.hpp"
#include "io/stablehlo/scope.hpp"

namespace topos::io::stablehlo {

using namespace detail;

namespace {

/// The value of `channels` elements that `value` repeats, if that is how it is made.
std::optional<ValueId> vector_behind(const Graph& graph, ValueId value, std::int64_t channels) {
  while (graph.form(value).shape != Shape{channels}) {
    const Equation* by = graph.producer(value);
    if (by == nullptr || !(keeps_order(*by) || by->primitive == &kBroadcast))
      return graph.form(value).shape.elements() == channels ? std::optional(value) : std::nullopt;
    value = by->operands[0];
  }
  return value;
}

const Equation* made_by(const Graph& graph, ValueId value, std::string_view primitive) {
  const Equation* by = graph.producer(graph.storage(value));
  return by != nullptr && by->primitive->name == primitive ? by : nullptr;
}

/// What `value` is wherever training's variance is not shrunk. Other variances are left to the
/// operation, since they would take the moments a second time.
ValueId unshrunk(const Scope& scope, ValueId value) {
  const Graph& graph = scope.graph;
  const Equation* choice = made_by(graph, value, "select");
  const Equation* test = choice != nullptr ? made_by(graph, choice->operands[0], "less") : nullptr;
  const Equation* row = test != nullptr ? made_by(graph, test->operands[0], "slice") : nullptr;
  const bool is_guard = row != nullptr &&
                        made_by(graph, row->operands[0], kShrunkMoments.name) != nullptr &&
                        scope.number(test->operands[1]) == 0;
  return is_guard ? choice->operands[2] : value;
}

/// `value` without training's unit, which is 1 wherever the variance is not shrunk.
ValueId unscaled(const Scope& scope, ValueId value, std::int64_t channels) {
  const Equation* product = made_by(scope.graph, value, "multiply");
  const std::optional<ValueId> unit =
      product != nullptr ? vector_behind(scope.graph, product->operands[1], channels)
                         : std::nullopt;
  const bool is_scaled =
      unit && scope.number(unshrunk(scope, *unit)) == 1 &&
      scope.graph.form(product->operands[0]).shape == scope.graph.form(value).shape;
  return is_scaled ? product->operands[0] : value;
}

/// scale / sqrt(variance + epsilon)
struct Gain {
  ValueId scale, variance;
  float epsilon;
};

std::optional<Gain> as_gain(const Scope& scope, ValueId value) {
  const Graph& graph = scope.graph;
  const Equation* quotient = made_by(graph, value, "divide");
  const Equation* root = quotient != nullptr
                             ? made_by(graph, unshrunk(scope, quotient->operands[1]), "sqrt")
                             : nullptr;
  const Equation* sum = root != nullptr ? made_by(graph, root->operands[0], "add") : nullptr;
  const std::optional<double> epsilon =
      sum != nullptr ? scope.number(sum->operands[1]) : std::nullopt;
  // The attribute is an f32.
  if (!epsilon || !std::isfinite(*epsilon) || static_cast<float>(*epsilon) != *epsilon)
    return std::nullopt;
  return Gain{quotient->operands[0], sum->operands[0], static_cast<float>(*epsilon)};
}

/// Whether `value` is that row of the moments of `x` over all axes but the channels'.
bool is_moment(const Graph& graph, ValueId value, std::int64_t row, ValueId x, int axis) {
  const Equation* slice = made_by(graph, value, "slice");
  const Equation* both = slice != nullptr ? graph.producer(slice->operands[0]) : nullptr;
  if (both == nullptr || both->family() != Family::moments || both->operands[0] != x) return false;
  const auto& range = std::get<Range>(slice->attributes);
  const Axes& axes = std::get<Reduction>(both->attributes).axes;
  return range.axis == 0 && range.start == row && range.length == 1 &&
         std::ssize(axes) + 1 == graph.form(x).shape.rank() && std::ranges::count(axes, axis) == 0;
}

}  // namespace

std::optional<Value> fused(const Scope& scope, const Candidate& candidate,
                           const BatchNorm& /*norm*/) {
  const Graph& graph = scope.graph;
  const Equation& centring = graph.equation(candidate.equations.front());
  const Numbers strides = *graph.source_strides(centring.operands[1]);
  const auto axis = static_cast<int>(
      std::ranges::find_if(strides, [](auto stride) { return stride != 0; }) - strides.begin());
  const std::int64_t channels = graph.form(centring.results[0]).shape[axis];
  const ValueId input = unscaled(scope, centring.operands[0], channels);
  const Value& x = scope[input];
  const Type line{x.dtype, {channels}};
  const auto vector = [&](ValueId value) { return reshaped(scope[value], line.shape); };

  std::optional<ValueId> mean = vector_behind(graph, centring.operands[1], channels);
  if (!mean) return std::nullopt;
  mean = unscaled(scope, *mean, channels);
  std::optional<Gain> gain;
  std::optional<Value> scale;
  Value shift = filled(scope.module, line, 0);
  ValueId last = centring.results[0];
  for (const EquationIndex index : std::span(candidate.equations).subspan(1)) {
    const Equation& equation = graph.equation(index);
    const ValueId other = equation.operands[equation.operands[0] == last ? 1 : 0];
    last = equation.results[0];
    std::optional<ValueId> factor = vector_behind(graph, other, channels);
    if (!factor) return std::nullopt;
    if (equation.primitive == &kAdd) {
      shift = vector(*factor);
    } else if (equation.primitive == &kDivide) {
      scale = scale.value_or(filled(shift, 1)) / vector(*factor);
    } else {
      if (const std::optional<Gain> found = as_gain(scope, *factor); found && !gain) {
        gain = found;
        factor = found->scale;
      }
      scale = scale ? *scale * vector(*factor) : vector(*factor);
    }
  }

  const std::string attributes = fmt::format("epsilon = {:.9e} : f32, feature_index = {} : i64",
                                             gain ? gain->epsilon : 0.0F, axis);
  if (gain && is_moment(graph, *mean, 0, input, axis) &&
      is_moment(graph, gain->variance, 1, input, axis)) {
    return scope.module.add({"batch_norm_training", {x, *scale, shift}, attributes},
                            {x, line, line})[0];
  }
  return emit("batch_norm_inference",
              {x, *scale, shift, vector(*mean), gain ? vector(gain->variance) : filled(shift, 1)},
              x, attributes);
}

}  // namespace topos::io::stablehlo
