// Bodies: the function, and the rule, which takes the arguments, the results and the arguments'
// tangents.

#include "core/control/support.hpp"

namespace topos::detail {
namespace {

Duals custom_jvp_jvp(const Applied& at, Tangents dx) {
  const auto& bodies = at.attribute<Bodies>();
  const TensorSpan arguments = at.x.subspan(bodies.captured);
  const Tangents slopes = dx.subspan(bodies.captured);
  Duals y{at.on(at.x), tangents_through(bodies.programs[0], at.x.first(bodies.captured),
                                        dx.first(bodies.captured), arguments)};
  if (any_set(presence(slopes))) {
    const Tensors dy =
        evaluate({bodies.programs[1]}, chain(at.x, y.primals, or_zeros(slopes, arguments)));
    y.tangents = added(y.tangents, chain<Tangent>(dy));
  }
  return y;
}

Marked custom_jvp_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  const auto& bodies = at.attribute<Bodies>();
  const Flags mapped = tail(is_batched, bodies.captured);
  const Flags all(bodies.programs[0]->outputs.size(), true);
  const std::array programs{
      batched_body(at, 0, is_batched, mapped, batch),
      batched_body(at, 1, is_batched, chain<bool>(mapped, all, mapped), batch)};
  return {bind_bodies(at.primitive, programs, at.x.subspan(bodies.captured)), all};
}

constexpr ConstructRules kCustomJvpRules{
    .jvp = custom_jvp_jvp, .vmap = custom_jvp_vmap, .split = split_first_body};

void check_custom_jvp(const Application& at) {
  const BodyForms custom(at, 2);
  expect_dense(custom.results);
  expect_signature(custom.bodies[0], custom.operands, custom.results);
  expect_signature(custom.bodies[1], chain<Form>(custom.operands, custom.results, custom.arguments),
                   custom.results);
}

}  // namespace

constexpr Primitive kCustomJvp =
    construct("custom_jvp", Family::call, kTakesBodies, check_custom_jvp, kCustomJvpRules);

Returned custom_jvp_call(const Call& call, const RuleCall& rule) {
  const UserBody function(call);
  function.results.check_dense("custom_jvp", "the result");
  const UserBody tangent(rule(function.returned));
  function.results.check("custom_jvp", tangent.results, "the rule's tangent", "the result");
  return {bind_custom(kCustomJvp, function.closed, {function.closed, tangent.closed}, call),
          function.returned.skeleton};
}

}  // namespace topos::detail
