#include "core/shard/collectives.hpp"

#include <algorithm>
#include <map>

#include "core/shard/regions.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "topos/ops.hpp"

namespace topos::detail {
namespace {

/// From this size, a sum over three devices or more sends fewer bytes in two rounds than it saves
/// in latency with one.
constexpr std::size_t kLeastBytesOfTwoRounds = 1 << 16;

bool has_ranks(const Sharding& sharding) { return has_rank(sharding.devices()[0]); }

/// A device without a rank is each process's own, and meets only the devices of that process.
bool can_meet(DeviceId a, DeviceId b) {
  return has_rank(a) == has_rank(b) || (is_local(a) && is_local(b));
}

/// Which of a box's `holders` serves the device at `position` of another set.
DeviceId server(const Sharding& source, const std::vector<DeviceId>& holders, DeviceId reader,
                std::size_t position) {
  if (std::ranges::count(holders, reader) > 0) return reader;
  std::vector<DeviceId> near = holders;
  std::erase_if(near, [&](DeviceId holder) { return !can_meet(holder, reader); });
  if (near.empty()) {
    fail(
        "to: the value lies on {}, and so on no device of this process; replicate it over all "
        "ranks",
        Placement::replicated(source.devices()));
  }
  return near[position % near.size()];
}

/// One sharded axis over all the mesh axes that `sharded_axes` use, or over all that they do not.
ShardedAxis over_axes(const Mesh& mesh, std::span<const ShardedAxis> sharded_axes, bool used) {
  ShardedAxis all{};
  for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
    if (share_mesh_axes({.over = {axis}}, sharded_axes) == used) all.over.push_back(axis);
  }
  return all;
}

/// `target` with its longest whole axis sharded over `group`, if each device then gets some of it.
std::optional<Sharding> refined(const Sharding& target, const Shape& shape, ShardedAxis group) {
  std::vector<std::int64_t> lengths = shape.lengths();
  for (const ShardedAxis& sharded : target.sharded_axes) lengths[sharded.axis] = 0;
  const auto longest = std::ranges::max_element(lengths);
  const std::size_t shards = target.shard_count(group);
  if (longest == lengths.end() || std::cmp_less(*longest, shards)) return std::nullopt;
  group.axis = static_cast<int>(longest - lengths.begin());
  group.bounds = even_bounds(*longest, shards);
  Sharding finer = target;
  return finer.add(group) ? std::optional(finer) : std::nullopt;
}

/// A value whose shard on `self`, if it has one, is empty or is still to be filled.
Held blank(const Held& like, const Sharding& sharding, DeviceId self) {
  Held value{like.dtype, like.shape, sharding, {}, like.stage};
  if (const std::optional<std::size_t> position = sharding.position_of(self))
    value.local = zeros(sharding.local_shape(like.shape, *position), like.dtype);
  return value;
}

}  // namespace

Member Collectives::member(DeviceId device) const {
  return std::ranges::find(members_, device) - members_.begin();
}

Held Collectives::moved(const Held& value, const Sharding& target) {
  if (!value.sharding) {
    Held everywhere = value;
    everywhere.sharding = Sharding::whole(target.devices());
    if (!target.position_of(self_)) everywhere.local = {};
    return moved(everywhere, target);
  }
  const Sharding& source = *value.sharding;
  if (source == target) return value;
  if (value.shape.elements() == 0) return blank(value, target, self_);
  if (!Grid::common_to(value.shape, source, target) ||
      (has_ranks(source) && !has_ranks(target) && !source.sharded_axes.empty())) {
    return moved(moved(value, Sharding::whole(source.devices())), target);
  }
  const Held result = exchanged(value, target);
  if (result.stage != value.stage) {
    const char* within_a_set = source.refines(target) ? "all-gather" : "all-to-all";
    note(source.devices() == target.devices() ? within_a_set : "copy", result.stage - 1, result);
  }
  return result;
}

Held Collectives::exchanged(const Held& value, const Sharding& target) {
  const Sharding& source = *value.sharding;
  const Grid grid = *Grid::common_to(value.shape, source, target);
  std::map<Box, std::vector<DeviceId>> holders;
  for (std::size_t i = 0; i < source.devices().size(); ++i)
    holders[grid.box(source, i)].push_back(source.devices()[i]);

  const StageNumber stage = std::max(value.stage, current_);
  Held result = blank(value, target, self_);
  std::vector<Patch> patches;
  for (std::size_t i = 0; i < target.devices().size(); ++i) {
    const DeviceId reader = target.devices()[i];
    const Box wanted = grid.box(target, i);
    for (const auto& [held, devices] : holders) {
      const Box box = wanted.overlap(held);
      if (box.is_empty()) continue;
      if (std::ranges::count(devices, reader) == 0) result.stage = stage + 1;
      if (!has_ranks(source) && !is_local(reader)) continue;
      const DeviceId from = server(source, devices, reader, i);
      if (from == self_ && reader == self_) {
        patches.push_back({box, crop_to_box(value.local, held, box)});
      } else if (from == self_) {
        send(stage, reader, crop_to_box(value.local, held, box));
      } else if (reader == self_) {
        patches.push_back({box, receive(stage, from, {value.dtype, box.shape()})});
      }
    }
  }
  if (!patches.empty()) result.local = reshape(assembled(std::move(patches)), result.local.shape());
  return result;
}

