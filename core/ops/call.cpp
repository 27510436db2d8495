#include "core/ops/support.hpp"

namespace topos::detail {

/// Its operands are the callee's constants, then its arguments. Calls are inlined before any
/// derivation, so its rules never run.
constexpr Primitive kCall{
    .name = "call",
    .family = Family::call,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form>) -> std::vector<Form> {
      const Program& callee = *std::get<Callee>(attributes).program;
      std::vector<Form> forms;
      forms.reserve(callee.outputs.size());
      for (const ValueId output : callee.outputs) forms.push_back(callee.forms[output]);
      return forms;
    },
    .jvp = [](const Evaluated&, Tangents) -> Tangent { fail<Error>("jvp: a call is not inlined"); },
    .vmap = [](const Batched&) -> Tensor { fail<Error>("vmap: a call is not inlined"); },
};

}  // namespace topos::detail
