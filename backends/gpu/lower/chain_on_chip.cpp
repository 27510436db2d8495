// Chooses the tile and the stages of a chain that runs in shared memory.

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>

#include "backends/gpu/lower/chain.hpp"
#include "backends/gpu/lower/chain_pack.hpp"

namespace topos::detail::gpu {
namespace {

using kernels::ChainStageOperands;
using kernels::Fill;

constexpr KernelFamily<ChainStageOperands> kStage{"chain", "chain_stage", "ChainStageOperands"};
constexpr KernelFamily<kernels::ClearOperands> kClear{"chain", "clear", "ClearOperands"};

/// A multiprocessor's registers hold so many threads with the 128 that a shared bundle needs.
constexpr int kResidentThreads = 512;
constexpr int kFewestThreads = 64;
constexpr int kMostPacks = 4;
/// The columns of 16 bytes that shared memory's banks make.
constexpr int kBankColumns = 8;
/// The shared memory that `simt::barrier_or` takes on AMD cards.
constexpr std::size_t kBarrierBytes = 256;
/// Beyond it, tiles are so small that streaming the weights for each costs more than gathering
/// from the L2 cache does.
constexpr std::int64_t kWidestOnChip = 2048;
/// A multiprocessor streams about so many weights in the time that one launch takes.
constexpr std::int64_t kEntriesPerLaunch = std::int64_t{1} << 16;

/// A thread for two outputs. On AMD's cards with 32 lanes, known by their small shared memory, the
/// compiler leaves a block of `kResidentThreads` too few registers.
int threads_for(std::int64_t width, const Limits& limits) {
  constexpr std::size_t kSmallSharedBytes = std::size_t{64} << 10;
  const bool halves = limits.warp_size == 32 && limits.shared_bytes_per_block <= kSmallSharedBytes;
  return std::max(power_of_two_for(width / 2, halves ? kResidentThreads / 2 : kResidentThreads),
                  kFewestThreads);
}

/// The cycles of shared memory and L1 that a warp takes for one entry of each of its bundles.
double cycles_per_step(const ChainTile& tile) {
  // The passes that eight random gathers need, on average, when a row spans 1, 2, 4 or 8 columns.
  constexpr std::array kPasses{2.6, 2.4, 1.9, 1.0};
  constexpr double kCyclesPerPack = 4;
  constexpr double kWeightCycles = 2;
  constexpr double kTypicalLength = 32;
  const double gathers = kPasses[std::countr_zero<unsigned>(tile.packs * tile.copies)];
  // Once a line, its sums are written and read, and its copies are written.
  const double writes = (2 + tile.copies) / kTypicalLength;
  return tile.packs * kCyclesPerPack * (gathers + writes) + kWeightCycles;
}

/// The distinct activations, and the function that picks one.
std::string print_activations(const PreparedChain& chain) {
  std::string text;
  std::string cases;
  for (std::size_t number = 0; number < chain.activations.size(); ++number) {
    const std::string name = fmt::format("Activation{}", number);
    text += print_expression(name, chain.activations[number], chain.step.dtype);
    const bool is_last = number + 1 == chain.activations.size();
    cases += fmt::format("      {}: return body({}(parameters));\n",
                         is_last ? "default" : fmt::format("case {}", number), name);
  }
  return text + fmt::format(R"(  template <class Body>
  TOPOS_FN static void with_activation(int number, LayerParameters parameters, const Body& body) {{
    switch (number) {{
{}    }}
  }}
)",
                            cases);
}

/// Where survivors wait between stages, record by record. The result serves if it has that order
/// and room enough, since a record that waits has not been given its result.
kernels::RecordView parking_for(ScheduleBuilder& builder, const PreparedChain& chain,
                                std::span<const std::int64_t> boundaries) {
  std::int64_t neurons = 0;
  for (const std::int64_t layer : boundaries) {
    neurons = std::max(neurons, chain.step.layers[layer].inputs);
  }
  if (chain.step.side == SparseSide::right && neurons <= chain.result.record_stride) {
    return chain.result;
  }
  return {builder.workspace(chain.step.records * neurons * size_of(chain.step.dtype)), neurons, 1};
}

/// An empty list for the survivors of each of `stages`. Every other one has the same memory.
std::vector<kernels::LiveList> empty_lists(ScheduleBuilder& builder,
                                           const Instance<kernels::ClearOperands>& clear,
                                           std::int64_t stages, std::int64_t records) {
  if (stages == 0) return {};
  constexpr std::int64_t kWord = sizeof(std::int64_t);
  const Reference counts = builder.workspace(stages * kWord);
  const std::array places{builder.workspace(records * kWord), builder.workspace(records * kWord)};
  builder.launch(clear, launch_over(builder.limits(), stages), {counts, stages});
  std::vector<kernels::LiveList> lists(stages);
  for (std::int64_t stage = 0; stage < stages; ++stage) {
    lists[stage] = {places[stage % 2], {counts.slot, counts.offset + stage * kWord}};
  }
  return lists;
}

}  // namespace

