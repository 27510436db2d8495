#include "core/plan/access.hpp"

#include <algorithm>
#include <cstdlib>

namespace topos::detail {
namespace {

/// Follows an access into the coordinates of a view, and tracks how far it ranges along each of
/// the view's axes. Strides can describe it as long as no coordinate carries into the next.
class Walk {
 public:
  Walk(const Access& view, std::int64_t start) : axes_(view.axes.size()) {
    std::int64_t span = 1;
    for (std::size_t i = axes_.size(); i-- > 0;) {
      const std::int64_t coordinate = start / span % view.axes[i].length;
      axes_[i] = {view.axes[i], span, coordinate, coordinate};
      span *= view.axes[i].length;
    }
  }

  /// Appends `step` as axes over the view's operand, split where it crosses the view's axes.
  bool follow(Access::Axis step, std::vector<Access::Axis>& into) {
    if (step.stride == 0) {
      into.push_back(step);
      return true;
    }
    const auto along = std::ranges::find_if(
        axes_, [&](const Tracked& axis) { return axis.span <= std::abs(step.stride); });
    if (along == axes_.end() || step.stride % along->span != 0) return false;
    const std::int64_t pace = step.stride / along->span;
    if ((step.length - 1) * std::abs(pace) >= along->axis.length) {
      const std::int64_t lap = along->axis.length / std::abs(pace);
      if (lap < 2 || along->axis.length % pace != 0 || step.length % lap != 0) return false;
      if (!follow({step.length / lap, step.stride * lap}, into)) return false;
      step.length = lap;
    }
    (pace > 0 ? along->highest : along->lowest) += (step.length - 1) * pace;
    into.push_back({step.length, pace * along->axis.stride});
    return along->lowest >= 0 && along->highest < along->axis.length;
  }

 private:
  struct Tracked {
    Access::Axis axis;
    /// The elements of the view in one step along this axis.
    std::int64_t span;
    std::int64_t lowest, highest;
  };

  std::vector<Tracked> axes_;
};

}  // namespace

Access Access::of(std::vector<Axis> axes, std::int64_t offset) {
  std::size_t kept = 0;
  for (const Axis axis : axes) {
    if (axis.length == 1) continue;
    if (kept > 0 && axes[kept - 1].stride == axis.length * axis.stride) {
      axes[kept - 1] = {axes[kept - 1].length * axis.length, axis.stride};
    } else {
      axes[kept++] = axis;
    }
  }
  axes.resize(kept);
  return {std::move(axes), offset};
}

bool Access::is_identity() const {
  return offset == 0 && (axes.empty() || (axes.size() == 1 && axes[0].stride == 1));
}

bool Access::is_uniform() const {
  return axes.empty() || (axes.size() == 1 && axes[0].stride == 0);
}

bool Access::repeats() const {
  std::vector<Axis> by_pace = axes;
  std::ranges::sort(by_pace, {}, [](const Axis& axis) { return std::abs(axis.stride); });
  std::int64_t reach = 0;
  for (const Axis& axis : by_pace) {
    if (std::abs(axis.stride) <= reach) return true;
    reach += (axis.length - 1) * std::abs(axis.stride);
  }
  return false;
}

bool Access::ascends() const {
  std::int64_t reach = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->stride < reach) return false;
    reach += (axis->length - 1) * axis->stride;
  }
  return true;
}

std::optional<Access> through_view(const Access& access, const Access& view) {
  Walk walk(view, access.offset);
  std::vector<Access::Axis> axes;
  axes.reserve(access.axes.size());
  for (const Access::Axis& step : access.axes) {
    if (!walk.follow(step, axes)) return std::nullopt;
  }
  return Access::of(std::move(axes), view.position(access.offset));
}

std::optional<Access> through_view(const Access& access, const Shape& shape, const Strides& view) {
  std::vector<Access::Axis> axes(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) axes[axis] = {shape[axis], view.strides[axis]};
  return through_view(access, Access::of(std::move(axes), view.offset));
}

std::optional<std::vector<std::int64_t>> strides_over(const Access& access, const Shape& shape) {
  std::vector<Access::Axis> left = access.axes;
  std::vector<std::int64_t> strides(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const std::int64_t length = shape[axis];
    if (length == 1) continue;
    if (left.empty() || left.back().length % length != 0) return std::nullopt;
    strides[axis] = left.back().stride;
    left.back() = {left.back().length / length, left.back().stride * length};
    if (left.back().length == 1) left.pop_back();
  }
  return strides;
}

std::optional<SplitAccess> split_at(const Access& access, std::int64_t width) {
  std::vector<Access::Axis> rows = access.axes;
  std::vector<Access::Axis> columns;
  while (width > 1) {
    Access::Axis& last = rows.back();
    const std::int64_t taken = std::min(width, last.length);
    if (std::max(width, last.length) % taken != 0) return std::nullopt;
    columns.insert(columns.begin(), {taken, last.stride});
    last = {last.length / taken, last.stride * taken};
    if (last.length == 1) rows.pop_back();
    width /= taken;
  }
  return SplitAccess{Access::of(rows, access.offset), Access::of(columns)};
}

}  // namespace topos::detail
