// Whole programs, and their loops and branches. Every equation is written by itself, and an elected
// candidate then takes the place of its root. The module leaves out what that makes needless.

#include <limits>
#include <map>

#include "core/ops/primitives.hpp"
#include "core/program/items.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/lists.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/stablehlo/scope.hpp"
#include "io/tracing/named_program.hpp"

namespace topos::io {
namespace stablehlo {
namespace {

using namespace detail;
using Bindings = std::vector<Binding>;

const Type kFlag{DType::boolean, {}};

/// What a program or an equation gives.
struct Outcome {
  Values results;
  /// Whether all its checks hold, if it has any.
  std::optional<Value> is_sound;

  /// From the results of a loop or a branch, the last of which may be that flag.
  static Outcome of_flagged(const Values& all, bool has_flag) {
    if (!has_flag) return {all};
    return {part(all, 0, all.size() - 1), all.back()};
  }
};

Outcome write_program(Module& module, const Program& program, const Bindings& parameters);

std::vector<Type> types_of(const std::vector<Form>& forms) {
  return map_to_vector(forms, [](const Form& form) { return Type{form.dtype, form.shape}; });
}

/// The start of one row, as the operands of a dynamic slice.
Values row_start(const Value& stack, const Value& row) {
  Values start(stack.shape.rank(), filled(row, 0));
  start[0] = row;
  return start;
}

Value row_of(const Value& stack, const Value& row) {
  const Shape one = with_axis(stack.shape, 0, {1});
  return reshaped(emit("dynamic_slice", chain<Value>(Values{stack}, row_start(stack, row)),
                       {stack.dtype, one}, "slice_sizes = " + array_of(one.lengths())),
                  with_axis(stack.shape, 0, {}));
}

Value with_row(const Value& stack, const Value& row, const Value& elements) {
  const Value update = reshaped(elements, with_axis(stack.shape, 0, {1}));
  return emit("dynamic_update_slice", chain<Value>(Values{stack, update}, row_start(stack, row)),
              stack);
}

/// The loop's state is the number of steps taken, the carries, the stacks and perhaps a flag.
Outcome write_scan(Module& module, const Scan& scan, const Bindings& x,
                   const std::vector<Type>& results, bool has_checks) {
  const Type counter{DType::i64, {}};
  const Value count = scan.trip.extent == Extent::counted
                          ? *x.back().value
                          : filled(module, counter, scan.trip.length);
  Values first{filled(count, 0)};
  for (std::size_t i = 0; i < results.size(); ++i)
    first.push_back(i < scan.carries ? *x[scan.captured + i].value : filled(module, results[i], 0));
  if (has_checks) first.push_back(filled(module, kFlag, true));
  const std::vector<Type> state(first.begin(), first.end());

  const Block goes_on = module.block(state, [&](const Values& now) {
    const Value has_rows = compared(now[0], "LT", count);
    return Values{scan.trip.extent == Extent::guarded ? emit("and", {has_rows, now[1]}) : has_rows};
  });
  const Block step = module.block(state, [&](const Values& now) {
    Values next{now[0] + filled(count, 1)};
    const Value row = scan.trip.reversed ? count - next[0] : now[0];
    Bindings parameters = part(x, 0, scan.captured);
    for (const Value& carry : part(now, 1, scan.carries)) parameters.push_back({carry});
    for (const Binding& rows : part(x, scan.captured + scan.carries, scan.sliced))
      parameters.push_back({row_of(*rows.value, row)});
    const Outcome body = write_program(module, *scan.body, parameters);
    for (const Value& output : body.results)
      next.push_back(next.size() <= scan.carries ? output
                                                 : with_row(now[next.size()], row, output));
    if (has_checks) next.push_back(emit("and", {now.back(), *body.is_sound}));
    return next;
  });
  return Outcome::of_flagged(tail(module.add({"while", first, {}, {goes_on, step}}, state), 1),
                             has_checks);
}

Outcome write_switch(Module& module, const Bodies& branches, const Bindings& x,
                     std::vector<Type> results, bool has_checks) {
  Statement choice{"case", {converted(*x.back().value, DType::i32)}};
  for (const ProgramRef& branch : branches.programs) {
    choice.regions.push_back(module.block({}, [&](const Values& /*none*/) {
      const Outcome taken = write_program(module, *branch, part(x, 0, branches.captured));
      if (!has_checks) return taken.results;
      return chain<Value>(taken.results,
                          Values{taken.is_sound ? *taken.is_sound : filled(module, kFlag, true)});
    }));
  }
  if (has_checks) results.push_back(kFlag);
  return Outcome::of_flagged(module.add(std::move(choice), results), has_checks);
}

template <class Pattern>
concept Writable = requires(const Scope& scope, const Candidate& candidate,
                            const Pattern& pattern) { fused(scope, candidate, pattern); };

/// Whether all of one of the library's own checks holds.
Value checked(const Scope& scope, const Equation& check) {
  if (std::get<Message>(check.attributes).operation.empty()) {
    fail("stablehlo: it cannot express the operation {}, since a module has no way to fail",
         describe(*check.primitive, check.attributes));
  }
  const Value& condition = scope[check.operands[0]];
  const Value flat = converted(reshaped(condition, {condition.shape.elements()}), DType::i32);
  const Value least = reduced(flat, {0}, kMinimum);
  return compared(least, "NE", filled(least, 0));
}

/// NaN is a module's only way to show that an index was clamped.
Value nan_unless(const Value& is_sound, const Value& x) {
  if (!is_floating(x.dtype)) return x;
  return emit("select", {is_sound, x, filled(x, std::numeric_limits<double>::quiet_NaN())});
}

Outcome write_equation(const Scope& scope, const Equation& equation, const Candidate* candidate) {
  if (equation.family() == Family::require) return {{}, checked(scope, equation)};
  const Bindings x = items_of(scope.bindings, equation.operands);
  const auto results = types_of(items_of(scope.graph.program().forms, equation.results));
  if (const auto* scan = std::get_if<Scan>(&equation.attributes))
    return write_scan(scope.module, *scan, x, results, has_effect(equation));
  if (equation.family() == Family::branch)
    return write_switch(scope.module, std::get<Bodies>(equation.attributes), x, results,
                        has_effect(equation));
  if (candidate != nullptr) {
    const auto write = [&]<class Pattern>(const Pattern& pattern) -> std::optional<Value> {
      if constexpr (Writable<Pattern>) return fused(scope, *candidate, pattern);
      return std::nullopt;
    };
    if (const std::optional<Value> root = std::visit(write, candidate->pattern)) return {{*root}};
  }
  return {{equation_value(scope, equation)}};
}

Outcome write_program(Module& module, const Program& program, const Bindings& parameters) {
  const Graph graph(program);
  const Repertoire repertoire{[](const Candidate& candidate) -> std::optional<std::string> {
    const auto has_operation = []<class Pattern>(const Pattern&) { return Writable<Pattern>; };
    if (std::visit(has_operation, candidate.pattern)) return std::nullopt;
    return "StableHLO has no operation for it";
  }};
  const Discovery elected = elect(graph, discover(graph), repertoire);
  std::map<const Equation*, const Candidate*> by_root;
  for (const Candidate& candidate : elected.candidates)
    by_root[graph.producer(candidate.root)] = &candidate;

  Scope scope{module, graph, PerValue<Binding>(program.forms.size())};
  set_items(scope.bindings, program.parameters, parameters);
  Outcome whole;
  for (const Equation& equation : program.equations) {
    const auto [results, holds] = write_equation(scope, equation, by_root[&equation]);
    if (holds) whole.is_sound = whole.is_sound ? emit("and", {*whole.is_sound, *holds}) : *holds;
    for (std::size_t i = 0; i < results.size(); ++i)
      scope.bindings[equation.results[i]] = {results[i]};
  }
  for (const ValueId output : program.outputs) whole.results.push_back(scope[output]);
  return whole;
}

std::string module_text(const NamedProgram& named) {
  const ClosedProgram flat = lowered(named.closed);
  const Program& program = *flat.program;
  Module module;
  const auto write_main = [&](const Values& arguments) {
    Bindings parameters;
    for (const Tensor& constant : flat.constants) {
      parameters.push_back({std::nullopt, constant});
      if (!form_of(constant).is_pattern()) parameters.back().value = module.constant(constant);
    }
    for (const Value& argument : arguments) parameters.push_back({argument});
    Outcome main = write_program(module, program, parameters);
    for (Value& result : main.results)
      if (main.is_sound) result = nan_unless(*main.is_sound, result);
    return main.results;
  };
  return module.text(
      module.block(types_of(items_of(program.forms, arguments_of(program))), write_main),
      named.inputs, named.outputs);
}

}  // namespace
}  // namespace stablehlo

std::string to_stablehlo(const Model& model, const NamedTensors& inputs) {
  const detail::IeeeMode mode;
  return stablehlo::module_text(program_of(model, inputs));
}

}  // namespace topos::io
