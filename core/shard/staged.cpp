#include "core/shard/staged.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/plan/rewrites.hpp"
#include "core/program/verify.hpp"
#include "core/shard/stages.hpp"
#include "core/shard/stepping.hpp"
#include "core/tensor/fail.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {

Staged::Staged(const DeviceProgram& program, Member self, DeviceId device, Numerics numerics)
    : self_(self), device_(device) {
  // Both come before the split into stages, so that work on constants is constant in every stage
  // that reads it, and a value keeps its layout from one stage to the next.
  ClosedProgram closed = fold_constants(program.closed, device, numerics);
  closed.program = made_by("settling layouts", settle_layouts(*closed.program));
  const Program& whole = *closed.program;
  std::map<ValueId, Slot> numbers;
  const auto slot = [&](ValueId value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  };
  const auto slots = [&](std::span<const ValueId> values) { return map_to_vector(values, slot); };
  const std::span<const ValueId> handed = std::span(whole.outputs).subspan(program.results);
  const std::span<const ValueId> taken = arguments_of(whole).subspan(program.arguments);
  caller_ = {slots(std::span(whole.outputs).first(program.results)),
             slots(arguments_of(whole).first(program.arguments))};

  for (const Stage& stage : split_into_stages(closed, program)) {
    Turn& turn = turns_.emplace_back();
    const std::vector<Equation>& equations = stage.closed.program->equations;
    if (!equations.empty()) turn.plan.emplace(stage.closed, device, numerics);
    turn.can_fail = std::ranges::any_of(equations, has_effect);
    turn.computed = {slots(stage.reads), slots(stage.writes)};
    if (turns_.size() > program.rounds.size()) break;

    const Round& round = program.rounds[turns_.size() - 1];
    for (const auto& [peer, position] : round.sends) {
      turn.receivers.push_back(peer);
      turn.exchanged.reads.push_back(slot(handed[position]));
    }
    for (const auto& [peer, position] : round.receives) {
      turn.senders.push_back(peer);
      turn.received.push_back(whole.forms[taken[position]]);
      turn.exchanged.writes.push_back(slot(taken[position]));
    }
    for (const Steered& steered : round.steered) {
      Construct& construct = turn.constructs.emplace_back(Construct{steered.scan, steered.members});
      for (const DeviceProgram& body : steered.bodies)
        construct.bodies.emplace_back(body, self, device, numerics);
      for (const std::size_t operand : steered.operands)
        construct.access.reads.push_back(slot(handed[operand]));
      for (const std::size_t result : steered.results) {
        construct.results.push_back(whole.forms[taken[result]]);
        construct.access.writes.push_back(slot(taken[result]));
      }
    }
  }

  initial_.resize(numbers.size());
  for (std::size_t i = 0; i < whole.constants; ++i) {
    const auto used = numbers.find(whole.parameters[i]);
    if (used != numbers.end()) initial_[used->second] = closed.constants[i];
  }
  mark_last_reads();
}

void Staged::mark_last_reads() {
  std::vector<bool> is_read_later(initial_.size());
  const auto mark = [&](Access& access) {
    for (const Slot slot : access.reads) {
      if (!is_read_later[slot]) access.last_reads.push_back(slot);
      is_read_later[slot] = true;
    }
  };
  mark(caller_);
  for (Turn& turn : std::views::reverse(turns_)) {
    for (Construct& construct : std::views::reverse(turn.constructs)) mark(construct.access);
    mark(turn.exchanged);
    mark(turn.computed);
  }
}

std::vector<Tensor> Staged::run(std::vector<Tensor> arguments, Transport* transport) const {
  std::vector<Tensor> slots = initial_;
  const auto read = [&](const Access& access) {
    std::vector<Tensor> tensors =
        map_to_vector(access.reads, [&](Slot slot) { return slots[slot]; });
    for (const Slot slot : access.last_reads) slots[slot] = {};
    return tensors;
  };
  const auto write = [&](const Access& access, std::vector<Tensor> tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i)
      slots[access.writes[i]] = std::move(tensors[i]);
  };

  write(caller_, std::move(arguments));
  for (const Turn& turn : turns_) {
    if (turn.plan) write(turn.computed, compute(turn, read(turn.computed)));
    if (!turn.senders.empty() || !turn.receivers.empty())
      write(turn.exchanged, exchange(turn, read(turn.exchanged), *transport));
    for (const Construct& construct : turn.constructs)
      write(construct.access, steer(construct, read(construct.access), *transport));
  }
  return read(caller_);
}

std::vector<Tensor> Staged::compute(const Turn& turn, std::vector<Tensor> arguments) const {
  std::vector<Tensor> results = turn.plan->run(std::move(arguments));
  // A card leaves a fault with this stage's results, and the caller may read only those of other
  // stages or devices. Downloading none of a result's bytes throws it now.
  if (turn.can_fail && !results.empty()) {
    Backend& backend = backend_of(device_);
    backend.download(backend.resized(buffer_on(results.front(), device_), 0));
  }
  return results;
}

std::vector<Tensor> Staged::exchange(const Turn& turn, const std::vector<Tensor>& sent,
                                     Transport& transport) const {
  const auto sends = tabulate(sent.size(), [&](std::size_t i) {
    return Outgoing{turn.receivers[i], buffer_on(sent[i], device_)};
  });
  const auto receives = tabulate(turn.senders.size(), [&](std::size_t i) {
    return Incoming{turn.senders[i], turn.received[i].bytes()};
  });

  std::vector<Tensor> received;
  for (BufferRef& buffer : transport.exchange(self_, sends, receives))
    received.push_back(
        Handles::make(turn.received[received.size()], Data{device_, std::move(buffer)}));
  return received;
}

Tensor Staged::agreed(std::span<const Member> members, const Tensor& own,
                      Transport& transport) const {
  if (self_ != members.front())
    return exchange({.senders = {members.front()}, .received = {form_of(own)}}, {}, transport)[0];
  const std::vector others(members.begin() + 1, members.end());
  exchange({.receivers = others}, std::vector(others.size(), own), transport);
  return own;
}

std::vector<Tensor> Staged::steer(const Construct& construct, std::vector<Tensor> operands,
                                  Transport& transport) const {
  const auto agree = [&](const Tensor& own) { return agreed(construct.members, own, transport); };
  if (construct.scan) {
    return step_through(*construct.scan, std::move(operands), construct.results, device_, agree,
                        [&](std::vector<Tensor> arguments) {
                          return construct.bodies.front().run(std::move(arguments), &transport);
                        });
  }
  const auto branch = agree(operands.back()).item<std::int64_t>();
  operands.pop_back();
  return construct.bodies[branch].run(std::move(operands), &transport);
}

void Staged::summarise(PlanSummary& summary, const std::string& title) const {
  for (std::size_t i = 0; i < turns_.size(); ++i) {
    const std::string stage = fmt::format("{}, stage {}", title, i + 1);
    if (turns_[i].plan) {
      const PlanSummary own = turns_[i].plan->summary();
      summary.text += fmt::format("\n{}\n{}", stage, own.text);
      summary.dot += own.dot;
      summary.steps += own.steps;
      summary.arena_bytes = std::max(summary.arena_bytes, own.arena_bytes);
    }
    for (const Construct& construct : turns_[i].constructs) {
      for (const Staged& body : construct.bodies) body.summarise(summary, stage + ", body");
    }
  }
}

}  // namespace topos::detail
