#include "core/control/support.hpp"

namespace topos::detail {
namespace {

Duals custom_transpose_jvp(const Applied& at, Tangents dx) {
  const auto& bodies = at.attribute<Bodies>();
  const TensorSpan captured = at.x.first(bodies.captured);
  const TensorSpan arguments = at.x.subspan(bodies.captured);
  const Tangents slopes = dx.subspan(bodies.captured);
  Duals y{at.on(at.x),
          tangents_through(bodies.programs[0], captured, dx.first(bodies.captured), arguments)};
  if (any_set(presence(slopes)))
    y.tangents =
        added(y.tangents, chain<Tangent>(at.on(chain(captured, or_zeros(slopes, arguments)))));
  return y;
}

std::vector<Tangent> custom_transpose_transpose(const Transposing& at, Tangents dy) {
  Bodies swapped = at.attribute<Bodies>();
  std::swap(swapped.programs[0], swapped.programs[1]);
  return apply_transposed(at, dy, [&](TensorSpan x) { return bind_all(at.primitive, swapped, x); });
}

/// It stays whole, unless what it captures is unknown.
Marked custom_transpose_split(const Applied& at, const Flags& unknown) {
  const auto& bodies = at.attribute<Bodies>();
  if (any_set(part(unknown, 0, bodies.captured))) return split_first_body(at, unknown);
  return {at.on(at.x), Flags(bodies.programs[0]->outputs.size(), true)};
}

constexpr ConstructRules kCustomTransposeRules{.jvp = custom_transpose_jvp,
                                               .vmap = batch_every_body,
                                               .split = custom_transpose_split,
                                               .transpose = custom_transpose_transpose};

void check_custom_transpose(const Application& at) {
  const BodyForms map(at, 2, SolveMark::optional);
  expect_dense(chain<Form>(map.arguments, map.results));
  // A solve is transposed by swapping the two bodies of its operator.
  const std::vector<Form>& results = at.attribute<Bodies>().solve ? map.arguments : map.results;
  expect_signature(map.bodies[0], map.operands, results);
  expect_signature(map.bodies[1], chain<Form>(map.captured, results), map.arguments);
}

}  // namespace

/// Bodies: the function and its transpose.
constexpr Primitive kCustomTranspose = construct("custom_transpose", Family::call, kTakesBodies,
                                                 check_custom_transpose, kCustomTransposeRules);

Returned custom_transpose_call(const Call& call, const RuleCall& transpose) {
  const TreeForms x = argument_tree(call).item(0);
  x.check_floating("custom_transpose", "the last argument");
  const UserBody function(call);
  function.results.check_floating("custom_transpose", "the result");
  const UserBody rule(transpose(function.returned));
  x.check("custom_transpose", rule.results, "the transpose's result", "the last argument");
  return {bind_custom(kCustomTranspose, function.closed, {function.closed, rule.closed}, call),
          function.returned.skeleton};
}

}  // namespace topos::detail
