#include "core/plan/control.hpp"

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/plan/lane_loop.hpp"
#include "core/plan/plan.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// Makes the outputs distinct results of equations, by copying those that are not.
Program with_own_outputs(const Program& given) {
  const Graph graph(given);
  Program program = given;
  PerValue<bool> taken(given.forms.size());
  for (ValueId& output : program.outputs) {
    output = graph.storage(output);
    if (graph.producer(output) != nullptr && !taken[output]) {
      taken[output] = true;
      continue;
    }
    const ValueId copy = program.forms.add(given.forms[output]);
    program.equations.push_back(
        {&kBroadcast, ToShape{given.forms[output].shape}, {std::exchange(output, copy)}, {copy}});
  }
  return without_dead_equations(std::move(program));
}

/// Captured constants become the body's own, so that it may pack and analyse them.
Body plan_body(const Graph& graph, const Program& given, std::span<const ValueId> captured,
               const Repertoire& repertoire) {
  Program program = with_own_outputs(given);
  const Flags is_read = parameters_read(given);
  Body body;
  std::vector<ValueId> arguments;
  std::vector<std::size_t> numbers;
  program.parameters.clear();
  for (std::size_t i = 0; i < given.parameters.size(); ++i) {
    const ValueId parameter = given.parameters[i];
    if (i >= captured.size()) {
      arguments.push_back(parameter);
    } else if (!is_read[i]) {
      continue;
    } else if (graph.is_constant(captured[i])) {
      program.parameters.push_back(parameter);
      body.constants.push_back(captured[i]);
      numbers.push_back(graph.position(captured[i]));
    } else {
      arguments.push_back(parameter);
      body.captures.push_back(graph.storage(captured[i]));
    }
  }
  program.constants = body.constants.size();
  program.parameters.insert(program.parameters.end(), arguments.begin(), arguments.end());
  const auto closed = std::make_shared<const Program>(std::move(program));
  body.plan = std::make_shared<const Plan>(
      make_plan(closed, repertoire.within ? repertoire.within(closed, numbers) : repertoire));
  return body;
}

ScanValues parts_of(const Graph& graph, const Equation& equation) {
  const auto& scan = std::get<Scan>(equation.attributes);
  const std::span operands = equation.operands;
  const bool is_counted = scan.trip.extent == Extent::counted;
  return {.body = *scan.body,
          .trip = scan.trip,
          .count = is_counted ? std::optional(graph.storage(operands.back())) : std::nullopt,
          .captures = operands.first(scan.captured),
          .initials = operands.subspan(scan.captured, scan.carries),
          .inputs = operands.subspan(scan.captured + scan.carries, scan.sliced),
          .finals = std::span(equation.results).first(scan.carries),
          .outputs = std::span(equation.results).subspan(scan.carries)};
}

ControlStep looping_step(const Graph& graph, const ScanValues& scan, const Repertoire& repertoire) {
  Body body = plan_body(graph, scan.body, scan.captures, repertoire);
  Looping loop{scan.trip, scan.count};
  std::size_t workspace = body.plan->arena_bytes;
  for (std::size_t i = 0; i < scan.initials.size(); ++i) {
    const std::size_t bytes = graph.form(scan.finals[i]).bytes();
    loop.carries.push_back({graph.storage(scan.initials[i]), {scan.finals[i], bytes}, workspace});
    workspace += (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
  }
  const auto row_of = [&](ValueId stack) {
    return Portion{graph.storage(stack), graph.form(stack).bytes() / scan.trip.length};
  };
  loop.inputs = map_to_vector(scan.inputs, row_of);
  loop.outputs = map_to_vector(scan.outputs, row_of);
  return {std::move(loop), {std::move(body)}, workspace};
}

Work scan_step(const Graph& graph, const Equation& equation, const Repertoire& repertoire,
               std::vector<std::string>& notes) {
  const ScanValues scan = parts_of(graph, equation);
  if (scan.trip.extent != Extent::guarded && !equation.results.empty()) {
    auto loop = as_lane_loop(graph, scan);
    if (auto* step = std::get_if<LaneLoopStep>(&loop)) return std::move(*step);
    notes.push_back(fmt::format("the scan that gives {} runs a row at a time: {}",
                                value_name(equation.results[0]), std::get<std::string>(loop)));
  }
  return looping_step(graph, scan, repertoire);
}

ControlStep branch_step(const Graph& graph, const Equation& equation,
                        const Repertoire& repertoire) {
  Branching branching{graph.storage(equation.operands.back())};
  for (const ValueId result : equation.results)
    branching.results.push_back({result, graph.form(result).bytes()});
  ControlStep step{std::move(branching)};
  const auto captured = std::span(equation.operands).first(equation.operands.size() - 1);
  for (const ProgramRef& program : std::get<Bodies>(equation.attributes).programs) {
    step.bodies.push_back(plan_body(graph, *program, captured, repertoire));
    step.workspace_bytes = std::max(step.workspace_bytes, step.bodies.back().plan->arena_bytes);
  }
  return step;
}

}  // namespace

std::vector<Claim> control_steps(const Graph& graph, const Repertoire& repertoire,
                                 std::vector<std::string>& notes) {
  std::vector<Claim> claims;
  for (const Equation& equation : graph.program().equations) {
    if (equation.family() != Family::scan && equation.family() != Family::branch) continue;
    const Step step{equation.family() == Family::scan
                        ? scan_step(graph, equation, repertoire, notes)
                        : branch_step(graph, equation, repertoire)};
    const auto work = [step, &equation](StepBuilder& builder) {
      for (const ValueId value : reads(step)) builder.buffer(value);
      for (const ValueId value : equation.results) builder.also_gives(value);
      return step.work;
    };
    claims.push_back({.equations = {graph.index_of(equation)}, .work = work});
  }
  return claims;
}

Reads ControlStep::reads() const {
  std::vector<ValueId> all;
  for (const Body& body : bodies) {
    all.insert(all.end(), body.constants.begin(), body.constants.end());
    all.insert(all.end(), body.captures.begin(), body.captures.end());
  }
  if (const auto* loop = std::get_if<Looping>(&flow)) {
    for (const Looping::Carry& carry : loop->carries) all.push_back(carry.initial);
    for (const Portion& input : loop->inputs) all.push_back(input.value);
    if (loop->count) all.push_back(*loop->count);
  } else {
    all.push_back(std::get<Branching>(flow).index);
  }
  return {.buffers = std::move(all)};
}

}  // namespace topos::detail
