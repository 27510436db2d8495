#include "io/tracing/replay.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "core/control/scan.hpp"

namespace topos::io {

using namespace detail;

namespace {

/// Holds every element of an i64 value.
struct Reach {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
};

Reach reach_of(const Tensor& constant) {
  const Form& form = form_of(constant);
  if (form.is_pattern() || form.dtype != DType::i64 || form.shape.elements() == 0) return {};
  const auto [low, high] = std::ranges::minmax(constant.to_vector<std::int64_t>());
  return {low, high};
}

/// For an operation whose extremes lie at the corners. `overflows(a, b, result)` computes it.
template <class Operation>
Reach over_corners(Reach a, Reach b, Operation overflows) {
  std::array<std::int64_t, 4> corners{};
  if (overflows(a.low, b.low, &corners[0]) || overflows(a.low, b.high, &corners[1]) ||
      overflows(a.high, b.low, &corners[2]) || overflows(a.high, b.high, &corners[3])) {
    return {};
  }
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

/// For an equation whose one result is i64.
Reach reach_of(const Equation& equation, const Program& program, std::span<const Reach> x) {
  using Number = std::int64_t;
  const Primitive* primitive = equation.primitive;
  if (equation.family() == Family::view || equation.family() == Family::gather) return x[0];
  if (equation.family() == Family::iota)
    return {0, std::max<Number>(program.forms[equation.results[0]].shape[0] - 1, 0)};
  if (primitive == &kCast && program.forms[equation.operands[0]].dtype == DType::boolean)
    return {0, 1};
  if (primitive == &kSelect) return {std::min(x[1].low, x[2].low), std::max(x[1].high, x[2].high)};
  if (primitive == &kMaximum) return {std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
  if (primitive == &kMinimum) return {std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
  if (primitive == &kDivide && x[0].low >= 0 && x[1].low > 0)
    return {x[0].low / x[1].high, x[0].high / x[1].low};
  if (primitive == &kAdd) {
    return over_corners(
        x[0], x[1], [](Number a, Number b, Number* y) { return __builtin_add_overflow(a, b, y); });
  }
  if (primitive == &kMultiply) {
    return over_corners(
        x[0], x[1], [](Number a, Number b, Number* y) { return __builtin_mul_overflow(a, b, y); });
  }
  return {};
}

/// An operand that must lie from 0 to `most`.
struct Trusted {
  std::size_t operand;
  std::int64_t most;
};

std::optional<Trusted> trusted_operand(const Equation& equation, TensorSpan x) {
  const Attributes& attributes = equation.attributes;
  if (equation.family() == Family::gather)
    return Trusted{1, x[0].shape()[std::get<Along>(attributes).axis] - 1};
  if (equation.family() == Family::scatter) return Trusted{1, x[0].shape()[1]};
  if (equation.family() == Family::branch)
    return Trusted{x.size() - 1, std::ssize(bodies_of(attributes)) - 1};
  const auto* scan = std::get_if<Scan>(&attributes);
  if (scan == nullptr || scan->trip.extent != Extent::counted) return std::nullopt;
  return Trusted{x.size() - 1, scan->trip.length};
}

/// `known` has the reaches of the first parameters.
Tensors replay(const Program& program, TensorSpan parameters, std::span<const Reach> known);

/// A body is traced again, with the tensors that it captures, since a clamp adds to those.
Tensors replay_construct(const Equation& equation, TensorSpan x, std::span<const Reach> known) {
  if (const auto* scan = std::get_if<Scan>(&equation.attributes)) {
    const ScanParts loop({{*equation.primitive, equation.attributes}, x});
    return record_scan(loop.visits, loop.init, loop.xs, [&](const Tensors& own) {
      return replay(*scan->body, chain(loop.captured, own), known.first(scan->captured));
    });
  }
  const auto& bodies = std::get<Bodies>(equation.attributes);
  const auto programs = map_to_vector(bodies.programs, [&](const ProgramRef& body) {
    std::vector<Form> forms = parameter_forms(*body);
    // A parameter lies where its operand does.
    for (std::size_t i = 0; i < std::min(forms.size(), x.size()); ++i) {
      if (same_type(forms[i], form_of(x[i]))) forms[i] = form_of(x[i]);
    }
    forms = tail(forms, bodies.captured);
    return trace_program(forms, [&](const Tensors& own) {
      return replay(*body, chain(x.first(bodies.captured), own), known.first(bodies.captured));
    });
  });
  return bind_bodies(*equation.primitive, programs, x.subspan(bodies.captured), bodies.solve);
}

Tensors replay(const Program& program, TensorSpan parameters, std::span<const Reach> known) {
  PerValue<Tensor> values(program.forms.size());
  PerValue<Reach> reaches(program.forms.size());
  set_items(values, program.parameters, parameters);
  set_items(reaches, std::span(program.parameters).first(known.size()), known);
  for (const Equation& equation : program.equations) {
    Tensors x = items_of(values, equation.operands);
    const std::vector<Reach> ranges = items_of(reaches, equation.operands);
    if (const std::optional<Trusted> trusted = trusted_operand(equation, x)) {
      const auto [operand, most] = *trusted;
      if (ranges[operand].low < 0 || ranges[operand].high > most)
        x[operand] = clamp(x[operand], 0, most);
    }
    if (!bodies_of(equation.attributes).empty()) {
      set_items(values, equation.results, replay_construct(equation, x, ranges));
      continue;
    }
    set_items(values, equation.results, bind_all(*equation.primitive, equation.attributes, x));
    if (equation.results.size() == 1 && program.forms[equation.results[0]].dtype == DType::i64)
      reaches[equation.results[0]] = reach_of(equation, program, ranges);
  }
  return items_of(values, program.outputs);
}

}  // namespace

Tensors replay_safely(const ClosedProgram& closed, TensorSpan arguments) {
  const auto known = map_to_vector(closed.constants, [](const Tensor& x) { return reach_of(x); });
  return replay(*closed.program, chain(closed.constants, arguments), known);
}

}  // namespace topos::io
