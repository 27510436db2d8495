#include "core/check/differences.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace topos::detail {
namespace {

/// It tells the slope from 0, and so from its opposite.
bool is_sharp(const SlopeEstimate& estimate) {
  return estimate.uncertainty < std::abs(estimate.slope);
}

/// An estimate for each straddle. Its uncertainty is from the most that the function has left a
/// straight line by then, which measures rounding, curvature and kinks alike.
std::vector<SlopeEstimate> estimate_each(double value, std::span<const Straddle> straddles,
                                         std::size_t first, double epsilon) {
  constexpr double kSafety = 4;
  std::vector<SlopeEstimate> estimates;
  double defect = epsilon * std::abs(value);
  for (std::size_t i = first; i < straddles.size(); ++i) {
    const Straddle& at = straddles[i];
    const auto apart = [&](std::size_t j) { return std::abs(at.slope() - straddles[j].slope()); };
    const double bend = std::abs((at.above - value) + (at.below - value)) / 2;
    const double drift =
        at.step * std::max(apart(i > 0 ? i - 1 : i), apart(std::min(i + 1, straddles.size() - 1)));
    defect = std::max({defect, bend, drift, epsilon * std::abs(at.above - at.below)});
    estimates.push_back({at.slope(), kSafety * defect / at.step});
  }
  return estimates;
}

}  // namespace

// A value near 0 may be the difference of terms near 1, as in log(1 + exp(x)), and round like them.
SlopeEstimate level_estimate(double value, double step, double epsilon) {
  return {0, 16 * epsilon * std::max(std::abs(value), 1.0) / step};
}

std::vector<SlopeEstimate> estimate_slopes(double value, std::span<const Straddle> straddles,
                                           double usual_step, double epsilon) {
  std::vector<Straddle> finite(straddles.begin(), straddles.end());
  std::erase_if(finite, [](const Straddle& at) { return !std::isfinite(at.slope()); });
  if (finite.size() < 2 || !std::isfinite(value)) return {};

  std::size_t moved = 0;
  while (moved < finite.size() && finite[moved].is_level_with(value)) ++moved;
  std::vector<SlopeEstimate> possible;
  std::optional<SlopeEstimate> level;
  if (moved == finite.size() || (moved > 0 && finite[moved - 1].step >= usual_step)) {
    level = level_estimate(value, finite[moved - 1].step, epsilon);
    possible.push_back(*level);
  }

  // Only a step that does better than the two beside it counts.
  const std::vector<SlopeEstimate> each = estimate_each(value, finite, moved, epsilon);
  for (std::size_t i = 0; i < each.size(); ++i) {
    const SlopeEstimate& next = each[i];
    if ((i > 0 && each[i - 1].uncertainty < next.uncertainty) ||
        (i + 1 < each.size() && each[i + 1].uncertainty < next.uncertainty))
      continue;
    // A vague estimate yields to a sharp one that is far more certain. That of the longest step
    // always does, since any bounded function seems level from afar.
    const auto overrules = [&](const SlopeEstimate& nearer) {
      return is_sharp(nearer) &&
             (16 * nearer.uncertainty < next.uncertainty || i + 1 == each.size());
    };
    if (is_sharp(next)) {
      std::erase_if(possible, [&](const SlopeEstimate& coarser) {
        return next.uncertainty < coarser.uncertainty &&
               std::abs(next.slope - coarser.slope) <= coarser.uncertainty;
      });
    } else if (std::ranges::any_of(possible, overrules) ||
               (level && level->uncertainty < next.uncertainty)) {
      continue;
    }
    possible.push_back(next);
  }
  return possible;
}

}  // namespace topos::detail
