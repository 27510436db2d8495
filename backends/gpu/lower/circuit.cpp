// Chooses how a block shares a circuit: how many workers, how many records, and where the live
// values lie. The costs come from reasoning about the hardware, and no measurement has set them.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"
#include "core/circuit/instructions.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::CircuitOperands> kCircuitKernel{"circuit", "circuit",
                                                                "CircuitOperands"};
/// The most in a block. A multiprocessor's registers hold two such blocks.
constexpr int kCircuitThreads = 256;
constexpr int kCircuitBlocks = 2;

struct CircuitTile {
  std::int64_t workers, width, pack, slots;
  bool in_shared_memory;

  std::int64_t threads() const { return workers * width; }
  std::int64_t records() const { return width * pack; }
  /// Padding distributes a record's slots over the banks, for the loads and saves.
  std::int64_t stride() const { return records() + (records() >= 32 ? pack : 0); }
  std::int64_t bytes() const { return slots * stride() * std::int64_t{sizeof(float)}; }
};

/// How many blocks run at once. None do if the tile fits nowhere.
std::int64_t blocks_for(const CircuitTile& tile, std::int64_t records, const Limits& limits) {
  const std::int64_t bytes = tile.bytes();
  const std::int64_t resident = kCircuitThreads * kCircuitBlocks / tile.threads();
  const std::int64_t wanted =
      std::min(parts(records, tile.records()), resident * limits.multiprocessors);
  if (tile.in_shared_memory) {
    // NVIDIA's cards keep so much for each block.
    constexpr std::int64_t kReservedBytes = 1024;
    if (bytes > static_cast<std::int64_t>(limits.shared_bytes_per_block)) return 0;
    const std::int64_t fit = limits.shared_bytes_per_multiprocessor / (bytes + kReservedBytes);
    return std::min(wanted, std::max<std::int64_t>(fit, 1) * limits.multiprocessors);
  }
  // The kernel finds a slot with 32 bits, and the workspace takes an eighth of the device at most.
  if (bytes > std::int64_t{1} << 32) return 0;
  const std::int64_t fit = limits.memory_bytes / 8 / bytes;
  return std::min(wanted, std::max<std::int64_t>(fit, tile.records() == 1 ? 1 : 0));
}

/// The cycles that all the records take.
double cycles_for(const CircuitTile& tile, std::int64_t blocks, std::int64_t steps,
                  std::int64_t records, const Limits& limits) {
  // A warp's step has about so many instructions. Four warps can each issue one a cycle, and one
  // alone takes a few cycles for each, after it has waited for its slots.
  const double instructions = 42 + 12.0 * tile.pack;
  constexpr double kSharedLatency = 50, kGlobalLatency = 400;
  // The cycles of its four accesses, for each record of a thread.
  constexpr double kSharedAccess = 4, kCachedAccess = 12, kUncachedAccess = 38;
  // Each worker's instruction is 32 bytes, through a path of 64 a cycle.
  constexpr double kFetch = 0.5;
  constexpr std::int64_t kBanks = 32;

  // Workers that share a pass over the banks collide, and in global memory fill no whole line.
  const double conflicts = tile.records() < kBanks ? 2 : 1;
  const double cached = std::min(
      1.0, static_cast<double>(limits.l2_bytes) / static_cast<double>(tile.bytes() * blocks));
  const double global_access = std::lerp(kUncachedAccess, kCachedAccess, cached);
  const double access = (tile.in_shared_memory ? kSharedAccess : global_access) * conflicts;
  const double warps = parts(std::max<std::int64_t>(tile.threads(), limits.warp_size), kBanks);
  const double work =
      warps * std::max(instructions / 4, access * tile.pack) + kFetch * tile.workers;
  const double busy = work * parts(blocks, limits.multiprocessors);
  const double latency =
      2 * instructions + (tile.in_shared_memory ? kSharedLatency : kGlobalLatency);
  const double waves = parts(parts(records, tile.records()), blocks);
  return waves * steps * std::hypot(busy, latency);
}

