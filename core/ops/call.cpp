#include "core/ops/support.hpp"

namespace topos::detail {
namespace {

void check_call(const Application& at) {
  expect_forms(parameter_forms(*at.attribute<Callee>().program), at.x, "a callee that takes");
}

}  // namespace

/// Its operands are the callee's constants, then its arguments. Calls are inlined before any
/// derivation, so its rules never run.
constexpr Primitive kCall{
    .name = "call",
    .family = Family::call,
    .takes = {kAnyArity, kAnyDType, kKind<Callee>},
    .check = check_call,
    .forms = [](const Application& at) -> std::vector<Form> {
      return output_forms(*at.attribute<Callee>().program);
    },
    .jvp = [](const Evaluated&, Tangents) -> Tangent { fail<Error>("jvp: a call is not inlined"); },
    .vmap = [](const Batched&) -> Tensor { fail<Error>("vmap: a call is not inlined"); },
};

}  // namespace topos::detail
