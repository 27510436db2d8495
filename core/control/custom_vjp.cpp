// Bodies: the function; the same with its residuals; and the backward rule, which takes the
// residuals and the results' cotangents. The function's tangent is a linear map of which only the
// transpose is known.

#include "core/control/held_elements.hpp"
#include "core/ops/differentiated_as.hpp"
#include "core/ops/entrywise.hpp"

namespace topos::detail {
namespace {

constexpr std::string_view kNoForwardMode =
    "custom_vjp: forward mode (jvp, linearize, jacfwd) needs a tangent rule, and this function has "
    "only a backward one; use reverse mode, or custom_jvp";

// The one body of that map is its transpose.

std::vector<Form> pullback_forms(const Application& at) {
  const auto& bodies = at.attribute<Bodies>();
  return tail(parameter_forms(*bodies.programs[0]), bodies.captured);
}

std::vector<Tangent> pullback_transpose(const Transposing& at, Tangents dy) {
  const ClosedProgram backward{at.attribute<Bodies>().programs[0]};
  return apply_transposed(at, dy, [&](TensorSpan x) { return evaluate(backward, x); });
}

constexpr ConstructRules kPullbackRules{
    .jvp = [](const Applied&, Tangents) -> Duals { fail("{}", kNoForwardMode); },
    .vmap = batch_every_body,
    .transpose = pullback_transpose,
    .if_planned = kNoForwardMode};

void check_pullback(const Application& at) {
  const BodyForms map(at, 1);
  const std::vector<Form> takes = parameter_forms(*map.bodies[0]);
  const std::vector<Form> cotangents = tail(takes, std::min(map.captured.size(), takes.size()));
  expect_dense(chain<Form>(map.arguments, cotangents));
  expect_signature(map.bodies[0], chain<Form>(map.captured, cotangents), map.arguments);
}

Duals custom_vjp_jvp(const Applied& at, Tangents dx) {
  const auto& bodies = at.attribute<Bodies>();
  const std::size_t results = bodies.programs[0]->outputs.size();
  const Duals forward = push_forward({bodies.programs[1]}, at.x, dx.first(bodies.captured));
  Duals y{part(forward.primals, 0, results), part(forward.tangents, 0, results)};
  // An outer derivative of these results must still meet the rule.
  const Tensors with_rule = at.on(at.x);
  for (std::size_t i = 0; i < results; ++i)
    y.primals[i] = differentiated_as(y.primals[i], with_rule[i]);
  const Tangents slopes = dx.subspan(bodies.captured);
  if (!any_set(presence(slopes))) return y;

  const ClosedProgram backward = trace_program(forms_of(y.primals), [&](const Tensors& dy) {
    const Tensors all = evaluate({bodies.programs[2]}, chain(at.x.first(bodies.captured),
                                                             tail(forward.primals, results), dy));
    return flagged<Tensor>(all, presence(slopes));
  });
  y.tangents = added(
      y.tangents, chain<Tangent>(bind_bodies(kPullback, {&backward, 1}, present_values(slopes))));
  return y;
}

Marked custom_vjp_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const auto& bodies = at.attribute<Bodies>();
  const Flags mapped = tail(is_batched, bodies.captured);
  const Flags all(bodies.programs[0]->outputs.size(), true);
  Flags residuals;
  const ClosedProgram forward = batched_body(at, 1, is_batched, mapped, batch, [&](Marked y) {
    residuals = tail(y.flags, all.size());
    return chain(batch.broadcast({part(y.values, 0, all.size()), y.flags}),
                 tail(y.values, all.size()));
  });
  // An argument that the batch elements share gets the sum of their cotangents.
  const ClosedProgram backward =
      batched_body(at, 2, is_batched, chain<bool>(residuals, all), batch, [&](Marked dx) {
        for (std::size_t i = 0; i < mapped.size(); ++i) {
          const Form& form = form_of(dx.values[i]);
          if (!mapped[i] && (form.is_pattern() || !is_floating(form.dtype))) continue;
          Tensor each = batch.broadcast(dx.values[i], dx.flags[i]);
          // A rule need not turn a held element's zero into zero.
          if (batch.held) each = where_running(batch.held->running, each, zeros({}, form.dtype));
          dx.values[i] = mapped[i] ? each : sum(each, {0});
        }
        return dx.values;
      });
  const std::array programs{batched_body(at, 0, is_batched, mapped, batch), forward, backward};
  return {bind_bodies(at.primitive, programs, at.x.subspan(bodies.captured)), all};
}

constexpr ConstructRules kCustomVjpRules{
    .jvp = custom_vjp_jvp, .vmap = custom_vjp_vmap, .split = split_first_body};

void check_custom_vjp(const Application& at) {
  const BodyForms custom(at, 3);
  expect_dense(custom.results);
  expect_signature(custom.bodies[0], custom.operands, custom.results);
  const std::vector<Form> both = output_forms(*custom.bodies[1]);
  const std::vector<Form> residuals = tail(both, std::min(custom.results.size(), both.size()));
  expect_signature(custom.bodies[1], custom.operands, chain<Form>(custom.results, residuals));

  // What is not floating has no cotangent, so nothing reads what the rule gives for it.
  std::vector<Form> cotangents = output_forms(*custom.bodies[2]);
  cotangents.resize(custom.arguments.size());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (is_floating(custom.arguments[i].dtype)) cotangents[i] = custom.arguments[i];
  }
  expect_signature(custom.bodies[2], chain<Form>(custom.captured, residuals, custom.results),
                   cotangents);
}

