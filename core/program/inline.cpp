#include "core/program/program.hpp"

namespace topos::detail {
namespace {

/// Appends the equations of `source`, applied to `arguments`, and gives its outputs.
std::vector<ValueId> append(Program& target, const Program& source,
                            const std::vector<ValueId>& arguments) {
  PerValue<ValueId> renamed(source.forms.size());
  const auto define = [&](const std::vector<ValueId>& values, const std::vector<ValueId>& names) {
    for (std::size_t i = 0; i < values.size(); ++i) renamed[values[i]] = names[i];
  };
  const auto rename = [&](std::vector<ValueId> values) {
    for (ValueId& value : values) value = renamed[value];
    return values;
  };

  define(source.parameters, arguments);
  for (const Equation& equation : source.equations) {
    if (equation.family() == Family::call) {
      const Program& callee = *std::get<Callee>(equation.attributes).program;
      define(equation.results, append(target, callee, rename(equation.operands)));
      continue;
    }
    for (const ValueId result : equation.results) {
      renamed[result] = target.forms.add(source.forms[result]);
    }
    target.equations.push_back({equation.primitive, equation.attributes, rename(equation.operands),
                                rename(equation.results)});
  }
  return rename(source.outputs);
}

}  // namespace

Program inline_calls(const Program& program) {
  Program flat{.constants = program.constants};
  for (const ValueId parameter : program.parameters) {
    flat.parameters.push_back(flat.forms.add(program.forms[parameter]));
  }
  flat.outputs = append(flat, program, flat.parameters);
  return flat;
}

}  // namespace topos::detail
