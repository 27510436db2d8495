#pragma once

// What the two ways of running a sparse chain have in common.

#include "backends/gpu/lower/builder.hpp"

namespace topos::detail::gpu {

/// A chain with its data in the schedule.
struct PreparedChain {
  const ChainStep& step;
  std::int64_t width;
  Reference packed;
  /// See PackedChain.
  std::vector<Expression> activations;
  std::vector<int> activation_of_layer;
  double shared_share;
  /// See DeadRecords.
  std::int64_t first_droppable;
  Reference dead_result;
  kernels::RecordView input;
  kernels::RecordView result;

  std::int64_t layers() const { return std::ssize(step.layers); }

  /// The start of any of the chain's kernels' configurations.
  Config config(int threads, int packs, int resident_blocks) const;

  /// The layers before which survivors are compacted: `first_depth` layers after records may first
  /// be dropped, and then `growth` times as deep each time. Records die soon or not at all, so the
  /// work wasted on dead ones stays a bounded share, for a number of stages that grows slowly.
  std::vector<std::int64_t> boundaries(int first_depth, int growth) const;

  /// For a remark.
  std::string describe() const;
};

/// How a block holds its records in shared memory. See kernels/chain.hpp.
struct ChainTile {
  int packs;
  int copies;
  int threads;
  int records;
  std::size_t shared_bytes;
};

/// The fastest tile, or none if the chain is better run a launch a layer.
std::optional<ChainTile> choose_tile(const ChainStep& chain, const Program& program,
                                     const Limits& limits);

void launch_on_chip(ScheduleBuilder& builder, const PreparedChain& chain, const ChainTile& tile);
void launch_wide(ScheduleBuilder& builder, const PreparedChain& chain);

}  // namespace topos::detail::gpu
