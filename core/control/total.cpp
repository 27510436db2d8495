#include "core/control/support.hpp"
#include "core/program/scopes.hpp"
#include "topos/collect.hpp"

namespace topos::detail {
namespace {

Marked add_to_total_vmap(const Applied& at, const Flags& is_batched, const Batch& batch) {
  at.again({sum(batch.broadcast(at.x[0], is_batched[0]), {0})});
  return {};
}

constexpr ConstructRules kAddToTotalRules{.jvp = resultless_jvp, .vmap = add_to_total_vmap};

/// Inside a trace, the function's additions to this total become ordinary sums.
Returned collect_in_trace(ScopeId total, Tensor sum, const Call& call) {
  const OpenScope scope(total, {sum.dtype(), sum.shape()});
  const UserBody body(call);
  const Hoisted hoisted = hoist_reports(body.closed);
  Tensors results = evaluate(hoisted.closed, {});
  for (const auto& [primitive, to, operands] : hoisted.take_reports(results)) {
    if (to.scope == total) {
      sum = sum + operands[0];
    } else {
      bind_all(*primitive, to, operands);
    }
  }
  results.push_back(sum);
  return {std::move(results), body.returned.skeleton};
}

}  // namespace

constexpr Primitive kAddToTotal =
    construct("add_to_total", Family::call, {1, kNumbers, kKind<Recipient>}, check_alike,
              kAddToTotalRules, no_forms);

Returned total_call(ScopeId total, const Tensor& zero, const Call& call) {
  kAddToTotal.takes.dtypes.check("collect", zero.dtype());
  if (Trace::current() != nullptr) return collect_in_trace(total, zero, call);
  Tensor sum = zero;
  const OpenScope scope(total, {zero.dtype(), zero.shape()},
                        [&](const Recipient&, TensorSpan operands) { sum = sum + operands[0]; });
  Returned returned = call.run({}).returned;
  returned.tensors.push_back(sum);
  return returned;
}

}  // namespace topos::detail

namespace topos {

void Total::add(const Operand& value) const {
  using namespace detail;
  const std::optional<Form> form = find_scope(id_);
  if (!form) return;
  const Tensor* given = std::get_if<Tensor>(&Handles::value(value));
  if (given != nullptr && (given->dtype() != form->dtype || given->shape() != form->shape))
    fail("add: the value is {}, but the total is collected as {}", form_of(*given), *form);
  const Tensor term =
      given != nullptr ? *given : broadcast_to(to_tensor("add", value, form->dtype), form->shape);
  bind_all(kAddToTotal, Recipient{id_}, {&term, 1});
}

}  // namespace topos
