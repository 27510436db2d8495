// Packs intermediate values into one arena, so that two share bytes only if no step needs both.

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/plan/plan.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

/// Far beyond any machine, and low enough that offsets cannot wrap.
constexpr std::size_t kLargestArena = std::size_t{1} << 62;

struct Block {
  /// Empty for the workspace of a step.
  std::optional<ValueId> value;
  std::size_t bytes;
  /// The steps that write it and that last read it.
  std::size_t first, last;
  std::size_t offset = 0;
};

/// A set of bytes, as ranges that neither overlap nor touch.
class Bytes {
 public:
  void add(std::size_t begin, std::size_t end) {
    const auto first = std::ranges::lower_bound(runs_, begin, {}, &Run::end);
    const auto after = std::ranges::upper_bound(first, runs_.end(), end, {}, &Run::begin);
    if (first == after) {
      runs_.insert(first, {begin, end});
      return;
    }
    *first = {std::min(begin, first->begin), std::max(end, std::prev(after)->end)};
    runs_.erase(std::next(first), after);
  }

  /// The lowest offset, `from` or above, at which `count` bytes are outside the set.
  std::size_t gap(std::size_t from, std::size_t count) const {
    for (auto run = std::ranges::upper_bound(runs_, from, {}, &Run::end);
         run != runs_.end() && run->begin < from + count; ++run) {
      from = run->end;
    }
    return from;
  }

 private:
  struct Run {
    std::size_t begin, end;
  };

  std::vector<Run> runs_;
};

/// The bytes that are taken at each step. It is a segment tree over the steps, so that a block
/// meets a few merged sets, and not every other block.
class Occupancy {
 public:
  explicit Occupancy(std::size_t steps) : leaves_(std::bit_ceil(steps)), nodes_(2 * leaves_) {}

  /// Takes the lowest bytes that are free throughout the block's life, and gives their offset.
  std::size_t take(const Block& block) {
    find_nodes(block.first + leaves_, block.last + leaves_);
    std::size_t offset = 0;
    for (std::optional<std::size_t> tried; tried != offset;) {
      tried = offset;
      for (const Node* node : inside_) offset = node->ever.gap(offset, block.bytes);
      for (const Node* node : above_) offset = node->always.gap(offset, block.bytes);
    }
    const std::size_t end = offset + block.bytes;
    for (Node* node : inside_) {
      node->always.add(offset, end);
      node->ever.add(offset, end);
    }
    for (Node* node : above_) node->ever.add(offset, end);
    return offset;
  }

 private:
  /// A span of steps: what is taken at any of them, and what is taken for the span as a whole.
  struct Node {
    Bytes ever, always;
  };

  /// `inside_` then makes up the span between two leaves, and `above_` holds all their ancestors.
  void find_nodes(std::size_t first, std::size_t last) {
    inside_.clear();
    above_.clear();
    for (std::size_t low = first, high = last + 1; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) inside_.push_back(&nodes_[low++]);
      if (high % 2 == 1) inside_.push_back(&nodes_[--high]);
    }
    for (first /= 2, last /= 2; first > 0; first /= 2, last /= 2) {
      above_.push_back(&nodes_[first]);
      if (last != first) above_.push_back(&nodes_[last]);
    }
  }

  std::size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<Node*> inside_, above_;
};

/// Places the largest first, each at the lowest offset that is free throughout its life.
std::size_t pack(std::vector<Block>& blocks, std::size_t steps) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  Occupancy occupancy(steps);
  std::size_t total = 0;
  for (Block& block : blocks) {
    if (block.bytes == 0) break;
    block.offset = occupancy.take(block);
    total = std::max(total, block.offset + block.bytes);
    if (total > kLargestArena) fail<DeviceError>("plan: the intermediates need over 2^62 bytes");
  }
  return total;
}

std::size_t peak_live(const std::vector<Block>& blocks, std::size_t steps) {
  // A fall wraps, and the running sum wraps back.
  std::vector<std::size_t> changes(steps + 1);
  for (const Block& block : blocks) {
    changes[block.first] += block.bytes;
    changes[block.last + 1] -= block.bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace

void assign_locations(Plan& plan) {
  using Kind = Location::Kind;
  const Program& program = *plan.program;
  plan.locations = PerValue<Location>(program.forms.size());
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    plan.locations[program.parameters[i]] = i < program.constants
                                                ? Location{Kind::constant, i}
                                                : Location{Kind::argument, i - program.constants};
  }
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    plan.locations[program.outputs[i]] = {Kind::output, i};
  }

  std::vector<Block> blocks;
  PerValue<std::optional<std::size_t>> block_of(program.forms.size());
  const auto touch = [&](ValueId value, std::size_t step) {
    if (plan.locations[value].kind != Kind::none) return;
    if (!block_of[value]) {
      block_of[value] = blocks.size();
      const std::size_t units = (plan.form(value).bytes() + kArenaAlignment - 1) / kArenaAlignment;
      blocks.push_back({value, units * kArenaAlignment, step, step});
    }
    blocks[*block_of[value]].last = step;
  };
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    for (const ValueId value : reads(plan.steps[step])) touch(value, step);
    for (const ValueId value : plan.steps[step].results) touch(value, step);
    if (const auto* control = std::get_if<ControlStep>(&plan.steps[step].work))
      blocks.push_back({std::nullopt, control->workspace_bytes, step, step});
  }

  plan.arena_bytes = pack(blocks, plan.steps.size());
  plan.peak_live_bytes = peak_live(blocks, plan.steps.size());
  for (const Block& block : blocks) {
    if (block.value) {
      plan.locations[*block.value] = {Kind::arena, block.offset};
    } else {
      std::get<ControlStep>(plan.steps[block.first].work).workspace = block.offset;
    }
  }
}

}  // namespace topos::detail
