// Finds `x - mean`, multiplied or divided once or twice and then perhaps shifted, each time by one
// value for a channel. It is training if the mean is reduced from that same x, and else inference.

#include <algorithm>

#include <fmt/format.h>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"

namespace topos::detail {
namespace {

/// The axis along which `value` varies, if it is a vector broadcast along all the others.
std::optional<int> channel_axis(const Graph& graph, ValueId value) {
  const auto strides = graph.source_strides(value);
  const auto varies = [](std::int64_t stride) { return stride != 0; };
  if (!strides || std::ranges::count_if(*strides, varies) != 1) return std::nullopt;
  const auto axis = static_cast<int>(std::ranges::find_if(*strides, varies) - strides->begin());
  const Shape& shape = graph.form(value).shape;
  return shape[axis] < shape.elements() ? std::optional(axis) : std::nullopt;
}

/// What `value` is a cast, transposition, reshaping or scaling by channel of.
ValueId same_numbers(const Graph& graph, ValueId value) {
  const auto passes_on = [&](const Equation& by) {
    return keeps_order(by) || by.primitive == &kCast || by.primitive == &kTranspose ||
           (by.primitive == &kMultiply && channel_axis(graph, by.operands[1]));
  };
  for (const Equation* by = graph.producer(value); by != nullptr && passes_on(*by);
       by = graph.producer(value)) {
    value = by->operands[0];
  }
  return value;
}

/// Whether `mean` comes from a reduction of `x`, by at most `reach` light equations.
bool is_statistic_of(const Graph& graph, ValueId mean, ValueId x, int reach) {
  const Equation* equation = graph.producer(mean);
  if (equation == nullptr) return false;
  if (std::holds_alternative<Reduction>(equation->attributes))
    return same_numbers(graph, equation->operands[0]) == same_numbers(graph, x);
  return reach > 0 && is_light(equation->family()) &&
         std::ranges::any_of(equation->operands, [&](ValueId operand) {
           return is_statistic_of(graph, operand, x, reach - 1);
         });
}

/// Adds to `equations` the reader that combines their last value with a vector along `axis`, by one
/// of `primitives`.
bool extend(const Graph& graph, std::vector<EquationIndex>& equations, int axis,
            std::initializer_list<const Primitive*> primitives) {
  const ValueId value = graph.equation(equations.back()).results[0];
  for (const EquationIndex reader : graph.readers(value)) {
    const Equation& equation = graph.equation(reader);
    if (std::ranges::count(primitives, equation.primitive) == 0) continue;
    const bool commuted = equation.operands[0] != value;
    if (commuted && equation.primitive == &kDivide) continue;
    if (channel_axis(graph, equation.operands[commuted ? 0 : 1]) != axis) continue;
    equations.push_back(reader);
    return true;
  }
  return false;
}

/// An interior that must have a buffer. Only the centred values are cheap enough to recompute.
std::optional<ValueId> opening(const Graph& graph, std::span<const EquationIndex> equations) {
  for (const EquationIndex index : equations.first(equations.size() - 1)) {
    const ValueId value = graph.equation(index).results[0];
    const bool is_shared = index != equations.front() && graph.readers(value).size() > 1;
    if (graph.is_output(value) || is_shared) return value;
  }
  return std::nullopt;
}

}  // namespace

void BatchNorm::match(const Graph& graph, Discovery& discovery) {
  // A slice, a cast, a quotient, and the reshapes, broadcasts and transpositions between them.
  constexpr int kLongestStatistic = 10;
  for (EquationIndex index = 0; index < graph.program().equations.size(); ++index) {
    const Equation& centring = graph.equation(index);
    if (centring.primitive != &kSubtract) continue;
    const ValueId centred = centring.results[0];
    if (!is_floating(graph.form(centred).dtype) || graph.is_empty(centred)) continue;
    const std::optional<int> axis = channel_axis(graph, centring.operands[1]);
    if (!axis) continue;
    std::vector equations{index};
    if (!extend(graph, equations, *axis, {&kMultiply, &kStrongMultiply, &kDivide})) continue;
    extend(graph, equations, *axis, {&kMultiply, &kStrongMultiply, &kDivide});
    extend(graph, equations, *axis, {&kAdd});

    const ValueId root = graph.equation(equations.back()).results[0];
    const ValueId input = centring.operands[0];
    const bool is_training = is_statistic_of(graph, centring.operands[1], input, kLongestStatistic);
    const std::string_view name = is_training ? "batch-norm training" : "batch-norm inference";
    if (const std::optional<ValueId> interior = opening(graph, equations)) {
      discovery.notes.push_back(fmt::format("the {} that gives {} is open: {} is read elsewhere",
                                            name, value_name(root), value_name(*interior)));
    } else {
      discovery.candidates.push_back(
          {name, std::move(equations), root,
           BatchNorm{centred, is_training || graph.producer(graph.storage(input)) == nullptr}});
    }
  }
}

}  // namespace topos::detail
