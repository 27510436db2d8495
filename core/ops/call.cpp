#include "core/ops/support.hpp"

namespace topos::detail {

/// Its operands are the callee's constants, then its arguments.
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
};

}  // namespace topos::detail
