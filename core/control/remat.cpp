// The body captures all its inputs. It is inlined before planning, but its work is not merged
// with equal work outside it.

#include "core/control/support.hpp"

namespace topos::detail {
namespace {

std::vector<Tangent> record_remat(FunctionRef<std::vector<Tangent>()> body);

const ProgramRef& remat_body(const RuleContext& at) { return bodies_of(at.attributes).front(); }

Duals remat_jvp(const Applied& at, Tangents dx) {
  const std::vector<Tangent> all = record_remat([&] {
    const Duals y = push_forward({remat_body(at)}, at.x, dx);
    return chain<Tangent>(y.primals, y.tangents);
  });
  return {present_values(part(all, 0, all.size() / 2)), tail(all, all.size() / 2)};
}

Marked remat_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  Flags flags;
  const std::vector<Tangent> results = record_remat([&] {
    Marked y = batch_program({remat_body(at)}, at.x, is_batched, batch);
    flags = std::move(y.flags);
    return chain<Tangent>(y.values);
  });
  return {present_values(results), flags};
}

/// The unknown part takes no residuals: it runs the known part again for them.
Marked remat_split(const Applied& at, const Flags& unknown) {
  const Stages stages = partially_evaluate({remat_body(at)}, unknown);
  const Tensors known = unflagged(at.x, unknown);
  const std::vector<Tangent> early = record_remat([&] {
    return chain<Tangent>(part(evaluate(stages.known, known), 0, stages.known_outputs()));
  });
  const std::vector<Tangent> late = record_remat([&] {
    const Tensors again = evaluate(without_checks(stages.known), known);
    return chain<Tangent>(
        evaluate(stages.rest(known, tail(again, stages.known_outputs())), flagged(at.x, unknown)));
  });
  return {interleaved(present_values(early), present_values(late), stages.unknown_outputs),
          stages.unknown_outputs};
}

std::vector<Tangent> remat_transpose(const Transposing& at, Tangents dy) {
  return record_remat([&] { return pull_back_body(*remat_body(at), at.values, dy); });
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

std::vector<Tangent> record_remat(FunctionRef<std::vector<Tangent>()> body) {
  Flags gives;
  const ClosedProgram closed = trace_program({}, [&](const Tensors&) {
    const std::vector<Tangent> y = body();
    gives = presence(y);
    return present_values(y);
  });
  return among_zeros<Tensor>(bind_bodies(kRemat, {&closed, 1}, {}), gives);
}

}  // namespace

constexpr Primitive kRemat =
    construct("remat", Family::call, kTakesBodies, check_remat, kRematRules);

Returned remat_call(const Call& call) {
  const UserBody body(call);
  body.results.check_dense("remat", "the result");
  const Hoisted hoisted = hoist_reports(body.closed);
  const auto run = [&] {
    return record_reports(hoisted, present_values(record_remat([&] {
                            return chain<Tangent>(evaluate(hoisted.closed, call.arguments.tensors));
                          })));
  };
  return {as_one_operation_of_many(run), body.returned.skeleton};
}

}  // namespace topos::detail
