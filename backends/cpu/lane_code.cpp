#include "backends/cpu/lane_code.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/ops/primitives.hpp"

namespace topos::detail::cpu {
namespace {

using Instruction = LaneInstruction::Kind;

/// What a run does for `node` when its operand number `held` is in the accumulator.
std::optional<Instruction> instruction_for(const Expression::Node& node, std::size_t held) {
  if (node.primitive == &kAdd) return Instruction::add;
  if (node.primitive == &kMultiply) return Instruction::multiply;
  if (node.primitive == &kSubtract)
    return held == 0 ? Instruction::subtract : Instruction::subtract_from;
  if (node.primitive == &kDivide) return held == 0 ? Instruction::divide : Instruction::divide_into;
  if (node.primitive == &kStrongMultiply) return Instruction::strong_multiply;
  if (node.primitive == &kStrongDivide)
    return held == 0 ? Instruction::strong_divide : Instruction::strong_divide_into;
  if (node.primitive->name == "negate") return Instruction::negate;
  return std::nullopt;
}

/// Deals a run's prefetches out evenly. Several in a row would wait for each other's cache misses.
void space_prefetches(std::vector<LaneInstruction>& run) {
  const auto tail = std::ranges::stable_partition(
      run, [](LaneInstruction each) { return each.kind != Instruction::prefetch; });
  const std::ptrdiff_t gap = std::ssize(run) / std::max<std::ptrdiff_t>(std::ssize(tail), 1);
  for (std::ptrdiff_t i = 0; i < std::ssize(tail); ++i)
    std::rotate(run.begin() + i * gap, tail.begin() + i, tail.begin() + i + 1);
}

class LaneCompiler {
 public:
  LaneCompiler(const LaneLoopStep& step, Target target)
      : step_(step), target_(target), varies_(step.varying()) {
    for (const Expression::Node& node : step.work.nodes) {
      Value value{node};
      value.is_uniform = node.primitive == nullptr
                             ? node.access.is_uniform()
                             : std::ranges::all_of(node.operands, [&](std::size_t operand) {
                                 return values_[operand].is_uniform;
                               });
      value.is_uniform &= !varies_[values_.size()];
      if (node.primitive == nullptr || !varies_[values_.size()]) value.place = code_.places++;
      code_.of_node.push_back(value.place.value_or(0));
      values_.push_back(std::move(value));
    }
    for (const LaneLoopStep::Input& input : step.inputs) values_[input.node].is_row = true;
  }

  LaneCode compile() && {
    std::vector<std::size_t> invariants;
    for (std::size_t node = 0; node < varies_.size(); ++node) {
      if (!varies_[node] && !is_given(node)) invariants.push_back(node);
    }
    code_.start = passes(invariants);
    busy_.clear();
    code_.step = passes(step_order());
    for (LanePass& pass : code_.step) space_prefetches(pass.instructions);
    code_.busy_places = busy_.size();
    return std::move(code_);
  }

 private:
  /// A node, or with one operand and no primitive, a copy.
  struct Value : Expression::Node {
    /// Set from the start for one that keeps a place of its own.
    std::optional<std::uint32_t> place;
    bool is_uniform = false;
    /// Whether it lies in a stacked value that has not been prefetched in this step.
    bool is_row = false;
  };

  bool is_given(std::size_t node) const { return values_[node].operands.empty(); }

  std::size_t add_copy(std::size_t of, std::optional<std::uint32_t> place) {
    values_.push_back(
        {{.kind = Expression::Node::Kind::apply, .dtype = values_[of].dtype, .operands = {of}},
         place});
    return values_.size() - 1;
  }

  /// The nodes in their own order, each output as soon as it is known, and each carry as soon as
  /// nothing more reads its present value.
  std::vector<std::size_t> step_order() {
    std::vector<std::size_t> order;
    for (std::size_t node = 0; node < varies_.size(); ++node) {
      if (varies_[node] && !is_given(node)) order.push_back(node);
    }
    const auto after_last = [&](const auto& holds) {
      return std::find_if(order.rbegin(), order.rend(), holds).base();
    };
    for (const LaneLoopStep::Output& output : step_.outputs) {
      code_.of_output.push_back(code_.places++);
      const std::size_t copy = add_copy(output.row.node, code_.of_output.back());
      values_[copy].is_row = true;
      order.insert(after_last([&](std::size_t i) { return i == output.row.node; }), copy);
    }
    // One that passes to another carry is put aside first, since they may pass in a circle.
    std::vector<std::size_t> nexts;
    for (const auto& [node, next] : step_.carries) {
      nexts.push_back(next.node);
      if (next.node == node ||
          std::ranges::count(step_.carries, next.node, &LaneLoopStep::Carried::node) == 0) {
        continue;
      }
      nexts.back() = add_copy(next.node, std::nullopt);
      order.insert(order.begin(), nexts.back());
    }
    for (std::size_t k = 0; k < nexts.size(); ++k) {
      const std::size_t carry = step_.carries[k].node;
      if (nexts[k] == carry) continue;
      const auto position = after_last([&](std::size_t i) {
        return i == nexts[k] || std::ranges::count(values_[i].operands, carry) > 0;
      });
      order.insert(position, add_copy(nexts[k], values_[carry].place));
    }
    return order;
  }

