#include "backends/cpu/lane_code.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "core/ops/primitives.hpp"

namespace topos::detail::cpu {
namespace {

class LaneLoopCompiler {
 public:
  LaneLoopCompiler(const LaneLoopStep& step, Target target) : step_(step), target_(target) {
    const std::vector<bool> varying = step.varying();
    const auto is_uniform = [&](std::size_t node) {
      return extents_[code_.of_node[node]] == Extent::element;
    };
    for (const Expression::Node& node : step.work.nodes) {
      const bool varies = varying[values_.size()];
      accumulator::Value& value = values_.emplace_back(node);
      // The baseline's machine may have no vectors, and then these are faster as their own loops.
      if (target == Target::baseline &&
          (node.primitive == &kMaximum || node.primitive == &kMinimum))
        value.is_accumulated = false;
      if (node.primitive == nullptr || !varies) {
        const bool is_same =
            !varies && (node.primitive == nullptr ? node.access.is_uniform()
                                                  : std::ranges::all_of(node.operands, is_uniform));
        value.slot = code_.places++;
        extents_.push_back(is_same ? Extent::element : Extent::whole);
      }
      if (!node.operands.empty()) (varies ? varying_ : invariant_).push_back(values_.size() - 1);
      code_.of_node.push_back(value.slot.value_or(0));
    }
    for (const LaneLoopStep::Input& input : step.inputs) values_[input.node].is_row = true;
  }

  LaneCode compile() && {
    code_.start = passes(invariant_);
    busy_.clear();
    code_.step = passes(step_order());
    code_.busy_places = busy_.size();
    return std::move(code_);
  }

 private:
  using Extent = accumulator::Extent;

  std::size_t add_copy(std::size_t of, std::optional<std::uint32_t> slot) {
    Expression::Node copy{
        .kind = Expression::Node::Kind::apply, .dtype = values_[of].dtype, .operands = {of}};
    values_.emplace_back(std::move(copy)).slot = slot;
    return values_.size() - 1;
  }

  /// The varying nodes, each output as soon as it is known, and each carry as soon as nothing more
  /// reads its present value.
  std::vector<std::size_t> step_order() {
    std::vector<std::size_t> order = varying_;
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
      order.insert(position, add_copy(nexts[k], values_[carry].slot));
    }
    return order;
  }

  /// Values that share a slot share a place, which keeps the table of places small in L1.
  std::vector<accumulator::Pass> passes(const std::vector<std::size_t>& order) {
    std::vector<accumulator::Pass> all =
        accumulator::compile(values_, order, code_.places, target_);
    extents_.resize(code_.places, Extent::whole);
    const auto renumber = [&](std::uint32_t& place) {
      place = *values_[place].slot;
      busy_.insert(place);
    };
    for (accumulator::Pass& pass : all) {
      for (accumulator::Instruction& each : pass.instructions) {
        // An operation that reads no operand may name one that has no slot.
        const std::uint32_t place = values_[each.place].slot.value_or(0);
        each = {each.operation, place, extents_[place]};
        if (each.extent == Extent::whole) busy_.insert(place);
      }
      std::ranges::for_each(pass.operands, renumber);
      if (pass.interpreter == nullptr) renumber(pass.result);
    }
    return all;
  }

  const LaneLoopStep& step_;
  Target target_;
  /// The nodes that are computed once, and those computed for each row.
  std::vector<std::size_t> invariant_, varying_;
  std::vector<accumulator::Value> values_;
  /// For each place. One element serves where all the columns have the same value.
  std::vector<Extent> extents_;
  LaneCode code_;
  std::set<std::uint32_t> busy_;
};

}  // namespace

LaneCode compile_lane_loop(const LaneLoopStep& step, Target target) {
  return LaneLoopCompiler(step, target).compile();
}

}  // namespace topos::detail::cpu
