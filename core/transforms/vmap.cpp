#include "core/ops/support.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

Tensor Batch::broadcast(const Tensor& value, bool is_batched) const {
  return is_batched ? value : broadcast_to(value, with_first_axis(value.shape(), size));
}

std::vector<Tensor> Batch::broadcast(const Marked& marked) const {
  return tabulate(marked.values.size(),
                  [&](std::size_t i) { return broadcast(marked.values[i], marked.flags[i]); });
}

bool reads_map(const Equation& equation, const Batch& batch) {
  return batch.name && find_within({&equation, 1}, [&](const Equation& inner) {
                         const auto* map = std::get_if<NamedMap>(&inner.attributes);
                         return map != nullptr && map->scope == batch.name;
                       }) != nullptr;
}

Marked batch_program(const ClosedProgram& closed, std::span<const Tensor> arguments,
                     const Flags& mapped, const Batch& batch) {
  const Program& program = *closed.program;
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  PerValue<bool> varies(program.forms.size());
  set_items(varies, arguments_of(program), mapped);
  const auto is_empty = [&](ValueId value) {
    return batch.size == 0 || program.forms[value].shape.elements() == 0;
  };

  for (const Equation& equation : program.equations) {
    const Flags is_batched = items_of(varies, equation.operands);
    // Every batch element adds and emits, even what they all share.
    if (!any_set(is_batched) && !std::holds_alternative<Recipient>(equation.attributes) &&
        !reads_map(equation, batch)) {
      record_again(equation, values);
      continue;
    }
    std::vector<Tensor> x = items_of(values, equation.operands);
    const RuleContext context{*equation.primitive, equation.attributes};
    if (const ConstructRules* rules = equation.primitive->construct;
        rules != nullptr && batch.size > 0) {
      const Marked y = rules->vmap.rule({context, x}, is_batched, batch);
      set_items(values, equation.results, y.values);
      set_items(varies, equation.results, y.flags);
    } else if (equation.family() == Family::require) {
      // The checks of a held element pass.
      if (batch.held && is_batched[0])
        x[0] = x[0] | ~along_axis(batch.held->running, 0, x[0].rank());
      equation.primitive->vmap.rule({context, x, is_batched, batch.size});
    } else {
      for (const ValueId result : equation.results) {
        const Form& form = program.forms[result];
        varies[result] = true;
        values[result] = is_empty(result)
                             ? zeros(with_first_axis(form.shape, batch.size), form.dtype)
                             : equation.primitive->vmap.rule({context, x, is_batched, batch.size});
      }
    }
  }
  return {items_of(values, program.outputs), items_of(varies, program.outputs)};
}

std::vector<Tensor> map_batch(const ClosedProgram& closed, std::span<const Tensor> arguments,
                              const Flags& mapped, const Batch& batch) {
  const Program& program = *closed.program;
  std::vector<Tensor> outputs = batch.broadcast(batch_program(closed, arguments, mapped, batch));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Form form = with_first_axis(program.forms[program.outputs[i]], batch.size);
    if (form.placement) outputs[i] = narrowed(outputs[i], *form.placement);
  }
  return outputs;
}

}  // namespace topos::detail
