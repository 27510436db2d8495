#include <algorithm>

#include "core/ops/support.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

std::vector<Tensor> map_lanes(const ClosedProgram& closed, std::span<const Tensor> arguments,
                              const Flags& mapped, std::int64_t lanes) {
  const Program& program = *closed.program;
  const auto shape_with_lanes = [&](ValueId value) {
    return with_first_axis(program.forms[value].shape, lanes);
  };
  PerValue<Tensor> values = bound_parameters(closed, arguments);
  PerValue<bool> varies(program.forms.size());
  for (std::size_t i = 0; i < mapped.size(); ++i) varies[arguments_of(program)[i]] = mapped[i];

  for (const Equation& equation : program.equations) {
    const Flags has_lanes = items_of(varies, equation.operands);
    if (std::ranges::count(has_lanes, true) == 0) {
      record_again(equation, values);
      continue;
    }
    const std::vector<Tensor> x = items_of(values, equation.operands);
    const Batched at{{*equation.primitive, equation.attributes}, x, has_lanes, lanes};
    if (equation.results.empty()) {
      equation.primitive->vmap.rule(at);
      continue;
    }
    const ValueId result = equation.results[0];
    const Shape shape = shape_with_lanes(result);
    varies[result] = true;
    values[result] = shape.elements() > 0 ? equation.primitive->vmap.rule(at)
                                          : zeros(shape, program.forms[result].dtype);
  }

  std::vector<Tensor> outputs;
  for (const ValueId output : program.outputs) {
    const Tensor all = broadcast_to(values[output], shape_with_lanes(output));
    const std::optional<Placement>& placement = program.forms[output].placement;
    outputs.push_back(placement ? all.to(*placement) : all);
  }
  return outputs;
}

}  // namespace topos::detail
