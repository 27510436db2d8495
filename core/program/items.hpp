#pragma once

#include "core/program/program.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

template <class T>
std::vector<T> items_of(const PerValue<T>& all, std::span<const ValueId> values) {
  return map_to_vector(values, [&](ValueId value) -> T { return all[value]; });
}

/// The parameters that are not constants.
inline std::span<const ValueId> arguments_of(const Program& program) {
  return std::span(program.parameters).subspan(program.constants);
}

/// Enters `items` as those of `values`.
template <class T, class Items>
void set_items(PerValue<T>& all, std::span<const ValueId> values, const Items& items) {
  for (std::size_t i = 0; i < values.size(); ++i) all[values[i]] = items[i];
}

inline std::vector<Form> parameter_forms(const Program& program) {
  return items_of(program.forms, program.parameters);
}

inline std::vector<Form> output_forms(const Program& program) {
  return items_of(program.forms, program.outputs);
}

}  // namespace topos::detail
