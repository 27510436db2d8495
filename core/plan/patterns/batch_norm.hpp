#pragma once

#include "core/plan/pattern.hpp"

namespace topos::detail {

/// Centring, scaling and shifting, each by one value for a channel. Each reader computes the
/// centred values afresh, so statistics that are written by hand need no buffer for them.
struct BatchNorm {
  ValueId centred;
  /// Whether its input has a buffer in any case, which costs no more to read than its result would.
  /// It has in training, and as an argument, as when the statistics came from several devices.
  bool has_stored_input;

  static void match(const Graph& graph, Discovery& discovery);
  bool is_recomputed(const Equation& equation) const {
    return has_stored_input || equation.results[0] == centred;
  }
};

}  // namespace topos::detail