Held Collectives::combined(const Held& partial, std::span<const ShardedAxis> sharded_axes,
                           const Sharding& target, const Combine& combine) {
  if (partial.shape.elements() == 0) return blank(partial, target, self_);
  const Sharding& base = *partial.sharding;
  const ShardedAxis group = over_axes(base.mesh, sharded_axes, true);
  const bool scatters = share_mesh_axes(group, target.sharded_axes);
  std::optional<Sharding> finer;
  if (!scatters && base.shard_count(group) > 2 &&
      partial.shape.elements() * size_of(partial.dtype) >= kLeastBytesOfTwoRounds) {
    finer = refined({base.mesh, target.sharded_axes}, partial.shape, group);
  }
  const Held sums = reduce_scattered(partial, sharded_axes, finer.value_or(target), combine);
  const Held result = finer ? exchanged(sums, target) : sums;
  note(scatters ? "reduce-scatter" : "all-reduce", sums.stage - 1, result);
  return result;
}

Held Collectives::reduce_scattered(const Held& partial, std::span<const ShardedAxis> sharded_axes,
                                   const Sharding& target, const Combine& combine) {
  const Sharding& base = *partial.sharding;
  const StageNumber stage = std::max(partial.stage, current_);
  Held result = blank(partial, target, self_);
  result.stage = stage + 1;
  const std::optional<std::size_t> own = base.position_of(self_);
  if (!own) return result;

  const ShardedAxis elsewhere = over_axes(base.mesh, sharded_axes, false);
  std::map<std::vector<std::size_t>, std::size_t> in_shard_order;
  for (std::size_t i = 0; i < base.devices().size(); ++i) {
    if (base.shard_index(elsewhere, i) != base.shard_index(elsewhere, *own)) continue;
    const auto index = [&](const ShardedAxis& sharded) { return base.shard_index(sharded, i); };
    in_shard_order[map_to_vector(sharded_axes, index)] = i;
  }
  const auto weight = [&](std::size_t position) {
    std::int64_t product = 1;
    for (const ShardedAxis& sharded : sharded_axes)
      product *= base.interval(sharded, position).length();
    return product;
  };

  const Grid grid = *Grid::common_to(partial.shape, base, target);
  const Box held = grid.box(base, *own);
  const Box wanted = grid.box(target, *own);
  std::optional<Partial> total;
  for (const auto& [shard, peer] : in_shard_order) {
    const DeviceId device = base.devices()[peer];
    if (const Box theirs = grid.box(target, peer);
        peer != *own && weight(*own) > 0 && !theirs.is_empty()) {
      send(stage, device, crop_to_box(partial.local, held, theirs));
    }
    if (weight(peer) == 0 || wanted.is_empty()) continue;
    const Tensor piece = peer == *own ? crop_to_box(partial.local, held, wanted)
                                      : receive(stage, device, {partial.dtype, wanted.shape()});
    const Partial term{reshape(piece, result.local.shape()), weight(peer)};
    total = total ? Partial{combine(*total, term), total->weight + term.weight} : term;
  }
  if (total) result.local = total->value;
  return result;
}

StageNumber Collectives::schedule(Family family, StageNumber ready) {
  const StageNumber stage = std::max(ready, current_);
  if (!floats_between_stages(family)) current_ = stage;
  return stage;
}

Round& Collectives::round(StageNumber stage) {
  if (rounds_.size() <= stage) rounds_.resize(stage + 1);
  return rounds_[stage];
}

std::size_t Collectives::hand_over(const Tensor& value) {
  handed_.push_back(value);
  return handed_.size() - 1;
}

std::size_t Collectives::take_in(const Form& form) {
  taken_.push_back(trace_.add_argument(form));
  return taken_.size() - 1;
}

void Collectives::send(StageNumber stage, DeviceId to, const Tensor& value) {
  round(stage).sends.push_back({member(to), hand_over(value)});
}

Tensor Collectives::receive(StageNumber stage, DeviceId from, const Form& form) {
  round(stage).receives.push_back({member(from), take_in(form)});
  return taken_.back();
}

void Collectives::note(std::string_view collective, StageNumber stage, const Held& value) {
  round(value.stage - 1);
  round(stage).collectives.push_back(fmt::format("{} {}{} to {}", collective, value.dtype,
                                                 value.shape,
                                                 value.sharding->placement(value.shape)));
}

DeviceProgram Collectives::finish(std::size_t arguments, std::vector<Tensor> results) {
  const std::size_t count = results.size();
  results.insert(results.end(), handed_.begin(), handed_.end());
  return {prune(trace_.finish(results)), arguments, count, std::move(rounds_)};
}

}  // namespace topos::detail