  /// Null unless a run can compute it.
  LaneRun run_for(const Value& value) const {
    if (value.dtype != DType::f32 && value.dtype != DType::f64) return nullptr;
    if (value.primitive != nullptr && !instruction_for(value, 0)) return nullptr;
    return lane_run(target_, value.dtype);
  }

  std::vector<LanePass> passes(const std::vector<std::size_t>& order) {
    std::vector<std::size_t> last_reader(values_.size());
    for (std::size_t at = 0; at < order.size(); ++at) {
      for (const std::size_t operand : values_[order[at]].operands) last_reader[operand] = at;
    }
    std::vector<LanePass> all;
    std::set<std::size_t> temporaries;
    std::vector<std::uint32_t> free_places;
    for (std::size_t at = 0; at < order.size(); ++at) {
      const std::size_t number = order[at];
      Value& value = values_[number];
      const LaneRun run = run_for(value);
      const bool only_feeds_next = run != nullptr && !value.place &&
                                   last_reader[number] == at + 1 &&
                                   run_for(values_[order[at + 1]]) == run &&
                                   std::ranges::count(values_[order[at + 1]].operands, number) == 1;
      if (!value.place && !only_feeds_next) {
        if (free_places.empty()) free_places.push_back(code_.places++);
        value.place = free_places.back();
        free_places.pop_back();
        temporaries.insert(number);
      }
      if (run == nullptr) {
        all.push_back(own_pass(value));
      } else {
        if (all.empty() || all.back().run != run) {
          all.push_back({.run = run});
          held_.clear();
        }
        extend(all.back().instructions, number);
      }
      for (const std::size_t operand : value.operands) {
        if (last_reader[operand] == at && temporaries.erase(operand) > 0)
          free_places.push_back(*values_[operand].place);
      }
    }
    return all;
  }

  LanePass own_pass(const Value& value) {
    LanePass pass{.result = *value.place, .size = size_of(value.dtype)};
    for (const std::size_t operand : value.operands)
      pass.operands.push_back(*values_[operand].place);
    busy_.insert(pass.result);
    busy_.insert(pass.operands.begin(), pass.operands.end());
    if (value.primitive != nullptr) {
      pass.loop = loop_finder(target_)(value.primitive->name, values_[value.operands.back()].dtype,
                                       value.dtype);
    }
    return pass;
  }

  void extend(std::vector<LaneInstruction>& run, std::size_t number) {
    const auto emit = [&](Instruction kind, std::size_t operand) {
      constexpr int kToUniform = static_cast<int>(Instruction::uniform_load);
      Value& value = values_[operand];
      if (std::exchange(value.is_row, false)) run.push_back({Instruction::prefetch, *value.place});
      if (value.is_uniform && kind != Instruction::store) {
        kind = static_cast<Instruction>(static_cast<int>(kind) + kToUniform);
      } else {
        busy_.insert(*value.place);
      }
      run.push_back({kind, *value.place});
    };
    const Value& value = values_[number];
    const std::vector<std::size_t>& operands = value.operands;
    const auto is_held = [&](std::size_t operand) { return held_.contains(operand); };
    const bool takes_second = operands.size() == 2 && is_held(operands[1]) &&
                              (!is_held(operands[0]) || !values_[operands[1]].place);
    const std::size_t first = takes_second ? 1 : 0;
    if (!is_held(operands[first])) {
      emit(Instruction::load, operands[first]);
      held_ = {operands[first]};
    }
    if (value.primitive != nullptr) {
      if (operands.size() == 1) {
        run.push_back({Instruction::negate, 0});
      } else if (value.primitive == &kAdd && run.back().kind == Instruction::negate) {
        // -x + y, of which derivatives are full, has the bits of y - x.
        run.pop_back();
        emit(Instruction::subtract_from, operands[1 - first]);
      } else {
        emit(*instruction_for(value, first), operands[1 - first]);
      }
      held_.clear();
    }
    held_.insert(number);
    if (value.place) emit(Instruction::store, number);
  }

  const LaneLoopStep& step_;
  Target target_;
  std::vector<bool> varies_;
  std::vector<Value> values_;
  LaneCode code_;
  /// The values that the accumulator equals.
  std::set<std::size_t> held_;
  std::set<std::uint32_t> busy_;
};

}  // namespace

LaneCode compile_lanes(const LaneLoopStep& step, Target target) {
  return LaneCompiler(step, target).compile();
}

}  // namespace topos::detail::cpu
