#pragma once

#include "core/program/program.hpp"

namespace topos::detail {

template <class T>
std::vector<T> items_of(const PerValue<T>& all, std::span<const ValueId> values) {
  std::vector<T> items;
  items.reserve(values.size());
  for (const ValueId value : values) items.push_back(all[value]);
  return items;
}

inline std::vector<Form> parameter_forms(const Program& program) {
  return items_of(program.forms, program.parameters);
}

inline std::vector<Form> output_forms(const Program& program) {
  return items_of(program.forms, program.outputs);
}

}  // namespace topos::detail
