// Packs intermediate values into one arena, so that two share bytes only if no step needs both.

#include <algorithm>
#include <numeric>

#include "core/plan/plan.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

/// Far beyond any machine, and low enough that offsets cannot wrap.
constexpr std::size_t kLargestArena = std::size_t{1} << 62;

struct Block {
  ValueId value;
  std::size_t bytes;
  /// The steps that write it and that last read it.
  std::size_t first, last;
  std::size_t offset = 0;
};

/// Places the largest first, each at the lowest offset that is free throughout its life.
std::size_t pack(std::vector<Block>& blocks) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::vector<const Block*> by_offset;
  std::size_t total = 0;
  for (Block& block : blocks) {
    for (const Block* other : by_offset) {
      if (other->last < block.first || block.last < other->first) continue;
      if (block.offset + block.bytes <= other->offset) break;
      block.offset = std::max(block.offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block.offset, {}, &Block::offset), &block);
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
    if (plan.steps[step].result) touch(*plan.steps[step].result, step);
  }

  plan.arena_bytes = pack(blocks);
  plan.peak_live_bytes = peak_live(blocks, plan.steps.size());
  for (const Block& block : blocks) plan.locations[block.value] = {Kind::arena, block.offset};
}

}  // namespace topos::detail
