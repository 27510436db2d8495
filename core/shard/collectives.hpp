#pragma once

// Lowers moves and sums over devices to messages, and to the slices, concatenations and sums that
// stand around them in one device's program.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/program/trace.hpp"
#include "core/shard/device_program.hpp"
#include "core/tensor/sharding.hpp"

namespace topos::detail {

/// A value of the whole program, as one device's program has it.
struct Held {
  DType dtype = DType::f32;
  /// Of the whole.
  Shape shape;
  /// Empty for an uncommitted value, which any device computes for itself.
  std::optional<Sharding> sharding;
  /// An empty handle if the device is not of the set.
  Tensor local;
  /// The first stage that can read it. This is the same on every device.
  StageNumber stage = 0;
};

/// The partial result of one shard, and how many elements of the sharded axes went into it.
struct Partial {
  Tensor value;
  std::int64_t weight;
};

/// Combines the terms of two neighbouring runs of shards.
using Combine = std::function<Tensor(const Partial& earlier, const Partial& later)>;

/// Records into one device's program, which is the open trace.
class Collectives {
 public:
  Collectives(Trace& trace, std::span<const DeviceId> members, Member self)
      : trace_(trace), members_(members), self_(members[self]) {}

  DeviceId self() const { return self_; }
  Member member(DeviceId device) const;

  /// The value with the shards of `target`.
  Held moved(const Held& value, const Sharding& target);

  /// Combines, in shard order, the partial results along `sharded_axes`. Those of empty shards are
  /// left out. `target` refines the sharding of `partial`.
  Held combined(const Held& partial, std::span<const ShardedAxis> sharded_axes,
                const Sharding& target, const Combine& combine);

  /// The stage of an equation whose operands are there by `ready`.
  StageNumber schedule(Family family, StageNumber ready);
  Round& round(StageNumber stage);

  /// Makes one more extra output, or extra argument, and gives its position.
  std::size_t hand_over(const Tensor& value);
  std::size_t take_in(const Form& form);
  const Tensor& taken(std::size_t position) const { return taken_[position]; }

  DeviceProgram finish(std::size_t arguments, std::vector<Tensor> results);

 private:
  /// A move in one round, which it does not name.
  Held exchanged(const Held& value, const Sharding& target);
  Held reduce_scattered(const Held& partial, std::span<const ShardedAxis> sharded_axes,
                        const Sharding& target, const Combine& combine);

  void send(StageNumber stage, DeviceId to, const Tensor& value);
  Tensor receive(StageNumber stage, DeviceId from, const Form& form);
  /// Names the collective that gave `value`.
  void note(std::string_view collective, StageNumber stage, const Held& value);

  Trace& trace_;
  std::span<const DeviceId> members_;
  DeviceId self_;
  /// The stage of the latest equation that keeps its place.
  StageNumber current_ = 0;
  std::vector<Round> rounds_;
  std::vector<Tensor> handed_, taken_;
};

}  // namespace topos::detail