/// The rule, whose sparse cotangents must have their arguments' patterns, and get their padding.
Call fitted_to(const Tensors& arguments, Call rule) {
  rule.function = [&arguments, run = std::move(rule.function)](const Call::Erased& erased,
                                                               Tensors leaves) {
    Call::Traced traced = run(erased, std::move(leaves));
    Tensors& cotangents = traced.returned.tensors;
    for (std::size_t i = 0; i < std::min(arguments.size(), cotangents.size()); ++i) {
      const Form& form = form_of(arguments[i]);
      if (!form.is_pattern() || !form_of(cotangents[i]).is_pattern()) continue;
      check_same_pattern("custom_vjp", arguments[i], cotangents[i]);
      cotangents[i + 1] = resized_values(cotangents[i + 1], *form.capacity);
    }
    return traced;
  };
  return rule;
}

}  // namespace

constexpr Primitive kPullback = construct("pullback", Family::call, kTakesBodies, check_pullback,
                                          kPullbackRules, pullback_forms);
constexpr Primitive kCustomVjp =
    construct("custom_vjp", Family::call, kTakesBodies, check_custom_vjp, kCustomVjpRules);

Returned custom_vjp_call(const Call& forward, const RuleCall& backward) {
  const UserBody both(forward);
  const TreeForms results = both.results.item(0);
  results.check_dense("custom_vjp", "the result");
  const UserBody rule(fitted_to(forward.arguments.tensors, backward(both.returned)));
  const TreeForms arguments = argument_tree(forward);
  // The cotangent of an only argument is not in a tuple.
  const bool is_bare = arguments.item(1).paths.empty() && rule.results.paths != arguments.paths;
  const TreeForms expected = is_bare ? arguments.item(0) : arguments;
  expected.check("custom_vjp", rule.results, "the backward rule's cotangent", "the argument");

  Flags is_result(results.forms.size(), true);
  is_result.resize(both.results.forms.size());
  const ClosedProgram quiet = silenced(both.closed);
  const ClosedProgram function{made_by("custom_vjp", with_outputs(*quiet.program, is_result)),
                               quiet.constants};
  Tensors leaves = bind_custom(kCustomVjp, both.closed, {function, quiet, rule.closed}, forward);
  leaves.resize(is_result.size());
  return {std::move(leaves), both.returned.skeleton};
}

}  // namespace topos::detail
