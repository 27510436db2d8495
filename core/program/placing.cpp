#include "core/program/placing.hpp"

#include <algorithm>
#include <functional>

#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

/// The sharded axis of `to` that divides the same row-major positions as `sharded` of `from` does.
std::optional<ShardedAxis> reshaped_axis(const ShardedAxis& sharded, const Shape& from,
                                         const Shape& to) {
  if (from.elements() == 0) return std::nullopt;
  const std::int64_t unit = Strides::row_major(from).strides[sharded.axis];
  const std::vector<std::int64_t> strides = Strides::row_major(to).strides;
  std::optional<ShardedAxis> found;
  for (int axis = 0; axis < to.rank(); ++axis) {
    const auto is_aligned = [&](std::int64_t bound) { return bound * unit % strides[axis] == 0; };
    if (to[axis] * strides[axis] % (sharded.period() * unit) != 0 ||
        !std::ranges::all_of(sharded.bounds, is_aligned)) {
      continue;
    }
    // Only a lopsided sharding suits several axes. It takes the first as long as its period.
    if (found && found->period() == to[found->axis]) break;
    found = sharded.on_axis(axis);
    for (std::int64_t& bound : found->bounds) bound = bound * unit / strides[axis];
  }
  return found;
}

bool is_sharded_within(const ProgramRef& body) {
  return std::ranges::any_of(body->forms, &Form::is_sharded);
}

/// The placement of the committed operands, none of which is sharded.
std::optional<Placement> common_device(std::string_view operation, std::span<const Form> operands) {
  std::optional<Placement> common;
  for (const Form& operand : operands) {
    if (!operand.placement) continue;
    if (common && operand.placement != common) common_devices(operation, operands);
    common = operand.placement;
  }
  return common;
}

}  // namespace

AxisMap AxisMap::aligned(std::span<const Form> operands) {
  AxisMap map;
  for (const Form& operand : operands) {
    std::vector<Fate>& fates = map.fates.emplace_back();
    for (int axis = 0; axis < operand.shape.rank(); ++axis) fates.push_back(Fate::kept(axis));
  }
  return map;
}

AxisMap AxisMap::all_but(int axis, std::span<const Form> operands) {
  AxisMap map = aligned(operands);
  for (std::vector<Fate>& fates : map.fates) fates[axis] = {};
  return map;
}

AxisMap elementwise_sharding(const Application& at) { return AxisMap::aligned(at.x); }

AxisMap rows_sharding(const Application& at) { return AxisMap::all_but(1, at.x); }

AxisMap reduction_sharding(const Application& at) {
  const Axes& reduced = at.attribute<Reduction>().axes;
  std::vector<Fate> fates(at.x[0].shape.rank());
  int next = at.primitive.family == Family::moments ? 1 : 0;
  for (int axis = 0; axis < std::ssize(fates); ++axis)
    fates[axis] = std::ranges::count(reduced, axis) > 0 ? Fate::combined(axis) : Fate::kept(next++);
  return {{fates}};
}

EquationSharding::EquationSharding(const Application& at, Shape result, const DeviceSet& devices)
    : map_(at.primitive.sharding != nullptr ? at.primitive.sharding(at) : AxisMap()),
      operands_(at.x.begin(), at.x.end()),
      shape_(std::move(result)),
      kept_(Sharding::whole(devices)) {
  // A reshape cannot tell which of several axes of length 1 was sharded, so a sharding that leaves
  // all on one device comes last, and gives way.
  for (const bool lopsided : {false, true}) {
    for (std::size_t i = 0; i < at.x.size(); ++i) {
      if (!at.x[i].is_sharded()) continue;
      const Sharding sharding = Sharding::of(at.x[i]);
      const bool is_empty = at.x[i].shape.elements() == 0;
      for (const ShardedAxis& sharded : sharding.sharded_axes) {
        const bool gives_way = !at.x[i].is_pattern() && (is_empty || sharded.is_lopsided());
        if (gives_way != lopsided) continue;
        if (kept_.sharded_axes.empty() && combined_.empty()) kept_.mesh = sharding.mesh;
        if ((kept_.mesh == sharding.mesh && follow(i, sharded)) || gives_way) continue;
        const Placement mended = needed(i).placement(at.x[i].shape);
        fail("{}: operand {} ({}) lies on {}, but is needed on {}; move it with .to({})",
             at.primitive.name, i, at.x[i], *at.x[i].placement, mended, placement_code(mended));
      }
    }
  }
  std::ranges::sort(combined_, {}, [](const ShardedAxis& sharded) {
    return std::pair(sharded.axis, -sharded.period());
  });
}

Fate EquationSharding::fate(std::size_t operand, int axis) const {
  const bool is_listed = operand < map_.fates.size() && axis < std::ssize(map_.fates[operand]);
  return is_listed ? map_.fates[operand][axis] : Fate();
}

bool EquationSharding::follow(std::size_t operand, const ShardedAxis& sharded) {
  if (map_.by_position) {
    const std::optional<ShardedAxis> moved = reshaped_axis(sharded, operands_[0].shape, shape_);
    return moved && kept_.add(*moved);
  }
  const auto [kind, label] = fate(operand, sharded.axis);
  if (kind == Fate::Kind::whole) return false;
  if (kind == Fate::Kind::entries) return needed(operand).refines({kept_.mesh, {sharded}});
  if (kind == Fate::Kind::kept)
    return !share_mesh_axes(sharded, combined_) && kept_.add(sharded.on_axis(label));
  Sharding partial{kept_.mesh, combined_};
  if (share_mesh_axes(sharded, kept_.sharded_axes) || !partial.add(sharded.on_axis(label)))
    return false;
  combined_ = std::move(partial.sharded_axes);
  return true;
}

