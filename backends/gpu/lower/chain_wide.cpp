// Schedules a chain that runs one launch a layer.

#include <algorithm>

#include <fmt/format.h>

#include "backends/gpu/lower/chain.hpp"
#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

using kernels::WideChainOperands;

/// Eight threads' packs are one cache line.
constexpr int kMostWideLanes = 8;
/// A second pack a thread halves the loads of weights; a third would crowd the L2 cache.
constexpr int kMostWidePacks = 2;
/// So many blocks leave each thread the registers for a shared bundle and its next quad.
constexpr int kResidentBlocks = 2;
/// The neurons that a thread copies or tests at a time.
constexpr int kStrip = 8;
/// The two workspaces take at most this share of the device. More records go in several passes.
constexpr std::size_t kWideShareOfMemory = 8;

class WideLowering {
 public:
  WideLowering(ScheduleBuilder& builder, const PreparedChain& chain)
      : builder_(builder),
        chain_(chain),
        lanes_(
            power_of_two_for(parts(chain.step.records, pack_of(chain.step.dtype)), kMostWideLanes)),
        packs_(power_of_two_for(parts(chain.step.records, lanes_ * pack_of(chain.step.dtype)),
                                kMostWidePacks)),
        tile_slots_(lanes_ * packs_ * pack_of(chain.step.dtype)),
        enter_(instantiate("wide_enter", config())),
        leave_(instantiate("wide_leave", config())),
        mark_(instantiate("wide_mark", config())),
        list_(instantiate("wide_list", config())),
        compact_(instantiate("wide_compact", config())) {
    for (const Expression& activation : chain.activations) {
      const std::string text = print_expression("Activation", activation, chain.step.dtype);
      layer_kernels_.push_back(instantiate("wide_layer", config().member(text)));
    }
  }

  void run() {
    const ChainStep& step = chain_.step;
    const std::size_t slot_bytes = chain_.width * size_of(step.dtype);
    const std::int64_t tiles_that_fit = std::max<std::int64_t>(
        builder_.limits().memory_bytes / kWideShareOfMemory / (2 * slot_bytes * tile_slots_), 1);
    const std::int64_t passes = parts(step.records, tiles_that_fit * tile_slots_);
    const std::int64_t slots = parts(step.records, passes * tile_slots_) * tile_slots_;
    const std::vector<std::int64_t> boundaries = chain_.boundaries(2, 2);
    builder_.remark(fmt::format("a launch a layer, {} records a pass, {}",
                                std::min(slots, step.records), chain_.describe()));
    const MapLaunch fill = result_fill();
    if (!boundaries.empty()) builder_.launch(fill.kernel, fill.shape, {chain_.result.base});

    const auto words = [&](std::int64_t count) {
      return builder_.workspace(count * sizeof(std::int64_t));
    };
    WideChainOperands operands{.packed = chain_.packed,
                               .edges = {kEdgesSlot, 0},
                               .from = builder_.workspace(slots * slot_bytes),
                               .to = builder_.workspace(slots * slot_bytes),
                               .live = {words(slots), words(1)},
                               .next_records = words(slots),
                               .origins = words(slots),
                               .marks = builder_.workspace(slots),
                               .width = chain_.width};
    for (; operands.first_record < step.records; operands.first_record += slots) {
      operands.records = std::min(slots, step.records - operands.first_record);
      run_pass(operands, boundaries);
    }
  }

 private:
  using Kernel = Instance<WideChainOperands>;

  Config config() const {
    Config config = chain_.config(kBlockThreads, packs_, kResidentBlocks);
    config.constant("kLanes", lanes_)
        .constant("kStrip", kStrip)
        .constant("kSide", kTransposeSide)
        .flag("kRight", chain_.step.side == SparseSide::right);
    return config;
  }

  Kernel instantiate(std::string_view function, const Config& config) {
    return builder_.instantiate(
        KernelFamily<WideChainOperands>{"chain_wide", function, "WideChainOperands"}, config);
  }

  /// Gives every record the result of a dead one, which survivors then overwrite.
  MapLaunch result_fill() {
    const ChainStep& step = chain_.step;
    const Access::Axis records{step.records, 0};
    const Access::Axis outputs{step.layers.back().outputs, 1};
    const Access access = step.side == SparseSide::right ? Access::of({records, outputs})
                                                         : Access::of({outputs, records});
    return instantiate_map(builder_, records.length * outputs.length,
                           load_of(chain_.dead_result, step.dtype, access));
  }

  void run_pass(WideChainOperands operands, std::span<const std::int64_t> boundaries) {
    const Limits& limits = builder_.limits();
    const std::int64_t tiles = parts(operands.records, tile_slots_);
    const auto over_strips = [&] {
      return launch_over(limits, tiles * tile_slots_ * parts(operands.neurons, kStrip));
    };
    const auto launch_and_swap = [&](const Kernel& kernel, const Launch& shape) {
      builder_.launch(kernel, shape, operands);
      std::swap(operands.from, operands.to);
    };

    operands.outside = chain_.input;
    operands.neurons = chain_.step.layers.front().inputs;
    launch_and_swap(enter_, over_strips());
    for (; operands.layer < chain_.layers(); ++operands.layer) {
      if (std::ranges::binary_search(boundaries, operands.layer)) {
        builder_.launch(mark_, over_strips(), operands);
        builder_.launch(list_, launch_over(limits, 1), operands);
        std::swap(operands.live.records, operands.next_records);
        launch_and_swap(compact_, over_strips());
      }
      operands.neurons = chain_.step.layers[operands.layer].outputs;
      launch_and_swap(layer_kernels_[chain_.activation_of_layer[operands.layer]],
                      layer_launch(tiles * parts(operands.neurons, kBlockThreads / lanes_)));
    }
    operands.outside = chain_.result;
    builder_.launch(leave_, over_strips(), operands);
  }

  /// Most launches of a deep chain find few records alive, so the grid is only what fits at once:
  /// blocks that have no work are then no cost.
  Launch layer_launch(std::int64_t blocks) const {
    const Limits& limits = builder_.limits();
    return launch_over(limits,
                       std::min<std::int64_t>(blocks, limits.multiprocessors * kResidentBlocks), 1);
  }

  ScheduleBuilder& builder_;
  const PreparedChain& chain_;
  int lanes_;
  int packs_;
  int tile_slots_;
  Kernel enter_;
  Kernel leave_;
  Kernel mark_;
  Kernel list_;
  Kernel compact_;
  /// One for each distinct activation.
  std::vector<Kernel> layer_kernels_;
};

}  // namespace

void launch_wide(ScheduleBuilder& builder, const PreparedChain& chain) {
  WideLowering(builder, chain).run();
}

}  // namespace topos::detail::gpu