std::optional<ChainTile> choose_tile(const ChainStep& chain, const Program& program,
                                     const Limits& limits) {
  const std::int64_t width = width_of(chain);
  if (width > kWidestOnChip) return std::nullopt;
  const int threads = threads_for(width, limits);
  std::optional<ChainTile> best;
  double least_cycles = 0;
  for (int packs = 1; packs <= kMostPacks; packs *= 2) {
    for (int copies = 1; packs * copies <= kBankColumns; copies *= 2) {
      const int records = packs * pack_of(chain.dtype);
      const ChainTile tile{
          packs, copies, threads, records,
          width * (copies + 1) * packs * kernels::kPackBytes + records * sizeof(std::int32_t)};
      const std::int64_t waves = parts(parts(chain.records, records), limits.multiprocessors);
      const double cycles = double(waves) * cycles_per_step(tile);
      const bool fits = tile.shared_bytes + kBarrierBytes <= limits.shared_bytes_per_block;
      if (fits && (!best || cycles < least_cycles)) {
        best = tile;
        least_cycles = cycles;
      }
    }
  }
  if (!best) return std::nullopt;

  // A few tiles leave most of the device idle, which launches of their own would give heavy layers.
  constexpr int kBusyShare = 4;
  std::int64_t entries = 0;
  for (const ChainLayer& layer : chain.layers) entries += *program.forms[layer.pattern].capacity;
  const bool is_mostly_idle =
      parts(chain.records, best->records) * kBusyShare < limits.multiprocessors;
  if (is_mostly_idle && entries > kEntriesPerLaunch * std::ssize(chain.layers)) return std::nullopt;
  return best;
}

void launch_on_chip(ScheduleBuilder& builder, const PreparedChain& chain, const ChainTile& tile) {
  const Limits& limits = builder.limits();
  const std::int64_t records = chain.step.records;
  const int resident = static_cast<int>(
      std::clamp<std::size_t>(limits.shared_bytes_per_multiprocessor / tile.shared_bytes, 1,
                              kResidentThreads / tile.threads));
  Config config = chain.config(tile.threads, tile.packs, resident);
  config.constant("kCopies", tile.copies).member(print_activations(chain));
  const auto kernel = builder.instantiate(kStage, config);
  const auto clear = builder.instantiate(kClear, Config(kBlockThreads, false));

  const std::int64_t tiles = parts(records, tile.records);
  const std::int64_t blocks = std::min<std::int64_t>(tiles, limits.multiprocessors * resident);
  const Launch shape{{static_cast<std::uint32_t>(blocks)},
                     {static_cast<std::uint32_t>(tile.threads)},
                     tile.shared_bytes};
  // While each tile has a multiprocessor to itself, compacting only frees them for other work.
  std::vector<std::int64_t> stops;
  if (tiles > 1) {
    stops = tiles > limits.multiprocessors ? chain.boundaries(2, 2) : chain.boundaries(4, 4);
  }
  builder.remark(fmt::format("in shared memory, {} records a tile, {}, {} stage{}", tile.records,
                             chain.describe(), stops.size() + 1, stops.empty() ? "" : "s"));

  // Where records are innermost, the dead ones' results are only coalesced if the first stage
  // writes them for every record, and survivors then overwrite theirs.
  const bool is_right = chain.step.side == SparseSide::right;
  ChainStageOperands operands{.packed = chain.packed,
                              .edges = {kEdgesSlot, 0},
                              .source = chain.input,
                              .parked = parking_for(builder, chain, stops),
                              .result = chain.result,
                              .dead_result = chain.dead_result,
                              .records = records,
                              .layers = chain.layers(),
                              .first_droppable = chain.first_droppable,
                              .fill = is_right ? Fill::dead : Fill::every,
                              .width = chain.width};
  const auto lists = empty_lists(builder, clear, std::ssize(stops), records);
  for (std::size_t stage = 0; stage < stops.size(); ++stage) {
    operands.stop_layer = stops[stage];
    operands.leaving = lists[stage];
    builder.launch(kernel, shape, operands);
    operands.first_layer = operands.stop_layer;
    operands.source = operands.parked;
    operands.entering = operands.leaving;
    operands.fill = is_right ? Fill::dead : Fill::none;
  }
  operands.stop_layer = chain.layers();
  builder.launch(kernel, shape, operands);
}

}  // namespace topos::detail::gpu
