#pragma once

// Programs and equations, compared by what they say and not by who made them. The totals, probes
// and maps that they name may differ, so long as they correspond one to one.

#include <cstdint>

#include "core/program/program.hpp"

namespace topos::detail {

bool same_structure(const Program& first, const Program& second);
/// The same primitive and attributes. Operands and results are not compared.
bool same_operation(const Equation& first, const Equation& second);

// What is the same has the same hash, within one process.

std::uint64_t hash_of_structure(const Program& program);
/// Of its operation and the forms of its results.
std::uint64_t hash_of_operation(const Equation& equation, const PerValue<Form>& forms);

}  // namespace topos::detail
