#include "core/circuit/instructions.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::circuit {
namespace {

using kernels::Action;
using kernels::Instruction;

Action action_of(Kind kind) {
  switch (kind) {
    case Kind::boolean:
      return Action::boolean;
    case Kind::reglu:
      return Action::reglu;
    case Kind::product:
      return Action::product;
    case Kind::if_positive:
      return Action::if_positive;
    case Kind::if_not_negative:
      return Action::if_not_negative;
    default:
      return Action::store;
  }
}

class Assembler {
 public:
  Assembler(const Worklist& work, const Staging& staging)
      : work_(work), netlist_(work.netlist()), staging_(staging) {
    out_.steps = staging.steps;
    out_.slots = staging.slots;
    out_.instructions.resize((out_.steps + kernels::kFetchedSteps) * staging.workers);
  }

  Instructions assemble() && {
    for (std::size_t i = 0; i < work_.tasks().size(); ++i) {
      const auto [step, worker] = staging_.places[i];
      next_ = std::size_t{step} * staging_.workers + worker;
      write(work_.tasks()[i]);
    }
    for (const std::size_t step : staging_.barriers) flag(step, Instruction::kEndsStage);
    for (const std::size_t step : table_steps_) flag(step, Instruction::kUsesTables);
    return std::move(out_);
  }

 private:
  using Job = Worklist::Task::Job;

  void flag(std::size_t step, std::uint32_t bit) {
    const auto all =
        std::span(out_.instructions).subspan(step * staging_.workers, staging_.workers);
    if ((all.back().control & bit) != 0) return;
    for (Instruction& each : all) each.control |= bit;
  }

  std::uint32_t slot(WireId value) const {
    return value == kNoWire ? kernels::kUnreadSlot : staging_.slot_of[value];
  }

  std::vector<std::uint32_t> slots(std::span<const WireId> values) const {
    return map_to_vector(values, [&](WireId value) { return slot(value); });
  }

  /// Writes the form's instructions, and gives the last, which has `action` and `room` terms at
  /// most.
  Instruction& write(FormView form, Action action, std::uint32_t target = 0,
                     std::size_t room = Instruction::kTerms) {
    for (std::uint32_t flags = 0;; flags = Instruction::kContinues) {
      Instruction& now = out_.instructions[std::exchange(next_, next_ + staging_.workers)];
      const bool is_last = form.terms.size() <= room;
      const std::span terms =
          form.terms.first(std::min<std::size_t>(form.terms.size(), Instruction::kTerms));
      if (std::ranges::all_of(terms, [](Term term) { return std::abs(term.weight) == 1; }))
        flags |= Instruction::kUnitWeights;
      now.control = flags | terms.size() << Instruction::kTermsShift;
      now.bias = form.bias;
      std::ranges::fill(now.weights, -1.0F);
      for (std::size_t i = 0; i < terms.size(); ++i) {
        now.slots[i] = slot(terms[i].wire);
        now.weights[i] = terms[i].weight;
      }
      form.terms = form.terms.subspan(terms.size());
      if (!is_last) continue;
      now.control |= static_cast<std::uint32_t>(action) | target << Instruction::kTargetShift;
      return now;
    }
  }

  /// Equal tables are stored once.
  void attach(Instruction& now, std::vector<std::uint32_t> table, std::size_t length) {
    const auto [known, is_new] = tables_.try_emplace(std::move(table), out_.tables.size());
    if (is_new) out_.tables.insert(out_.tables.end(), known->first.begin(), known->first.end());
    table_steps_.push_back(next_ / staging_.workers - 1);
    now.slots[2] = known->second;
    now.weights[2] = static_cast<float>(length);
  }

  void write(const Worklist::Task& task) {
    if (task.job == Job::operation) return write(netlist_.operations[task.subject], task.subject);
    if (!task.is_transfer()) {
      const Action action = task.job == Job::locate ? Action::locate : Action::weigh;
      return attach(write({}, action, slot(work_.outputs(task)[0])), slots(work_.inputs(task)),
                    task.inputs);
    }
    const bool loads = task.job == Job::load;
    const std::span values = loads ? work_.outputs(task) : work_.inputs(task);
    Instruction& first = write({}, loads ? Action::load : Action::save);
    first.slots[0] = task.subject;
    first.slots[1] = task.matrix;
    attach(first, slots(values), values.size());
    std::fill_n(&first + 1, staging_.workers - 1, first);
  }

  void write(const Operation& op, WireId wire) {
    if (op.kind == Kind::read || op.kind == Kind::gather) return write_read(op, slot(wire));
    if (!has_gate(op.kind)) {
      write(netlist_.left(op), action_of(op.kind), slot(wire));
      return;
    }
    FormView gate = netlist_.right(op);
    // A relu takes both zeros alike, and a sum that does not start from -0 is never -0.
    if (op.kind == Kind::reglu && std::bit_cast<std::uint32_t>(gate.bias) << 1 == 0) gate.bias = 0;
    if (!Worklist::is_relu(op)) write(netlist_.left(op), Action::hold);
    write(gate, Worklist::is_relu(op) ? Action::relu : action_of(op.kind), slot(wire));
  }

  void write_read(const Operation& op, std::uint32_t target) {
    const bool is_lookup = work_.is_lookup(op);
    // Both the bits of +0 and its slot are 0.
    static_assert(kernels::kZeroSlot == 0);
    std::vector<std::uint32_t> table{0};
    for (const Term& entry : netlist_.right(op).terms) {
      table.push_back(is_lookup
                          ? std::bit_cast<std::uint32_t>(netlist_.operations[entry.wire].left_bias)
                          : slot(entry.wire));
    }
    if (op.below == TableEdge::clamp) table[0] = table[1];
    table.push_back(op.above == TableEdge::clamp ? table.back() : 0);

    const bool gathers = op.kind == Kind::gather;
    const Action action = is_lookup ? Action::lookup : gathers ? Action::gather : Action::read;
    Instruction& last = write(netlist_.left(op), action, target, Instruction::kTerms - 1);
    attach(last, std::move(table), op.right_terms);
    if (!gathers) return;
    last.slots[0] = slot(work_.position_of(op.subject));
    if (netlist_.groups[op.subject].kind == OneHot::at_most_one)
      last.slots[1] = slot(work_.mass_of(op.subject));
  }

  const Worklist& work_;
  const Netlist& netlist_;
  const Staging& staging_;
  Instructions out_{};
  std::size_t next_ = 0;
  std::vector<std::size_t> table_steps_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> tables_;
};

}  // namespace

Instructions assemble(const Worklist& work, const Staging& staging) {
  if (staging.slots > kernels::kMostSlots) {
    fail("circuit: {} values are live at once; expected at most {}", staging.slots,
         kernels::kMostSlots);
  }
  return Assembler(work, staging).assemble();
}

}  // namespace topos::detail::circuit
