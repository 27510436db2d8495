#pragma once

#include <optional>
#include <span>

#include "core/circuit/compiled.hpp"

namespace topos::detail::circuit {

/// Holds records to what `declare_one_hot` promised. A second circuit computes the members, so that
/// the check is a `require` that comes before the first and runs under every transform.
class GroupCheck {
 public:
  /// Empty if none of the promises has a member among the `live` wires, which ascend.
  static std::optional<GroupCheck> of(const Builder& builder, std::span<const WireId> live);

  /// `rows` is [records, sources].
  void operator()(const Tensor& rows) const;

 private:
  explicit GroupCheck(CompiledCircuit::Ref faults) : faults_(std::move(faults)) {}

  /// It has a root for each promise, which is 0 where that holds.
  CompiledCircuit::Ref faults_;
};

}  // namespace topos::detail::circuit
