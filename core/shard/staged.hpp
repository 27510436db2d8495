#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/runtime/compiled.hpp"
#include "core/shard/device_program.hpp"

namespace topos::detail {

/// One device's program, ready to run: a plan for each stage, and the rounds between them.
class Staged {
 public:
  Staged(const DeviceProgram& program, Member self, DeviceId device, Numerics numerics);

  /// `transport` may be null if the program has no round.
  std::vector<Tensor> run(std::vector<Tensor> arguments, Transport* transport) const;

  /// Appends the plans of the stages. The arena is the largest of theirs.
  void summarise(PlanSummary& summary, const std::string& title) const;

 private:
  /// Where a call keeps a value between stages.
  using Slot = std::size_t;
  using Slots = std::vector<Slot>;

  /// What one stage, exchange or construct reads and writes.
  struct Access {
    Slots reads, writes;
    /// Those of `reads` that nothing reads afterwards. They are let go first, to be donated.
    Slots last_reads;
  };

  struct Construct {
    std::optional<Scan> scan;
    std::vector<Member> members;
    std::vector<Staged> bodies;
    std::vector<Form> results;
    Access access;
  };

  /// A stage, and the round after it.
  struct Turn {
    std::optional<Compiled> plan;
    bool can_fail = false;
    Access computed, exchanged;
    std::vector<Member> receivers, senders;
    std::vector<Form> received;
    std::vector<Construct> constructs;
  };

  void mark_last_reads();
  std::vector<Tensor> compute(const Turn& turn, std::vector<Tensor> arguments) const;
  /// The first member's copy of a scalar. Copies can differ under `fast`, and devices that then
  /// went different ways would wait for each other for ever.
  Tensor agreed(std::span<const Member> members, const Tensor& own, Transport& transport) const;
  std::vector<Tensor> exchange(const Turn& turn, const std::vector<Tensor>& sent,
                               Transport& transport) const;
  std::vector<Tensor> steer(const Construct& construct, std::vector<Tensor> operands,
                            Transport& transport) const;

  Member self_;
  DeviceId device_;
  /// The constants that are sent or returned as they are. Every other slot starts empty.
  std::vector<Tensor> initial_;
  /// It writes the arguments, and reads the results.
  Access caller_;
  std::vector<Turn> turns_;
};

}  // namespace topos::detail
