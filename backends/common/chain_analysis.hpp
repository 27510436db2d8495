#pragma once

// What the data of a sparse chain allows. Each backend lays it out in its own way.

#include <cstdint>
#include <span>
#include <vector>

#include "core/plan/plan.hpp"

namespace topos::detail {

/// One layer, seen from its outputs.
struct LayerAnalysis {
  /// Row j lists the inputs that output j reads, in the order of its sum.
  PatternRef lines;
  /// One weight for each entry of `lines`, in the chain's dtype.
  HostBufferRef weights;
  /// Outputs with the same list of inputs form a group, and can share their loads. Group g is
  /// `members[group_offsets[g]]` up to `members[group_offsets[g + 1]]`. Every output is in one.
  std::vector<std::int32_t> members;
  std::vector<std::int32_t> group_offsets;
};

LayerAnalysis analyse_layer(const Plan& plan, std::span<const Tensor> constants,
                            const ChainStep& chain, std::size_t layer);

/// When a record whose values are all +0 or -0 may be dropped.
struct DeadRecords {
  /// A record that is all zero on entering this layer, or a later one, ends as `result`, bit for
  /// bit. It is the number of layers if no record may ever be dropped.
  std::size_t first_layer;
  /// One value for each output of the last layer. It need not be zero.
  HostBufferRef result;
};

DeadRecords analyse_dead_records(const Plan& plan, std::span<const Tensor> constants,
                                 const ChainStep& chain);

/// The elements that a load of an activation reads: one if its access is uniform, else one for
/// each of the layer's `outputs`.
HostBufferRef activation_parameter(const Plan& plan, std::span<const Tensor> constants,
                                   const Expression::Node& load, std::int64_t outputs);

}  // namespace topos::detail
