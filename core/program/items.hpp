#pragma once

#include "core/program/program.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

template <class T>
std::vector<T> items_of(const PerValue<T>& all, std::span<const ValueId> values) {
  return map_to_vector(values, [&](ValueId value) -> T { return all[value]; });
}

inline std::vector<Form> parameter_forms(const Program& program) {
  return items_of(program.forms, program.parameters);
}

inline std::vector<Form> output_forms(const Program& program) {
  return items_of(program.forms, program.outputs);
}

}  // namespace topos::detail
