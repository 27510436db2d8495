#include "core/plan/cost.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/circuit/compiled.hpp"
#include "core/plan/plan.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail {
namespace {

/// At one index.
double operations_in(const Expression& expression) {
  double count = 0;
  for (const Expression::Node& node : expression.nodes) {
    if (node.primitive != nullptr) count += node.primitive->name == "fma" ? 2 : 1;
  }
  return count;
}

double image_elements(const std::vector<PaddedAxis>& axes) {
  double elements = 1;
  for (const PaddedAxis& axis : axes) elements *= axis.length;
  return elements;
}

double operations_in(const MatmulStep& s) {
  return (2.0 * s.depth + operations_in(s.epilogue)) * s.batch * s.rows * s.columns;
}

double operations_in(const FoldStep& s) {
  double terms = static_cast<double>(s.outer) * s.inner;
  for (const FoldedAxis& axis : s.axes) terms *= axis.windows * axis.taps;
  if (const auto* product = std::get_if<MatmulStep>(&s.terms))
    return terms + operations_in(*product);
  return terms * (1 + operations_in(std::get<Expression>(s.terms)));
}

double operations_in(const Plan& plan, const Step& step) {
  // A sum, and then a difference and its square's multiply-add.
  constexpr double kOfMoments = 4;
  const auto multiply_adds = [&](ValueId pattern) { return 2.0 * *plan.form(pattern).capacity; };
  return std::visit(
      Overloaded{
          [](const MapStep& s) { return operations_in(s.value) * s.elements; },
          [](const ConcatenateStep& s) {
            double in_a_row = 0;
            for (const auto& piece : s.pieces) in_a_row += operations_in(piece.value) * piece.width;
            return in_a_row * s.rows;
          },
          [](const PadStep& s) { return operations_in(s.value) * image_elements(s.axes); },
          [](const ReduceStep& s) {
            return ((1 + operations_in(s.load)) * s.length + operations_in(s.epilogue)) * s.outer *
                   s.inner;
          },
          [](const MomentsStep& s) {
            return (kOfMoments + operations_in(s.load)) * s.outer * s.length * s.inner;
          },
          [](const ReduceWindowStep& s) {
            return operations_in(s.image) * image_elements(s.patches.axes) +
                   (s.taps + operations_in(s.epilogue)) * s.outputs;
          },
          [](const RunningSumStep& s) {
            return (1 + operations_in(s.load)) * s.outer * s.length * s.inner;
          },
          [](const SortStep& s) { return operations_in(s.keys) * s.rows * s.length; },
          [](const ScatterStep& s) {
            return (1 + operations_in(s.updates)) * s.outer * s.count * s.inner;
          },
          [](const MatmulStep& s) { return operations_in(s); },
          [](const FoldStep& s) { return operations_in(s); },
          [&](const SparseStep& s) {
            return (multiply_adds(s.pattern) + operations_in(s.epilogue) * s.outputs) * s.records;
          },
          [&](const SampledStep& s) { return multiply_adds(s.pattern) * s.depth; },
          [&](const ChainStep& s) {
            double of_a_record = 0;
            for (const ChainLayer& layer : s.layers) of_a_record += multiply_adds(layer.pattern);
            return of_a_record * s.records;
          },
          [](const CircuitStep& s) { return 2.0 * s.circuit->layers().weights.size() * s.records; },
          [](const ControlStep&) { return 0.0; },
          [](const LaneLoopStep& s) { return operations_in(s.work) * s.lanes * s.trip.length; },
          [](const RequireStep& s) { return operations_in(s.condition) * s.shape.elements(); },
      },
      step.work);
}

/// The most bytes that the step's loads reach in each value, such as a slice or some rows of a
/// table. It is empty for the steps that also read values by other means.
std::unordered_map<ValueId, double> bytes_reached(const Step& step) {
  std::unordered_map<ValueId, double> reached;
  if (std::holds_alternative<SparseStep>(step.work) ||
      std::holds_alternative<ChainStep>(step.work) ||
      std::holds_alternative<LaneLoopStep>(step.work)) {
    return reached;
  }
  for (const Expression* expression : expressions(step)) {
    for (const Expression::Node& node : expression->nodes) {
      if (!node.reads_value()) continue;
      double bytes = size_of(node.dtype);
      for (const Access::Axis& axis : node.access.axes) {
        if (axis.stride != 0 || node.kind == Expression::Node::Kind::gather) bytes *= axis.length;
      }
      reached[node.value] += bytes;
    }
  }
  return reached;
}

}  // namespace

std::size_t stored_bytes(const Form& form) {
  if (!form.is_pattern()) return form.bytes();
  const BlockSides block = form.block.value_or(BlockSides{1, 1});
  return (form.shape[0] / block.rows + 1) * sizeof(std::int64_t) +
         *form.capacity / block.entries() * sizeof(std::int32_t);
}

Cost cost_of(const Plan& plan, const Step& step) {
  if (std::holds_alternative<ControlStep>(step.work)) return {};
  Cost cost{.operations = operations_in(plan, step)};
  const std::unordered_map<ValueId, double> reached = bytes_reached(step);
  for (const ValueId value : reads(step)) {
    const double whole = stored_bytes(plan.form(value));
    cost.bytes += static_cast<std::size_t>(
        reached.contains(value) ? std::min(whole, reached.at(value)) : whole);
  }
  for (const ValueId result : writes(step)) {
    cost.bytes += plan.form(result).bytes();
    cost.is_wide = cost.is_wide || size_of(plan.form(result).dtype) == sizeof(double);
  }
  return cost;
}

}  // namespace topos::detail
