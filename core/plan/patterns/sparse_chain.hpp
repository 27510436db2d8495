#pragma once

#include "core/plan/pattern.hpp"

namespace topos::detail {

struct ChainLayer {
  std::int64_t inputs, outputs;
  /// Both are constants.
  ValueId pattern, values;
  /// The work between this product and the next. Its index is the output, from 0 to `outputs`; it
  /// loads only constants, and gives the chain's dtype.
  Expression activation;
};

/// One or more sparse products in f32 or f64, each followed by elementwise work that treats all
/// batch rows, or records, alike. No layer has zero inputs or outputs.
struct ChainStep {
  SparseSide side;
  DType dtype;
  std::int64_t records;
  ValueId input;
  std::vector<ChainLayer> layers;

  Reads reads() const;
  std::string title(const Program& program) const;
  double operations(const Program& program) const;
};

struct SparseChain {
  using OwnStep = ChainStep;

  ChainStep step;

  static void match(const Graph& graph, Discovery& discovery);
  /// All else that it reads is constant.
  ChainStep work(StepBuilder& builder) const {
    builder.buffer(step.input);
    return step;
  }
};

}  // namespace topos::detail
