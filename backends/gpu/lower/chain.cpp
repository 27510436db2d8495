#include "backends/gpu/lower/chain.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "backends/common/chain_analysis.hpp"
#include "backends/gpu/lower/chain_pack.hpp"
#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"
#include "kernels/chain_format.hpp"

namespace topos::detail::gpu {
namespace {

/// In a chain one thread sums a whole line, so a longer one would keep its block waiting.
constexpr std::int64_t kLongestLine = 16 * kDotChunk;
/// The kernels number a layer's packed entries in 32 bits. Half is left for the slices' padding.
constexpr std::int64_t kMostPackedEntries = std::int64_t{1} << 31;

kernels::RecordView view_of(const ChainStep& chain, Reference base, std::int64_t neurons) {
  if (chain.side == SparseSide::right) return {base, neurons, 1};
  return {base, 1, chain.records};
}

}  // namespace

Config PreparedChain::config(int threads, int packs, int resident_blocks) const {
  Config config(threads, false, resident_blocks);
  config.type("T", step.dtype)
      .type("Input", has_narrow_indices(step) ? "u16" : "u32")
      .constant("kChunk", kDotChunk)
      .constant("kPacks", packs);
  return config;
}

std::vector<std::int64_t> PreparedChain::boundaries(int first_depth, int growth) const {
  std::vector<std::int64_t> found;
  // Compacting costs about a layer, so it does not pay just before the last.
  for (std::int64_t depth = first_depth; first_droppable + depth + 1 < layers(); depth *= growth) {
    found.push_back(first_droppable + depth);
  }
  return found;
}

std::string PreparedChain::describe() const {
  return fmt::format("{:.0f}% of edges share loads, {}", 100 * shared_share,
                     first_droppable < layers()
                         ? fmt::format("dead records dropped from layer {}", first_droppable + 1)
                         : "no record can be dropped");
}

std::optional<std::string> refuse_chain(const ChainStep& chain, const ClosedProgram& closed,
                                        const Target& target) {
  const Program& program = *closed.program;
  std::unordered_map<ValueId, const Tensor*> constants;
  for (std::size_t index = 0; index < closed.constants.size(); ++index) {
    constants[program.parameters[index]] = &closed.constants[index];
  }
  for (const ChainLayer& layer : chain.layers) {
    const Pattern& pattern = *pattern_of(*constants.at(layer.pattern));
    if (pattern.entries() + kernels::kQuad * layer.outputs > kMostPackedEntries) {
      return fmt::format("a layer of {} entries is too large to pack", pattern.entries());
    }
    if (const std::int64_t longest = longest_line(pattern, chain.side); longest > kLongestLine) {
      return fmt::format("an output sums {} entries, which the general product does in parallel",
                         longest);
    }
    if (chain.layers.size() == 1 && target.uses_vendor &&
        suits_vendor(pattern, chain.dtype, chain.records)) {
      return "one layer goes to the vendor's library";
    }
  }
  if (chain.layers.size() == 1 && !choose_tile(chain, program, target.limits)) {
    return "one layer gains nothing from a chain unless it runs in shared memory";
  }
  return std::nullopt;
}

void lower(ScheduleBuilder& builder, const ChainStep& step, Reference result) {
  PackedChain packed = pack_chain(builder.plan(), builder.constants(), step);
  const DeadRecords dead = analyse_dead_records(builder.plan(), builder.constants(), step);
  const PreparedChain chain{
      .step = step,
      .width = width_of(step),
      .packed = builder.data(std::move(packed.bytes)),
      .activations = std::move(packed.activations),
      .activation_of_layer = std::move(packed.activation_of_layer),
      .shared_share = packed.shared_share,
      .first_droppable = static_cast<std::int64_t>(dead.first_layer),
      .dead_result = builder.data(std::span(dead.result->data(), dead.result->bytes())),
      .input = view_of(step, builder.value(step.input), step.layers.front().inputs),
      .result = view_of(step, result, step.layers.back().outputs)};
  if (const auto tile = choose_tile(step, *builder.plan().program, builder.limits())) {
    launch_on_chip(builder, chain, *tile);
  } else {
    launch_wide(builder, chain);
  }
}

}  // namespace topos::detail::gpu
