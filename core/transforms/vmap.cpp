#include <algorithm>

#include "core/ops/support.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

Tensor Lanes::broadcast(const Tensor& value, bool has_lanes) const {
  return has_lanes ? value : broadcast_to(value, with_first_axis(value.shape(), count));
}

std::vector<Tensor> Lanes::broadcast(const Marked& marked) const {
  std::vector<Tensor> values;
  values.reserve(marked.values.size());
  for (std::size_t i = 0; i < marked.values.size(); ++i)
    values.push_back(broadcast(marked.values[i], marked.flags[i]));
  return values;
}

bool reads_map(const Equation& equation, const Lanes& lanes) {
  return lanes.name && find_within({&equation, 1}, [&](const Equation& inner) {
                         const auto* map = std::get_if<NamedMap>(&inner.attributes);
                         return map != nullptr && map->scope == lanes.name;
                       }) != nullptr;
}

Marked batch(const ClosedProgram& closed, std::span<const Tensor> arguments, const Flags& mapped,
             const Lanes& lanes) {
  const Program& program = *closed.program;
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  PerValue<bool> varies(program.forms.size());
  set_items(varies, arguments_of(program), mapped);
  const auto is_empty = [&](ValueId value) {
    return lanes.count == 0 || program.forms[value].shape.elements() == 0;
  };

  for (const Equation& equation : program.equations) {
    const Flags has_lanes = items_of(varies, equation.operands);
    // Every lane adds and emits, even what all lanes share.
    if (!any_set(has_lanes) && !std::holds_alternative<Recipient>(equation.attributes) &&
        !reads_map(equation, lanes)) {
      record_again(equation, values);
      continue;
    }
    std::vector<Tensor> x = items_of(values, equation.operands);
    const RuleContext context{*equation.primitive, equation.attributes};
    if (const ConstructRules* rules = equation.primitive->construct;
        rules != nullptr && lanes.count > 0) {
      const Marked y = rules->vmap.rule({context, x}, has_lanes, lanes);
      set_items(values, equation.results, y.values);
      set_items(varies, equation.results, y.flags);
    } else if (equation.family() == Family::require) {
      // The checks of a held lane pass.
      if (lanes.held && has_lanes[0])
        x[0] = x[0] | ~along_axis(lanes.held->running, 0, x[0].rank());
      equation.primitive->vmap.rule({context, x, has_lanes, lanes.count});
    } else {
      for (const ValueId result : equation.results) {
        const Form& form = program.forms[result];
        varies[result] = true;
        values[result] = is_empty(result)
                             ? zeros(with_first_axis(form.shape, lanes.count), form.dtype)
                             : equation.primitive->vmap.rule({context, x, has_lanes, lanes.count});
      }
    }
  }
  return {items_of(values, program.outputs), items_of(varies, program.outputs)};
}

std::vector<Tensor> map_lanes(const ClosedProgram& closed, std::span<const Tensor> arguments,
                              const Flags& mapped, const Lanes& lanes) {
  const Program& program = *closed.program;
  std::vector<Tensor> outputs = lanes.broadcast(batch(closed, arguments, mapped, lanes));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Form form = with_first_axis(program.forms[program.outputs[i]], lanes.count);
    if (form.placement) outputs[i] = narrowed(outputs[i], *form.placement);
  }
  return outputs;
}

}  // namespace topos::detail
