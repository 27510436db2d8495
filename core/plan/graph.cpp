#include "core/plan/graph.hpp"

namespace topos::detail {

Graph::Graph(const Program& program)
    : program_(program),
      producers_(program.forms.size()),
      readers_(program.forms.size()),
      outputs_(program.forms.size()),
      positions_(program.forms.size(), program.parameters.size()) {
  for (EquationIndex index = 0; index < program.equations.size(); ++index) {
    for (const ValueId operand : equation(index).operands) {
      std::vector<EquationIndex>& known = readers_[operand];
      if (known.empty() || known.back() != index) known.push_back(index);
    }
    for (const ValueId result : equation(index).results) producers_[result] = &equation(index);
  }
  for (const ValueId output : program.outputs) outputs_[output] = true;
  for (std::size_t i = 0; i < program.parameters.size(); ++i) positions_[program.parameters[i]] = i;
}

ValueId Graph::storage(ValueId value) const {
  while (producer(value) != nullptr && keeps_order(*producer(value))) {
    value = producer(value)->operands[0];
  }
  return value;
}

std::optional<Access> through(const Equation& view, const PerValue<Form>& forms,
                              const Access& access) {
  if (keeps_order(view)) return access;
  return through_view(access, forms[view.results[0]].shape,
                      view.primitive->strides(view.attributes, forms[view.operands[0]].shape));
}

std::optional<std::vector<std::int64_t>> Graph::source_strides(ValueId value) const {
  const Shape& shape = form(value).shape;
  std::optional<Access> access = Access::identity(shape.elements());
  for (const Equation* view = producer(value);
       access && view != nullptr && view->family() == Family::view;
       view = producer(view->operands[0])) {
    access = through(*view, *access);
  }
  return access ? strides_over(*access, shape) : std::nullopt;
}

}  // namespace topos::detail
