#pragma once

// Ranks compute their shards of one result, each from its own copy of the program and of every
// tensor that is not sharded yet. This finds out if those copies differ, with no extra message.
//
// A tensor that enters a call across ranks is hashed once, and keeps its fingerprint. A call's
// results take theirs from the call, so a training loop never reads its state. The call's
// fingerprint travels in the signature of its messages.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/program/program.hpp"
#include "core/tensor/sharding.hpp"
#include "core/transport/transport.hpp"
#include "topos/numerics.hpp"

namespace topos::detail {

/// What the ranks that run one program must have in common. It does nothing for fewer than two.
class Agreement {
 public:
  /// The program is lowered, and lies on `members`.
  Agreement(const ClosedProgram& closed, std::span<const DeviceId> members, Numerics numerics);

  /// The signature of a call that is about to run. `exchanged` is the hash of its collectives.
  Signature enter(std::uint64_t exchanged, std::span<const Tensor> arguments) const;
  /// Gives a new result of that call its fingerprint.
  void mark(const Tensor& result, std::size_t position, Signature call) const;

  /// A parameter on which ranks must agree.
  struct Source {
    std::size_t position;
    /// Set if it is the memory of a view, whose other elements may differ.
    std::optional<Strided> view;
  };

 private:
  std::size_t ranks_;
  /// Of the program and its constants.
  Fingerprint fixed_;
  std::vector<Source> arguments_;
  /// For each result, whether all ranks get the same one.
  Flags is_common_;
};

/// Throws InputError, on each rank that has one of them, if two devices were given different
/// elements for one shard. `parts` has one for each device, as in `Shards`.
void check_replicas(const Sharding& sharding, std::span<const Tensor> parts);

}  // namespace topos::detail
