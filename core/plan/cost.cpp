#include "core/plan/cost.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/circuit/compiled.hpp"
#include "core/plan/plan.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail {
namespace {

double operations_in(const MatmulStep& s) {
  return (2.0 * s.depth + s.epilogue.operations()) * s.batch * s.rows * s.columns;
}

double operations_in(const FoldStep& s) {
  double terms = static_cast<double>(s.outer) * s.inner;
  for (const FoldedAxis& axis : s.axes) terms *= axis.windows * axis.taps;
  if (const auto* product = std::get_if<MatmulStep>(&s.terms))
    return terms + operations_in(*product);
  return terms * (1 + std::get<Expression>(s.terms).operations());
}

double operations_in(const Plan& plan, const Step& step) {
  // A sum, and then a difference and its square's multiply-add.
  constexpr double kOfMoments = 4;
  const auto multiply_adds = [&](ValueId pattern) { return 2.0 * *plan.form(pattern).capacity; };
  return std::visit(
      Overloaded{
          [](const MapStep& s) { return s.value.operations() * s.elements; },
          [](const ConcatenateStep& s) {
            double in_a_row = 0;
            for (const auto& piece : s.pieces) in_a_row += piece.value.operations() * piece.width;
            return in_a_row * s.rows;
          },
          [](const PadStep& s) { return s.value.operations() * image_elements(s.axes); },
          [](const ReduceStep& s) {
            return ((1 + s.load.operations()) * s.length + s.epilogue.operations()) * s.outer *
                   s.inner;
          },
          [](const MomentsStep& s) {
            return (kOfMoments + s.load.operations()) * s.outer * s.length * s.inner;
          },
          [](const RunningSumStep& s) {
            return (1 + s.load.operations()) * s.outer * s.length * s.inner;
          },
          [](const SortStep& s) { return s.keys.operations() * s.rows * s.length; },
          [](const ScatterStep& s) {
            return (1 + s.updates.operations()) * s.outer * s.count * s.inner;
          },
          [](const MatmulStep& s) { return operations_in(s); },
          [](const FoldStep& s) { return operations_in(s); },
          [&](const SparseStep& s) {
            return (multiply_adds(s.pattern) + s.epilogue.operations() * s.outputs) * s.records;
          },
          [&](const SampledStep& s) { return multiply_adds(s.pattern) * s.depth; },
          [](const CircuitStep& s) { return 2.0 * s.circuit->layers().weights.size() * s.records; },
          [](const ControlStep&) { return 0.0; },
          [](const LaneLoopStep& s) { return s.work.operations() * s.columns * s.trip.length; },
          [](const RequireStep& s) { return s.condition.operations() * s.shape.elements(); },
          [&](const PatternStep auto& s) { return s.operations(*plan.program); },
      },
      step.work);
}

/// The most bytes that the step's loads reach in each value, such as a slice or some rows of a
/// table. It is empty for the steps that also read values by other means.
std::unordered_map<ValueId, double> bytes_reached(const Step& step) {
  std::unordered_map<ValueId, double> reached;
  const auto reads_buffers = [](const auto& work) { return !work.reads().buffers.empty(); };
  if (std::visit(reads_buffers, step.work) || std::holds_alternative<LaneLoopStep>(step.work))
    return reached;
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
  for (const ValueId result : step.results) {
    cost.bytes += plan.form(result).bytes();
    cost.is_wide = cost.is_wide || size_of(plan.form(result).dtype) == sizeof(double);
  }
  return cost;
}

}  // namespace topos::detail
