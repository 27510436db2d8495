#pragma once

// What central differences at many steps say about one slope. No single step serves every
// function: rounding spoils the short ones and curvature the long ones, at lengths that depend on
// the scales of the argument, the value and the slope.

#include <span>
#include <vector>

namespace topos::detail {

/// A function's values at `step` above and below a point.
struct Straddle {
  double step, above, below;

  double slope() const { return (above - below) / (2 * step); }
  bool is_level_with(double value) const { return above == value && below == value; }
};

struct SlopeEstimate {
  double slope, uncertainty;
};

/// The slope of a function that is `value` at the point, and did not move within `step` of it.
SlopeEstimate level_estimate(double value, double step, double epsilon);

/// The slopes that the straddles, whose steps ascend, leave possible. There are several where the
/// function has another slope at another scale, as a staircase has, and none if no value is finite.
/// `epsilon` is that of the dtype. A function that is level within less than `usual_step` is taken
/// to be so by rounding.
std::vector<SlopeEstimate> estimate_slopes(double value, std::span<const Straddle> straddles,
                                           double usual_step, double epsilon);

}  // namespace topos::detail
