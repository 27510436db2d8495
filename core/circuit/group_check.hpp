#pragma once

#include <span>

#include "core/circuit/compiled.hpp"

namespace topos::detail::circuit {

/// A second circuit that holds records to what `declare_one_hot` promised: it has a root for each
/// promise, which is 0 where that holds. So the check is a `require` that comes before the first
/// circuit and runs under every transform. Null if no promise has a member among the `live` wires,
/// which ascend.
CompiledCircuit::Ref group_faults(const Builder& builder, std::span<const WireId> live);

}  // namespace topos::detail::circuit
