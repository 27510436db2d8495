#pragma once

#include "core/circuit/compiled.hpp"
#include "core/program/primitive.hpp"
#include "topos/api.hpp"

namespace topos::detail::circuit {

extern const Primitive kCircuit;

TOPOS_API Layered attribute_of(const CompiledCircuit::Ref& circuit);

/// Binds the circuit primitive. Each operand is f32 [records, its width].
Tensor run(const CompiledCircuit::Ref& circuit, std::span<const Tensor> operands);

}  // namespace topos::detail::circuit
