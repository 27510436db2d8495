#pragma once

#include "core/circuit/compiled.hpp"
#include "core/circuit/source_check.hpp"
#include "topos/api.hpp"

namespace topos::detail::circuit {

/// What stands behind a LayerProgram.
struct TOPOS_API Runnable {
  static LayerProgram make(const Builder& builder, const std::vector<Wire>& roots,
                           const CircuitOptions& options);
  static const Runnable& of(const LayerProgram& program);

  /// Runs `compiled`, which has this circuit's sources, on records of any rank.
  Tensor run(const CompiledCircuit::Ref& compiled, const Tensor& sources) const;
  /// The builder's name for a wire of `circuit->plain()`, and the reverse.
  Wire wire_of(WireId live) const;
  WireId find(Wire wire) const;

  CompiledCircuit::Ref circuit;
  std::optional<SourceCheck> check;
  /// See `group_faults`.
  CompiledCircuit::Ref faults;
  std::uint32_t serial;
};

WireRange range_of(const Bounds& bounds);

}  // namespace topos::detail::circuit
