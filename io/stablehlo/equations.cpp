// Each primitive by itself.

#include <limits>
#include <numeric>

#include "core/ops/primitives.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"
#include "io/stablehlo/scope.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::stablehlo {

using namespace detail;

namespace {

Axes first_axes(int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value with_axis_moved(const Value& x, int from, int to) {
  Axes order = first_axes(x.shape.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transposed(x, order);
}

/// [windows, taps]: the position that each tap reads.
Value tap_positions(Module& module, std::int64_t windows, std::int64_t taps, Slide slide) {
  const Value window = coordinates(module, {windows, taps}, 0);
  return window * filled(window, slide.stride) +
         coordinates(module, window.shape, 1) * filled(window, slide.dilation);
}

std::optional<Value> view_value(const Equation& equation, const Value& x, const Shape& shape) {
  const Attributes& attributes = equation.attributes;
  if (keeps_order(equation)) return reshaped(x, shape);
  if (equation.primitive == &kBroadcast) return broadcasted(x, shape, first_axes(shape.rank()));
  if (const auto* permutation = std::get_if<Permutation>(&attributes))
    return transposed(x, permutation->order);
  if (const auto* range = std::get_if<Range>(&attributes)) {
    const auto [axis, start, length, step] = *range;
    if (step > 0) return sliced(x, *range);
    return reversed(sliced(x, {axis, start + (length - 1) * step, length, -step}), {axis});
  }
  const auto* window = std::get_if<Window>(&attributes);
  if (window == nullptr) return std::nullopt;
  const Value positions =
      tap_positions(*x.module, shape[window->axis], window->size, window->slide);
  return with_axis_moved(taken(x, positions, window->axis), window->axis + 1, shape.rank() - 1);
}

Value fold_value(const Folding& folding, const Value& windows, const Type& result) {
  Module& module = *windows.module;
  const int axis = folding.axis;
  return scattered(filled(module, result, 0),
                   tap_positions(module, windows.shape[axis], windows.shape[-1], folding.slide),
                   with_axis_moved(windows, windows.shape.rank() - 1, axis + 1), axis, kAdd);
}

Value gather_value(const Along& along, const Value& table, const Value& indices) {
  const int rank = table.shape.rank();
  if (along.whole_slices || rank == 1) {
    Value line = indices;
    for (const int axis : first_axes(rank)) {
      if (axis != along.axis) line = sliced(line, {axis, 0, 1, 1});
    }
    return taken(table, reshaped(line, {line.shape.elements()}), along.axis);
  }
  Value position = filled(indices, 0);
  for (const int axis : first_axes(rank)) {
    position = position * filled(indices, table.shape[axis]) +
               (axis == along.axis ? indices : coordinates(*table.module, indices.shape, axis));
  }
  return taken(reshaped(table, {table.shape.elements()}), position, 0);
}

/// StableHLO leaves open which of several updates stays, so each position looks up its last.
Value replaced(const Value& base, const Value& indices, const Value& updates) {
  Module& module = *base.module;
  const Value none = filled(module, {DType::i64, {base.shape[1]}}, -1);
  const Value last = scattered(none, indices, coordinates(module, indices.shape, 0), 0, kMaximum);
  return emit("select", {broadcasted(compared(last, "EQ", none), base.shape, {1}), base,
                         taken(updates, last, 1)});
}

Value moments_value(const Axes& axes, const Value& x, const Shape& shape) {
  const Value total = reduced(x, axes, kAdd);
  const Value count = filled(total, x.shape.elements() / total.shape.elements());
  const Value mean = total / count;
  Axes kept = first_axes(x.shape.rank());
  std::erase_if(kept, [&](int axis) { return std::ranges::binary_search(axes, axis); });
  const Value centred = x - broadcasted(mean, x.shape, kept);
  const Value variance = reduced(centred * centred, axes, kAdd) / count;
  const Shape row = with_axis(shape, 0, {1});
  return emit("concatenate", {reshaped(mean, row), reshaped(variance, row)}, {x.dtype, shape},
              "dimension = 0 : i64");
}

Value shrunk_moments_value(const Axes& axes, const Value& x, const Shape& shape) {
  const double shrink = shrink_of(x.dtype);
  const Value plain = moments_value(axes, x, shape);
  const Value small = moments_value(axes, x * filled(x, shrink), shape);
  const Value row = coordinates(*x.module, shape, 0);
  const Value factor = emit("select", {compared(row, "EQ", filled(row, 0)),
                                       filled(plain, 1 / shrink), filled(plain, -1)});
  const Value fits =
      compared(emit("abs", {plain}), "LT", filled(plain, std::numeric_limits<double>::infinity()));
  return emit("select", {fits, plain, small * factor});
}

Value running_sum_value(const Value& x) {
  const std::int64_t length = x.shape[1];
  return reduced_windows(x, {{x.shape[0]}, {length, length, {}, {length - 1, 0}}, {x.shape[2]}},
                         kAdd);
}

Value argsort_value(const Value& keys) {
  Module& module = *keys.module;
  const Value positions = coordinates(module, keys.shape, 1);
  const Type key{keys.dtype, {}};
  const Type position{DType::i64, {}};
  const Block is_before = module.block({key, key, position, position}, [](const Values& x) {
    return Values{compared(x[0], "LT", x[1])};
  });
  return module.add(
      {"sort", {keys, positions}, "dimension = 1 : i64, is_stable = true", {is_before}},
      {keys, positions})[1];
}

/// The row and the column of each entry.
std::array<Value, 2> entry_positions(Module& module, const Pattern& pattern) {
  std::vector<std::int32_t> rows;
  for (std::int32_t row = 0; row < pattern.height(); ++row)
    rows.resize(pattern.offsets()[row + 1], row);
  return {module.constant(tensor(rows, {pattern.entries()})),
          module.constant(tensor(pattern.columns(), {pattern.entries()}))};
}

/// StableHLO has no sparse type, so the entries are gathered and scattered.
Value sparse_value(const Scope& scope, const Equation& equation, const Type& result) {
  const Pattern& pattern = *pattern_of(*scope.bindings[equation.operands[0]].constant);
  Value zero = filled(scope.module, result, 0);
  if (pattern.entries() == 0) return zero;
  const auto [rows, columns] = entry_positions(scope.module, pattern);
  const Value& first = scope[equation.operands[1]];
  const Value& second = scope[equation.operands[2]];
  if (equation.family() == Family::sampled_matmul)
    return reduced(taken(first, rows, 0) * taken(second, columns, 0), {1}, kAdd);

  const int axis = std::get<SparseSide>(equation.attributes) == SparseSide::left ? 0 : 1;
  const bool sums_rows = (axis == 0) != (equation.primitive == &kTransposedSparseMatmul);
  const Value terms = taken(second, sums_rows ? columns : rows, axis);
  return scattered(zero, sums_rows ? rows : columns,
                   terms * broadcasted(first, terms.shape, {axis}), axis, kAdd);
}

std::optional<Value> dense_value(Module& module, const Equation& equation, const Values& x,
                                 const Type& result) {
  const Attributes& attributes = equation.attributes;
  switch (equation.family()) {
    case Family::elementwise:
      return elementwise(*equation.primitive, x, result);
    case Family::view:
      return view_value(equation, x[0], result.shape);
    case Family::iota:
      return coordinates(module, result.shape, 0);
    case Family::gather:
      return gather_value(std::get<Along>(attributes), x[0], x[1]);
    case Family::concatenate:
      return emit("concatenate", x, result,
                  fmt::format("dimension = {} : i64", std::get<Along>(attributes).axis));
    case Family::pad:
      return padded(x[0], x[1], std::get<Borders>(attributes).padding);
    case Family::reduce:
      return reduced(x[0], std::get<Reduction>(attributes).axes,
                     *std::get<Reduction>(attributes).combine);
    case Family::moments:
      return (equation.primitive == &kShrunkMoments ? shrunk_moments_value : moments_value)(
          std::get<Reduction>(attributes).axes, x[0], result.shape);
    case Family::running_sum:
      return running_sum_value(x[0]);
    case Family::argsort:
      return argsort_value(x[0]);
    case Family::scatter:
      return std::get<Write>(attributes) == Write::add ? scattered(x[0], x[1], x[2], 1, kAdd)
                                                       : replaced(x[0], x[1], x[2]);
    case Family::fold:
      return fold_value(std::get<Folding>(attributes), x[0], result);
    case Family::matmul:
      return emit(
          "dot_general", x, result,
          fmt::format("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], "
                      "rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], "
                      "rhs_contracting_dimensions = [1]>, {}",
                      kFullPrecision));
    default:
      return std::nullopt;
  }
}

}  // namespace

double number_in(const Tensor& scalar) { return cast_on_host(scalar, DType::f64).item<double>(); }

std::optional<double> Scope::number(ValueId value) const {
  for (const Equation* by = graph.producer(value); by != nullptr && by->family() == Family::view;
       by = graph.producer(value)) {
    value = by->operands[0];
  }
  const std::optional<Tensor>& constant = bindings[value].constant;
  if (!constant || constant->shape().elements() != 1) return std::nullopt;
  return number_in(*constant);
}

Value equation_value(const Scope& scope, const Equation& equation) {
  const Form& form = scope.graph.form(equation.results[0]);
  const Type result{form.dtype, form.shape};
  if (result.shape.elements() == 0) return filled(scope.module, result, 0);
  if (equation.family() == Family::sparse_matmul || equation.family() == Family::sampled_matmul)
    return sparse_value(scope, equation, result);
  Values x;
  for (const ValueId operand : equation.operands) {
    if (scope.bindings[operand].value) x.push_back(scope[operand]);
  }
  if (const std::optional<Value> value = dense_value(scope.module, equation, x, result))
    return *value;
  fail("stablehlo: it cannot express the operation {}",
       describe(*equation.primitive, equation.attributes));
}

}  // namespace topos::io::stablehlo
