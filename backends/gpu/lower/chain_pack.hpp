#pragma once

// Lays out a chain's weights as kernels/chain_format.hpp says.

#include <cstddef>
#include <span>
#include <vector>

#include "core/plan/plan.hpp"

namespace topos::detail::gpu {

struct PackedChain {
  std::vector<std::byte> bytes;
  /// The distinct structures of the activations. Their loads read what is packed with a layer.
  std::vector<Expression> activations;
  /// Which of them each layer has.
  std::vector<int> activation_of_layer;
  /// The share of the multiply-adds whose loads serve several outputs.
  double shared_share = 0;
};

/// The most inputs or outputs of any layer.
std::int64_t width_of(const ChainStep& chain);

/// Whether the packed indices have 16 bits rather than 32.
bool has_narrow_indices(const ChainStep& chain);

PackedChain pack_chain(const Plan& plan, std::span<const Tensor> constants, const ChainStep& chain);

}  // namespace topos::detail::gpu