struct CircuitChoice {
  circuit::Staging staging;
  CircuitTile tile;
  std::int64_t blocks;
  double cycles;
};

std::optional<CircuitChoice> best_tile(circuit::Staging staging, std::int64_t records,
                                       const Limits& limits) {
  constexpr std::int64_t kSmallestBlock = 32;
  const std::int64_t workers = staging.workers;
  std::optional<CircuitChoice> best;
  for (const bool in_shared_memory : {true, false}) {
    for (const int pack : {1, pack_of(DType::f32)}) {
      for (std::int64_t width = parts(kSmallestBlock, workers); width * workers <= kCircuitThreads;
           width *= 2) {
        const CircuitTile tile{workers, width, pack, staging.slots, in_shared_memory};
        const std::int64_t blocks = blocks_for(tile, records, limits);
        if (blocks == 0) continue;
        const double cycles = cycles_for(tile, blocks, staging.steps, records, limits);
        if (!best || cycles < best->cycles) best = CircuitChoice{{}, tile, blocks, cycles};
      }
    }
  }
  if (best) best->staging = std::move(staging);
  return best;
}

}  // namespace

void lower(ScheduleBuilder& builder, const CircuitStep& step, Reference result) {
  const Limits& limits = builder.limits();
  // With a record for each multiprocessor or so, only the depth matters. With more, the live set
  // decides how many records a multiprocessor holds, so work stays near where it was written.
  const bool is_few = step.records <= std::int64_t{4} * limits.multiprocessors;
  constexpr std::uint32_t kNearStages = 16;
  // Two sectors of a record's row.
  constexpr std::uint32_t kLineColumns = 16;
  const circuit::Worklist work(*step.circuit, is_few ? kCircuitThreads : kLineColumns);
  std::optional<CircuitChoice> best;
  for (std::uint32_t workers = 1; workers <= kCircuitThreads; workers *= 4) {
    auto choice =
        best_tile(stage(work, workers, is_few ? std::nullopt : std::optional(kNearStages)),
                  step.records, limits);
    if (choice && (!best || choice->cycles < best->cycles)) best = std::move(choice);
  }
  const CircuitTile& tile = best->tile;
  const circuit::Instructions code = circuit::assemble(work, best->staging);

  std::vector<kernels::RecordMatrix> matrices;
  matrices.reserve(step.operands.size() + 1);
  for (std::size_t i = 0; i < step.operands.size(); ++i)
    matrices.push_back({builder.value(step.operands[i]), step.circuit->widths()[i]});
  matrices.push_back({result, std::ssize(step.circuit->layers().roots)});
  Config config(kCircuitThreads, false, kCircuitBlocks);
  config.constant("kPack", tile.pack).flag("kInSharedMemory", tile.in_shared_memory);
  builder.remark(fmt::format("{} record{} a tile, {} worker{}, {} steps, {} slots in {} memory",
                             tile.records(), tile.records() == 1 ? "" : "s", tile.workers,
                             tile.workers == 1 ? "" : "s", code.steps, tile.slots,
                             tile.in_shared_memory ? "shared" : "global"));
  builder.launch(
      kCircuitKernel, config,
      Launch{{static_cast<std::uint32_t>(best->blocks)},
             {static_cast<std::uint32_t>(tile.threads())},
             static_cast<std::size_t>(tile.in_shared_memory ? tile.bytes() : 0)},
      {.instructions = builder.data(std::span(code.instructions)),
       .tables = builder.data(std::span(code.tables)),
       .matrices = builder.data(std::span(std::as_const(matrices))),
       .workspace = builder.workspace(tile.in_shared_memory ? 0 : tile.bytes() * best->blocks),
       .records = step.records,
       .steps = code.steps,
       .workers = tile.workers,
       .width = tile.width,
       .slots = tile.slots,
       .stride = tile.stride()});
}

}  // namespace topos::detail::gpu
