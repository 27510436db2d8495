#pragma once

// Reverse mode is jvp, then partial evaluation, then transposition.

#include "core/ops/lists.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

/// A linear function between two lists of tensors. Both directions record into the open trace, and
/// take and give one item for each tensor of a list.
struct LinearMap {
  ClosedProgram closed;
  /// The inputs that are arguments of `closed`, and the outputs that it gives. The rest are zero.
  Flags reads, writes;

  std::vector<Tangent> forward(std::span<const Tensor> inputs) const;
  std::vector<Tangent> backward(Tangents outputs) const;
};

/// A program as its outputs and its derivative in the floating arguments among those that `vary`.
class Linearization {
 public:
  struct At {
    std::vector<Tensor> outputs;
    LinearMap derivative;
  };

  Linearization(const ClosedProgram& closed, const Flags& vary);

  /// With no trace open, it runs at once.
  At at(std::span<const Tensor> arguments) const;

 private:
  Stages stages_;
  Flags reads_, writes_;
};

/// A program that is linear in its floating arguments. The others keep the values given.
LinearMap as_linear_map(const ClosedProgram& closed, std::span<const Tensor> arguments);

}  // namespace topos::detail
