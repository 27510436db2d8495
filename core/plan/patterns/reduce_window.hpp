#pragma once

#include "core/plan/patterns/unfolded.hpp"

namespace topos::detail {

/// Reduces each row of the patches, which are [outputs, taps]. `taps` is at most kReduceBlock.
struct ReduceWindowStep {
  const Primitive* combine;
  std::int64_t outputs, taps;
  Expression image;
  Patches patches;
  Expression epilogue;

  Reads reads() const { return {{&image, &epilogue, fill_of(patches)}}; }
  std::string title(const Program& program) const;
  double operations(const Program& program) const;
};

/// A reduction over the taps of each window: a pool.
struct ReduceWindow {
  using OwnStep = ReduceWindowStep;

  const Primitive* combine;
  std::int64_t outputs, taps;
  Unfolded windows;

  static void match(const Graph& graph, Discovery& discovery);
  ReduceWindowStep work(StepBuilder& builder) const;
};

}  // namespace topos::detail
