// `switch_on` and `cond`.

#include "core/control/switch.hpp"

#include <algorithm>

#include "core/control/held_elements.hpp"

namespace topos::detail {
namespace {

/// The parts of a switch's equation.
struct SwitchParts {
  explicit SwitchParts(const Applied& at)
      : branches(at.attribute<Bodies>().programs),
        captured(at.x.first(at.x.size() - 1)),
        index(at.x.back()),
        results(branches.front()->outputs.size()) {}

  const std::vector<ProgramRef>& branches;
  TensorSpan captured;
  const Tensor& index;
  std::size_t results;
};

Duals switch_jvp(const Applied& at, Tangents dx) {
  const SwitchParts choice(at);
  const std::vector<Tangent> all =
      record_switch(choice.index, choice.branches.size(), [&](std::size_t branch) {
        const Duals y =
            push_forward({choice.branches[branch]}, choice.captured, dx.first(dx.size() - 1));
        return chain<Tangent>(y.primals, y.tangents);
      });
  return {present_values(part(all, 0, choice.results)), tail(all, choice.results)};
}

std::vector<Tangent> switch_transpose(const Transposing& at, Tangents dy) {
  const std::vector<ProgramRef>& branches = at.attribute<Bodies>().programs;
  std::vector<Tangent> dx = record_switch(
      at.known(at.values.size() - 1), branches.size(),
      [&](std::size_t branch) { return pull_back_body(*branches[branch], at.values, dy); });
  dx.emplace_back();
  return dx;
}

/// The known switch gives every branch's residuals, those of the others as zeros.
Marked switch_split(const Applied& at, const Flags& unknown) {
  const SwitchParts choice(at);
  if (unknown.back()) return {at.on(at.x), Flags(choice.results, true)};
  const Flags late_captured = part(unknown, 0, choice.captured.size());
  std::vector<Stages> stages(choice.branches.size());
  Flags late(choice.results);
  for (std::size_t branch = 0; branch < stages.size(); ++branch) {
    stages[branch] = partially_evaluate({choice.branches[branch]}, late_captured, late);
    late = stages[branch].unknown_outputs;
  }
  std::vector<std::size_t> starts{stages.back().known_outputs()};
  for (std::size_t branch = 0; branch < stages.size(); ++branch) {
    if (stages[branch].unknown_outputs != late)
      stages[branch] = partially_evaluate({choice.branches[branch]}, late_captured, late);
    starts.push_back(starts.back() + stages[branch].known.program->outputs.size() - starts.front());
  }

  const Tensors known = unflagged(choice.captured, late_captured);
  const Tensors early =
      present_values(record_switch(choice.index, stages.size(), [&](std::size_t branch) {
        const Tensors y = evaluate(stages[branch].known, known);
        return chain<Tangent>(part(y, 0, starts.front()),
                              std::vector<Tangent>(starts[branch] - starts.front()),
                              tail(y, starts.front()));
      }));
  const Tensors rest =
      present_values(record_switch(choice.index, stages.size(), [&](std::size_t branch) {
        const Tensors residuals = part(early, starts[branch], starts[branch + 1] - starts[branch]);
        return chain<Tangent>(evaluate(stages[branch].rest(known, residuals),
                                       flagged(choice.captured, late_captured)));
      }));
  return {interleaved(early, rest, late), late};
}

/// For an index in each batch element: runs, in turn, the branches that some element takes.
Tensors switch_elements_apart(const SwitchParts& choice, const Flags& mapped, const Batch& batch) {
  Tensors results;
  for (std::size_t branch = 0; branch < choice.branches.size(); ++branch) {
    const ProgramRef& body = choice.branches[branch];
    const Tensor running = choice.index == branch;
    const auto if_taken = [&](std::size_t taken) {
      return chain<Tangent>(taken != 0
                                ? with_elements_held(body, choice.captured, mapped, batch, running)
                                : Tensors());
    };
    const Tensors own =
        body->equations.empty()
            ? batch.broadcast(batch_program({body}, choice.captured, mapped, batch))
            : present_values(record_switch(cast(any(running), DType::i64), 2, if_taken));
    results.resize(own.size());
    for (std::size_t i = 0; i < own.size(); ++i)
      results[i] = branch == 0 ? own[i] : where_running(running, own[i], results[i]);
  }
  return results;
}

Marked switch_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const SwitchParts choice(at);
  const Flags mapped = part(is_batched, 0, choice.captured.size());
  if (is_batched.back())
    return {switch_elements_apart(choice, mapped, batch), Flags(choice.results, true)};

