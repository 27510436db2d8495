// The body captures all its inputs. It is inlined before planning, but its work is not merged
// with equal work outside it.

#include "core/control/support.hpp"

namespace topos::detail {
namespace {

Tensors record_remat(FunctionRef<Tensors()> body) {
  const ClosedProgram closed = trace_program({}, [&](const Tensors&) { return body(); });
  return bind_bodies(kRemat, {&closed, 1}, {});
}

/// The same for results that may be known to be zero, and then stay so.
std::vector<Tangent> remat_of_tangents(FunctionRef<std::vector<Tangent>()> body) {
  Flags gives;
  const Tensors values = record_remat([&] {
    const std::vector<Tangent> y = body();
    gives = presence(y);
    return present_values(y);
  });
  return among_zeros<Tensor>(values, gives);
}

const ProgramRef& remat_body(const RuleContext& at) { return bodies_of(at.attributes).front(); }

Duals remat_jvp(const Applied& at, Tangents dx) {
  const std::vector<Tangent> all = remat_of_tangents([&] {
    const Duals y = push_forward({remat_body(at)}, at.x, dx);
    return chain<Tangent>(y.primals, y.tangents);
  });
  return {present_values(part(all, 0, all.size() / 2)), tail(all, all.size() / 2)};
}

Marked remat_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  Flags flags;
  const Tensors results = record_remat([&] {
    Marked y = batch_program({remat_body(at)}, at.x, is_batched, batch);
    flags = std::move(y.flags);
    return y.values;
  });
  return {results, flags};
}

/// The unknown part takes no residuals: it runs the known part again for them.
Marked remat_split(const Applied& at, const Flags& unknown) {
  const Stages stages = partially_evaluate({remat_body(at)}, unknown);
  const Tensors known = unflagged(at.x, unknown);
  const Tensors early =
      record_remat([&] { return part(evaluate(stages.known, known), 0, stages.known_outputs()); });
  const Tensors late = record_remat([&] {
    const Tensors again = evaluate(without_checks(stages.known), known);
    return evaluate(stages.rest(known, tail(again, stages.known_outputs())),
                    flagged(at.x, unknown));
  });
  return {interleaved(early, late, stages.unknown_outputs), stages.unknown_outputs};
}

std::vector<Tangent> remat_transpose(const Transposing& at, Tangents dy) {
  return remat_of_tangents([&] { return pull_back_body(*remat_body(at), at.values, dy); });
}

constexpr ConstructRules kRematRules{.jvp = remat_jvp,
                                     .vmap = remat_vmap,
                                     .split = remat_split,
                                     .transpose = remat_transpose,
                                     .narrow = narrow_bodies,
                                     .recomputes = true};

void check_remat(const Application& at) {
  const BodyForms remat(at, 1);
  expect(remat.arguments.empty(), "every operand to be captured");
  expect_dense(remat.results);
  expect_signature(remat.bodies[0], remat.operands, remat.results);
}

}  // namespace

constexpr Primitive kRemat =
    construct("remat", Family::call, kTakesBodies, check_remat, kRematRules);

Returned remat_call(const Call& call) {
  const UserBody body(call);
  body.results.check_dense("remat", "the result");
  const Hoisted hoisted = hoist_reports(body.closed);
  const auto quiet = [&] { return evaluate(hoisted.closed, call.arguments.tensors); };
  const auto run = [&] { return record_reports(hoisted, record_remat(quiet)); };
  return {as_one_operation_of_many(run), body.returned.skeleton};
}

}  // namespace topos::detail