Sharding EquationSharding::result() const {
  Sharding sharding = kept_;
  for (ShardedAxis& sharded : sharding.sharded_axes) {
    if (map_.gives_entries) sharded = sharded.by_entries();
    sharded.entries.clear();
  }
  return sharding;
}

Sharding EquationSharding::needed(std::size_t operand) const {
  const Shape& shape = operands_[operand].shape;
  Sharding sharding{kept_.mesh};
  if (map_.by_position) {
    // A lopsided sharding may land on another's axis. It is then left out, and changes only the
    // windows of devices that compute nothing.
    std::vector<ShardedAxis> sharded_axes = kept_.sharded_axes;
    std::ranges::stable_partition(sharded_axes, std::not_fn(&ShardedAxis::is_lopsided));
    for (const ShardedAxis& sharded : sharded_axes) {
      if (const auto back = reshaped_axis(sharded, shape_, shape)) sharding.add(*back);
    }
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [kind, label] = fate(operand, axis);
    if (kind == Fate::Kind::whole) continue;
    if (kind == Fate::Kind::entries) {
      sharding.sharded_axes.push_back(Sharding::of(operands_[0]).sharded_axes.front().by_entries());
      continue;
    }
    for (const ShardedAxis& sharded : kind == Fate::Kind::kept ? kept_.sharded_axes : combined_) {
      if (sharded.axis == label)
        sharding.sharded_axes.push_back({axis, sharded.over, sharded.bounds});
    }
  }
  return sharding;
}

bool EquationSharding::narrow_to(const Sharding& finer) {
  if (!finer.refines(kept_)) return false;
  const auto can_be_undone = [&](const ShardedAxis& sharded) {
    return reshaped_axis(sharded, shape_, operands_[0].shape).has_value();
  };
  if (map_.by_position && !std::ranges::all_of(finer.sharded_axes, can_be_undone)) return false;
  kept_ = finer;
  return true;
}

std::optional<DeviceSet> common_devices(std::string_view operation,
                                        std::span<const Form> operands) {
  const Form* first = nullptr;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Form& operand = operands[i];
    if (!operand.placement) continue;
    if (first == nullptr) first = &operand;
    if (operand.placement->devices() == first->placement->devices()) continue;
    if (!operand.is_sharded() && !first->is_sharded()) {
      fail("{}: an operand ({}) lies on {}, but another lies on {}; move it with .to(\"{}\")",
           operation, operand, *operand.placement, *first->placement, *first->placement);
    }
    // The one to move is the one that is on fewer devices.
    const bool moves_first =
        first->placement->devices().size() < operand.placement->devices().size();
    const Form& moved = moves_first ? *first : operand;
    const Form& stays = moves_first ? operand : *first;
    const Placement mended = moved.shape == stays.shape && !stays.is_pattern()
                                 ? *stays.placement
                                 : Placement::replicated(stays.placement->devices());
    fail("{}: operand {} ({}) lies on {}, but is needed on {}; move it with .to({})", operation,
         &moved - operands.data(), moved, *moved.placement, mended, placement_code(mended));
  }
  return first != nullptr ? std::optional(first->placement->devices()) : std::nullopt;
}

std::vector<Form> placed_results(const Primitive& primitive, Attributes& attributes,
                                 std::span<const Form> operands) {
  const Application at{primitive, attributes, operands};
  // A move and a jitted function have already worked out where their results lie.
  if (std::holds_alternative<Placement>(attributes) || std::holds_alternative<Callee>(attributes))
    return primitive.forms(at);
  const bool is_sharded = std::ranges::any_of(operands, &Form::is_sharded);
  const std::span<const ProgramRef> bodies = bodies_of(std::as_const(attributes));
  if (!bodies.empty() && (is_sharded || std::ranges::any_of(bodies, is_sharded_within)))
    return place_bodies(primitive, attributes, operands);

  std::vector<Form> results = primitive.forms(at);
  if (!is_sharded) {
    const std::optional<Placement> device = common_device(primitive.name, operands);
    for (Form& form : results) {
      if (!form.placement) form.placement = device;
    }
    return results;
  }
  const DeviceSet devices = *common_devices(primitive.name, operands);
  if (primitive.construct != nullptr) {
    for (Form& form : results) form.placement = Placement::replicated(devices);
    return results;
  }
  // A check has no result, and is divided as if its condition were one.
  const Shape shape = results.empty() ? operands[0].shape : results[0].shape;
  const Sharding sharding = EquationSharding(at, shape, devices).result();
  for (Form& form : results) form.placement = sharding.placement(form.shape);
  return results;
}

std::optional<Placement> joined(const Placement& first, const Placement& second,
                                const Shape& shape) {
  if (first == second) return first;
  Sharding both = Sharding::of(first, shape);
  if (!both.add(Sharding::of(second, shape))) return std::nullopt;
  return both.placement(shape);
}

}  // namespace topos::detail
