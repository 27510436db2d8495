#pragma once

// Reverse mode is jvp, then partial evaluation, then transposition.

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

/// The items whose flag is set.
template <class T>
std::vector<T> flagged(std::span<const T> items, const Flags& flags) {
  std::vector<T> some;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) some.push_back(items[i]);
  }
  return some;
}

/// Undoes `flagged`, with zeros for the rest.
template <class T>
std::vector<Tangent> among_zeros(std::span<const T> some, const Flags& flags) {
  std::vector<Tangent> all(flags.size());
  auto next = some.begin();
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) all[i] = *next++;
  }
  return all;
}

}  // namespace topos::detail
