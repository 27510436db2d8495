// Moves additions and emissions out of programs.
//
// A failed check loses a call's results, and its emitted rows with them. So the call is then
// replayed without checks, in a program that keeps track of whether one would have failed by each
// emission. A call that does not fail pays nothing for this.

#include "core/control/reports.hpp"

#include <algorithm>
#include <map>

#include "core/control/scan.hpp"
#include "core/control/switch.hpp"
#include "core/program/scopes.hpp"

namespace topos::detail {
namespace {

bool is_report(const Equation& equation) {
  return std::holds_alternative<Recipient>(equation.attributes);
}

Hoisted hoist_as_they_are(const ClosedProgram& closed) {
  Program program = *closed.program;
  Hoisted hoisted{.results = program.outputs.size()};
  for (const Equation& equation : program.equations) {
    if (!is_report(equation)) continue;
    hoisted.reports.push_back(equation);
    program.outputs.insert(program.outputs.end(), equation.operands.begin(),
                           equation.operands.end());
  }
  std::erase_if(program.equations, is_report);
  hoisted.closed = {made_by("hoist_reports", std::move(program)), closed.constants};
  return hoisted;
}

/// Records the program, with `unfailed` turning false where a check would fail.
Tensors replay(const ClosedProgram& closed, TensorSpan arguments, Tensor& unfailed);

/// The flag is one more carry, and also ends a guarded loop.
Tensors replay_scan(const ScanParts& loop, Tensor& unfailed) {
  const auto with_flag = [&](Tensors all, const Tensor& flag) {
    if (loop.scan.trip.extent == Extent::guarded) all[0] = all[0] & flag;
    all.insert(all.begin() + std::ssize(loop.init), flag);
    return all;
  };
  const auto take_flag = [&](Tensors& all) {
    Tensor flag = all[loop.init.size()];
    all.erase(all.begin() + std::ssize(loop.init));
    return flag;
  };
  Tensors results =
      record_scan(loop.visits, with_flag(chain(loop.init), unfailed), loop.xs, [&](Tensors x) {
        Tensor flag = take_flag(x);
        const Tensors y = replay({loop.scan.body}, chain(loop.captured, x), flag);
        return with_flag(y, flag);
      });
  unfailed = take_flag(results);
  return results;
}

Tensors replay_switch(std::span<const ProgramRef> branches, TensorSpan x, Tensor& unfailed) {
  Tensors results =
      present_values(record_switch(x.back(), branches.size(), [&](std::size_t branch) {
        Tensor flag = unfailed;
        Tensors y = replay({branches[branch]}, x.first(x.size() - 1), flag);
        y.push_back(flag);
        return chain<Tangent>(y);
      }));
  unfailed = results.back();
  results.pop_back();
  return results;
}

Tensors replay(const ClosedProgram& closed, TensorSpan arguments, Tensor& unfailed) {
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  for (const Equation& equation : closed.program->equations) {
    const Tensors x = items_of(values, equation.operands);
    const std::span<const ProgramRef> bodies = bodies_of(equation.attributes);
    Tensors y;
    if (equation.family() == Family::require) {
      unfailed = unfailed & all(x[0]);
    } else if (equation.primitive == &kUnfailed) {
      y = {x[0] & unfailed};
    } else if (equation.family() == Family::scan) {
      y = replay_scan(ScanParts({{*equation.primitive, equation.attributes}, x}), unfailed);
    } else if (equation.family() == Family::branch) {
      y = replay_switch(bodies, x, unfailed);
    } else if (!bodies.empty() && equation.primitive->construct->if_planned.empty()) {
      y = replay({bodies.front()}, x, unfailed);
    } else {
      y = bind_all(*equation.primitive, equation.attributes, x);
    }
    set_items(values, equation.results, y);
  }
  return items_of(values, closed.program->outputs);
}

void deliver_rows_before_failure(const Hoisted& hoisted, Rerun rerun) {
  std::vector<Recipient> sites;
  const Program& program = *hoisted.closed.program;
  const ClosedProgram unchecked = trace_program(argument_forms(program), [&](const Tensors& x) {
    Tensor unfailed = scalar(true);
    Tensors outputs = replay(hoisted.closed, x, unfailed);
    Tensors emitted;
    for (const auto& [primitive, to, operands] : hoisted.take_reports(outputs)) {
      if (primitive != &kEmit) continue;
      sites.push_back(to);
      emitted = chain(emitted, operands);
    }
    return emitted;
  });
  if (sites.empty()) return;
  const Tensors rows = rerun(unchecked);
  for (std::size_t i = 0; i < sites.size(); ++i) deliver(sites[i], part(rows, 2 * i, 2));
}

}  // namespace

Duals resultless_jvp(const Applied& at, Tangents) { return {at.on(at.x)}; }

bool has_reports(const Program& program) {
  return std::ranges::any_of(program.equations, [](const Equation& equation) {
    const auto* callee = std::get_if<Callee>(&equation.attributes);
    return callee != nullptr ? has_reports(*callee->program) : is_report(equation);
  });
}

ClosedProgram with_one_emission_a_site(const ClosedProgram& closed) {
  const std::vector<Equation>& equations = closed.program->equations;
  std::vector<Recipient> sites;
  for (const Equation& equation : equations) {
    if (equation.primitive != &kEmit) continue;
    const auto& to = std::get<Recipient>(equation.attributes);
    if (std::ranges::count(sites, to) == 0) sites.push_back(to);
  }
  if (std::ranges::count(equations, &kEmit, &Equation::primitive) == std::ssize(sites))
    return closed;

  const Hoisted hoisted = hoist_as_they_are(closed);
  return trace_program(argument_forms(*closed.program), [&](const Tensors& x) {
    std::map<Recipient, Tensors> rows, emitted;
    Tensors results = evaluate(hoisted.closed, x);
    for (const auto& [primitive, to, operands] : hoisted.take_reports(results)) {
      if (primitive == &kEmit) {
        rows[to].push_back(operands[0]);
        emitted[to].push_back(operands[1]);
      } else {
        bind_all(*primitive, to, operands);
      }
    }
    for (const Recipient& site : sites)
      bind_all(kEmit, site, Tensors{concatenate(rows[site]), concatenate(emitted[site])});
    return results;
  });
}

std::vector<Reported> Hoisted::take_reports(Tensors& outputs) const {
  std::size_t next = results;
  std::vector<Reported> taken;
  for (const Equation& report : reports) {
    taken.push_back({report.primitive, std::get<Recipient>(report.attributes),
                     part(outputs, next, report.operands.size())});
    next += report.operands.size();
  }
  outputs.resize(results);
  return taken;
}

Hoisted hoist_reports(const ClosedProgram& closed) {
  return hoist_as_they_are(with_one_emission_a_site(without_calls(closed)));
}

Tensors record_reports(const Hoisted& hoisted, Tensors outputs) {
  for (const auto& [primitive, to, operands] : hoisted.take_reports(outputs))
    bind_all(*primitive, to, operands);
  return outputs;
}

ClosedProgram silenced(const ClosedProgram& closed) {
  if (!has_reports(*closed.program)) return closed;
  Program program = *closed.program;
  std::erase_if(program.equations, is_report);
  return prune({made_by("silenced", std::move(program)), closed.constants});
}

Tensors bind_custom(const Primitive& primitive, const ClosedProgram& function,
                    const std::vector<ClosedProgram>& bodies, const Call& call) {
  return as_one_operation_of_many([&] {
    if (has_reports(*function.program)) evaluate(function, call.arguments.tensors);
    return bind_bodies(primitive, map_to_vector(bodies, silenced), call.arguments.tensors);
  });
}

Tensors run_and_report(const Hoisted& hoisted, FunctionRef<Tensors()> run, Rerun rerun) {
  Tensors outputs;
  try {
    outputs = run();
    // A device may throw only once a result is read, and by then it must have added nothing.
    const auto is_check = [](const Equation& equation) {
      return equation.family() == Family::require;
    };
    if (find_within(hoisted.closed.program->equations, is_check) != nullptr)
      host_buffer(outputs.back());
  } catch (const RequireError&) {
    deliver_rows_before_failure(hoisted, rerun);
    throw;
  }
  for (const Reported& report : hoisted.take_reports(outputs)) deliver(report.to, report.operands);
  return outputs;
}

}  // namespace topos::detail
