#include "core/control/support.hpp"

#include <algorithm>
#include <unordered_map>

namespace topos::detail {
namespace {

Program checks_removed(Program program) {
  std::erase_if(program.equations,
                [](const Equation& equation) { return equation.family() == Family::require; });
  for (Equation& equation : program.equations) {
    if (!has_effect(equation) || bodies_of(equation.attributes).empty()) continue;
    // The bodies of a call after the first are rules, whose checks have not run.
    std::span<ProgramRef> bodies = bodies_of(equation.attributes);
    for (ProgramRef& body : equation.family() == Family::call ? bodies.first(1) : bodies)
      body = std::make_shared<const Program>(without_dead_equations(checks_removed(*body)));
  }
  return program;
}

}  // namespace

std::vector<Form> first_body_forms(const Application& at) {
  return output_forms(*bodies_of(at.attributes).front());
}

BodyForms::BodyForms(const Application& at, std::size_t count, SolveMark mark)
    : bodies(at.attribute<Bodies>().programs), operands(chain<Form>(at.x)) {
  const auto& attribute = at.attribute<Bodies>();
  if (bodies.size() != count) fail("expected {} {}", count, count == 1 ? "body" : "bodies");
  expect(attribute.captured <= operands.size(), "an operand for each captured value");
  expect(attribute.solve ? mark != SolveMark::none : mark != SolveMark::required,
         attribute.solve ? "no solve" : "the number of a solve");
  captured = part(operands, 0, attribute.captured);
  arguments = tail(operands, attribute.captured);
  results = output_forms(*bodies[0]);
}

Bodies share_constants(std::span<const ClosedProgram> programs, Tensors& captured) {
  std::unordered_map<const TensorState*, std::size_t> positions;
  for (const ClosedProgram& closed : programs) {
    for (const Tensor& constant : closed.constants) {
      if (positions.try_emplace(&Handles::state(constant), captured.size()).second)
        captured.push_back(constant);
    }
  }
  Bodies bodies{.captured = captured.size()};
  for (const ClosedProgram& closed : programs) {
    Program body = *closed.program;
    std::vector<std::optional<ValueId>> own(captured.size());
    for (std::size_t i = 0; i < body.constants; ++i)
      own[positions.at(&Handles::state(closed.constants[i]))] = body.parameters[i];
    const std::vector<ValueId> first = tabulate(captured.size(), [&](std::size_t i) {
      return own[i] ? *own[i] : body.forms.add(form_of(captured[i]));
    });
    body.parameters = chain<ValueId>(first, arguments_of(body));
    body.constants = 0;
    bodies.programs.push_back(made_by("share_constants", std::move(body)));
  }
  return bodies;
}

Tensors bind_bodies(const Primitive& primitive, std::span<const ClosedProgram> programs,
                    TensorSpan arguments, std::optional<ScopeId> solve) {
  Tensors captured;
  Bodies bodies = share_constants(programs, captured);
  bodies.solve = solve;
  return bind_all(primitive, std::move(bodies), chain(captured, arguments));
}

std::vector<Tangent> pull_back_body(const Program& body,
                                    std::span<const std::optional<Tensor>> known,
                                    Tangents cotangents) {
  Flags is_linear;
  Tensors constants;
  Program linear = body;
  linear.parameters.clear();
  for (std::size_t i = 0; i < body.parameters.size(); ++i) {
    is_linear.push_back(!known[i]);
    if (!known[i]) continue;
    constants.push_back(*known[i]);
    linear.parameters.push_back(body.parameters[i]);
  }
  linear.constants = constants.size();
  linear.parameters =
      chain<ValueId>(linear.parameters, flagged<ValueId>(body.parameters, is_linear));
  return among_zeros<Tangent>(
      pull_back({made_by("pull_back_body", std::move(linear)), constants}, cotangents), is_linear);
}

Program with_outputs(const Program& body, const Flags& kept) {
  Program narrowed = body;
  narrowed.outputs = flagged<ValueId>(body.outputs, kept);
  return without_dead_equations(std::move(narrowed));
}

void narrow_bodies(Equation& equation, const Flags& wanted) {
  auto& bodies = std::get<Bodies>(equation.attributes);
  std::vector<Program> programs;
  Flags read(bodies.captured);
  for (const ProgramRef& body : bodies.programs) {
    const Flags own = parameters_read(programs.emplace_back(with_outputs(*body, wanted)));
    for (std::size_t i = 0; i < read.size(); ++i) read[i] = read[i] || own[i];
  }
  for (std::size_t i = 0; i < programs.size(); ++i) {
    programs[i].parameters = flagged<ValueId>(programs[i].parameters, read);
    bodies.programs[i] = made_by("narrow_bodies", std::move(programs[i]));
  }
  bodies.captured = std::ranges::count(read, true);
  read.resize(equation.operands.size(), true);
  equation.operands = flagged<ValueId>(equation.operands, read);
  equation.results = flagged<ValueId>(equation.results, wanted);
}

ClosedProgram without_checks(const ClosedProgram& closed) {
  return {made_by("without_checks", without_dead_equations(checks_removed(*closed.program))),
          closed.constants};
}

std::vector<Tangent> tangents_through(const ProgramRef& body, TensorSpan captured, Tangents slopes,
                                      TensorSpan arguments) {
  if (!any_set(presence(slopes))) return std::vector<Tangent>(body->outputs.size());
  return push_forward(without_checks({body}), chain(captured, arguments), slopes).tangents;
}

ClosedProgram batched_body(const Applied& at, std::size_t which, const Flags& is_batched,
                           const Flags& mapped, const Batch& batch,
                           const std::function<Tensors(Marked)>& finish) {
  const auto& bodies = at.attribute<Bodies>();
  std::vector<Form> forms = tail(parameter_forms(*bodies.programs[which]), bodies.captured);
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (mapped[i]) forms[i] = with_first_axis(forms[i], batch.size);
  }
  return trace_program(forms, [&](const Tensors& arguments) {
    Marked outputs =
        batch_program({bodies.programs[which]}, chain(at.x.first(bodies.captured), arguments),
                      chain<bool>(part(is_batched, 0, bodies.captured), mapped), batch);
    return finish ? finish(std::move(outputs)) : batch.broadcast(outputs);
  });
}

