#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/circuit/layers.hpp"
#include "topos/api.hpp"

namespace topos::detail::circuit {

/// What the circuit primitive runs: a function from matrices with a row for each record to one
/// more. Its sources are the columns of its operands in turn. Any thread may use it.
class TOPOS_API CompiledCircuit {
 public:
  using Ref = std::shared_ptr<const CompiledCircuit>;

  /// `widths` has the columns of each operand.
  CompiledCircuit(Pruned plain, std::vector<std::uint32_t> widths, CircuitOptions options);

  /// The live operations as they were written.
  const Pruned& plain() const { return plain_; }
  /// The same with gather reads. Its origins are wires of `plain` if it differs from that.
  const Pruned& lowered() const { return lowered_ ? *lowered_ : plain_; }
  const Layers& layers() const { return layers_; }
  const std::vector<std::uint32_t>& widths() const { return widths_; }
  const CircuitOptions& options() const { return options_; }
  CircuitStatistics statistics() const;
  /// A hash of all that it is made from.
  const std::string& digest() const { return digest_; }

  /// The circuit that takes these operands and then a tangent for each that `varies`, and gives the
  /// tangent of the result. Null if that is always zero.
  Ref tangent(const std::vector<bool>& varies) const;
  /// For a circuit that is linear in the `unknown` operands: the one that takes the others and then
  /// the result's cotangent, and gives that of `operand`. Null if it is not linear in them.
  Ref transposed(const std::vector<bool>& unknown, std::size_t operand) const;

 private:
  Pruned plain_;
  std::optional<Pruned> lowered_;
  std::vector<std::uint32_t> widths_;
  CircuitOptions options_;
  Layers layers_;
  std::string digest_;

  mutable std::mutex mutex_;
  mutable std::map<std::vector<bool>, Ref> tangents_;
  mutable std::map<std::pair<std::vector<bool>, std::size_t>, Ref> transposes_;
};

}  // namespace topos::detail::circuit