  std::vector<ClosedProgram> batched;
  std::vector<Flags> own;
  Flags in_any(choice.results);
  for (const ProgramRef& body : choice.branches) {
    batched.push_back(trace_program({}, [&](const Tensors&) {
      Marked y = batch_program({body}, choice.captured, mapped, batch);
      own.push_back(std::move(y.flags));
      return y.values;
    }));
    for (std::size_t i = 0; i < in_any.size(); ++i) in_any[i] = in_any[i] || own.back()[i];
  }
  const std::vector<Tangent> results =
      record_switch(choice.index, batched.size(), [&](std::size_t branch) {
        Tensors y = evaluate(batched[branch], {});
        for (std::size_t i = 0; i < y.size(); ++i) {
          if (in_any[i]) y[i] = batch.broadcast(y[i], own[branch][i]);
        }
        return chain<Tangent>(y);
      });
  return {present_values(results), in_any};
}

/// A result is committed if any branch commits it.
std::vector<Form> switch_forms(const Application& at) {
  std::vector<Form> forms = output_forms(*bodies_of(at.attributes).front());
  for (const ProgramRef& branch : bodies_of(at.attributes)) {
    for (std::size_t i = 0; i < forms.size(); ++i) {
      if (!forms[i].placement) forms[i].placement = branch->forms[branch->outputs[i]].placement;
    }
  }
  return forms;
}

constexpr ConstructRules kSwitchRules{.jvp = switch_jvp,
                                      .vmap = switch_vmap,
                                      .split = switch_split,
                                      .transpose = switch_transpose,
                                      .narrow = narrow_bodies};

void check_switch(const Application& at) {
  const BodyForms choice(at, std::max<std::size_t>(bodies_of(at.attributes).size(), 1));
  expect(choice.arguments.size() == 1 && same_type(choice.arguments[0], {DType::i64, {}}),
         "an i64 scalar after the captured values");
  expect_dense(choice.results);
  for (const ProgramRef& body : choice.bodies)
    expect_signature(body, choice.captured, choice.results);
}

/// The switch gives what each of its branches reports, and those not taken report nothing.
Tensors record_reporting_switch(const Tensor& index, const std::vector<UserBody>& branches) {
  const std::vector<Hoisted> hoisted =
      map_to_vector(branches, [](const UserBody& branch) { return hoist_reports(branch.closed); });
  const std::size_t results = hoisted.front().results;
  const auto one = [&](std::size_t taken) {
    const Tensors y = evaluate(hoisted[taken].closed, {});
    std::vector<Tangent> all = chain<Tangent>(part(y, 0, results));
    for (std::size_t branch = 0; branch < hoisted.size(); ++branch) {
      if (branch == taken) {
        all = chain<Tangent>(all, tail(y, results));
        continue;
      }
      for (const Equation& report : hoisted[branch].reports) {
        for (const ValueId operand : report.operands) {
          const Form& form = hoisted[branch].closed.program->forms[operand];
          all.push_back(report.primitive == &kAddToTotal ? additive_identity(form) : Tangent());
        }
      }
    }
    return all;
  };
  Tensors all = present_values(record_switch(index, hoisted.size(), one));
  for (const Hoisted& branch : hoisted) {
    const std::size_t outputs = branch.closed.program->outputs.size();
    all = chain(record_reports(branch, part(all, 0, outputs)), tail(all, outputs));
  }
  return all;
}

}  // namespace

constexpr Primitive kSwitch =
    construct("switch", Family::branch, kTakesBodies, check_switch, kSwitchRules, switch_forms);

std::vector<Tangent> record_switch(const Tensor& index, std::size_t count,
                                   FunctionRef<std::vector<Tangent>(std::size_t)> branch) {
  std::vector<ClosedProgram> programs;
  programs.reserve(count);
  std::vector<Flags> gives;
  std::vector<std::optional<Form>> forms;
  for (std::size_t i = 0; i < count; ++i) {
    programs.push_back(trace_program({}, [&](const Tensors&) {
      const std::vector<Tangent> y = branch(i);
      gives.push_back(presence(y));
      forms.resize(std::max(forms.size(), y.size()));
      for (std::size_t result = 0; result < y.size(); ++result) {
        if (!y[result].is_zero()) forms[result] = form_of(y[result].value());
      }
      return present_values(y);
    }));
  }

  const Flags in_any = map_to_vector(forms, [](const auto& form) { return form.has_value(); });
  for (std::size_t i = 0; i < count; ++i) {
    gives[i].resize(forms.size());
    if (gives[i] == in_any) continue;
    programs[i] = trace_program({}, [&](const Tensors&) {
      std::vector<Tangent> y = among_zeros<Tensor>(evaluate(programs[i], {}), gives[i]);
      for (std::size_t result = 0; result < y.size(); ++result) {
        if (forms[result]) y[result] = y[result].or_zeros(*forms[result]);
      }
      return present_values(y);
    });
  }
  return among_zeros<Tensor>(bind_bodies(kSwitch, programs, {&index, 1}), in_any);
}

Returned switch_call(const Tensor& index, const std::vector<Call>& branches) {
  if (branches.empty()) fail("switch_on: there is no branch");
  std::vector<UserBody> bodies;
  for (const Call& branch : branches) {
    const std::string noun = fmt::format("branch {}'s result", bodies.size());
    bodies.emplace_back(branch).results.check_dense("switch_on", noun);
    bodies.front().results.check("switch_on", bodies.back().results, noun, "branch 0's result");
  }
  const auto choose = [&] {
    return record_reporting_switch(
        checked_scalar("switch_on", "the index", index, std::ssize(bodies) - 1), bodies);
  };
  return {as_one_operation_of_many(choose), bodies.front().returned.skeleton};
}

Returned cond_call(const Tensor& predicate, const Call& if_true, const Call& if_false) {
  const UserBody first(if_true);
  const UserBody second(if_false);
  first.results.check_dense("cond", "the true branch's result");
  first.results.check("cond", second.results, "the false branch's result",
                      "the true branch's result");
  const auto choose = [&] {
    return record_reporting_switch(cast(~one_bool("cond", "the predicate", predicate), DType::i64),
                                   {first, second});
  };
  return {as_one_operation_of_many(choose), first.returned.skeleton};
}

}  // namespace topos::detail