Marked batch_every_body(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const auto& bodies = at.attribute<Bodies>();
  std::vector<ClosedProgram> programs;
  for (std::size_t i = 0; i < bodies.programs.size(); ++i) {
    const Flags all(bodies.programs[i]->parameters.size() - bodies.captured, true);
    programs.push_back(batched_body(at, i, is_batched, all, batch));
  }
  const Tensors arguments =
      batch.broadcast({tail(at.x, bodies.captured), tail(is_batched, bodies.captured)});
  const Tensors results = bind_bodies(at.primitive, programs, arguments, bodies.solve);
  return {results, Flags(results.size(), true)};
}

std::vector<Tangent> apply_transposed(const Transposing& at, Tangents dy,
                                      FunctionRef<Tensors(TensorSpan)> transposed) {
  const std::size_t captured = at.attribute<Bodies>().captured;
  Tensors operands = tabulate(captured, [&](std::size_t i) { return at.known(i); });
  const std::vector<Form> forms = at.primitive.forms({at.primitive, at.attributes, at.forms});
  for (std::size_t i = 0; i < dy.size(); ++i) operands.push_back(dy[i].or_zeros(forms[i]));
  return chain<Tangent>(std::vector<Tangent>(captured), transposed(operands));
}

Marked split_first_body(const Applied& at, const Flags& unknown) {
  return separate({bodies_of(at.attributes).front()}, at.x, unknown);
}

}  // namespace topos::detail
