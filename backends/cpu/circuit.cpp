// A thread takes a tile of records through the whole circuit, in slots of its own.

#include "backends/cpu/circuit.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "backends/cpu/kernel.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/circuit/instructions.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::cpu {
namespace {

/// Shorter runs of a wide matrix's rows come from memory at half the speed.
constexpr std::uint32_t kColumnsOfATransfer = 256;

/// The most records that a tile should have.
std::int64_t wanted_records(const CircuitStep& step, const circuit::Instructions& code) {
  // An L2 cache. Slots are reused at once, so most accesses stay in L1 whatever the tile, and a
  // wide one decodes less.
  constexpr std::int64_t kCacheBytes = 1 << 20;
  const std::int64_t fit = kCacheBytes / (code.slots * std::int64_t{sizeof(float)});
  return std::min(fit, divide_up(step.records, host_threads()));
}

std::vector<RecordRows<const float>> operands_of(const CircuitStep& step, const Frame& frame) {
  return tabulate(step.operands.size(), [&](std::size_t i) -> RecordRows<const float> {
    const std::int64_t width = step.circuit->widths()[i];
    const std::byte* data = width > 0 ? frame.address(step.operands[i]) : nullptr;
    return {reinterpret_cast<const float*>(data), width};
  });
}

}  // namespace

void transfer(const CircuitTile& tile, const kernels::Instruction& now, std::int64_t size) {
  const bool loads = action_of(now) == kernels::Action::load;
  const auto columns = static_cast<std::int64_t>(now.weights[2]);
  std::array<std::int64_t, kColumnsOfATransfer> slots;
  std::copy_n(tile.tables + now.slots[2], columns, slots.begin());
  const std::int64_t width = loads ? tile.operands[now.slots[1]].width : tile.result.width;
  const float* matrix = loads ? tile.operands[now.slots[1]].data : tile.result.data;

  // A band of records at a time, so that memory sees few streams, while the next is fetched.
  constexpr std::int64_t kLine = 16;
  constexpr std::int64_t kRun = 2 * kLine;
  for (std::int64_t number = 0; number * kLine < tile.records; ++number) {
    const Piece band(number, kLine, tile.records);
    for (std::int64_t part = 0; part * kRun < columns; ++part) {
      const Piece run(part, kRun, columns);
      const std::int64_t start =
          (tile.first_record + band.begin) * width + now.slots[0] + run.begin;
      for (std::int64_t row = kLine; row < std::min(2 * kLine, tile.records - band.begin); ++row) {
        for (std::int64_t column = 0; column < run.count; column += kLine)
          __builtin_prefetch(matrix + start + row * width + column, 0, 2);
      }
      float* inside = tile.slots + band.begin;
      const std::int64_t* chosen = &slots[run.begin];
      tile.transpose(
          loads ? Transposition{band.count, run.count, matrix + start, width, inside, size, chosen}
                : Transposition{run.count, band.count, inside, size, tile.result.data + start,
                                width, nullptr, chosen});
    }
  }
  for (std::int64_t column = 0; loads && tile.records < size && column < columns; ++column)
    std::fill_n(tile.slots + slots[column] * size + tile.records, size - tile.records, 0.0F);
}

std::unique_ptr<Kernel> make_kernel(const CircuitStep& step, const Context& context) {
  const circuit::Worklist work(*step.circuit, kColumnsOfATransfer);
  circuit::Instructions assembled = circuit::assemble(work, circuit::stage(work, 1));
  const CircuitLoop loop = circuit_loop(context.target, wanted_records(step, assembled));
  const Transposer transpose = transposer(context.target, sizeof(float));
  const std::size_t slot_bytes = assembled.slots * loop.records * sizeof(float);
  const std::string remark =
      fmt::format("{} records a tile, {} steps, {} slots, {} bytes a thread", loop.records,
                  assembled.steps, assembled.slots, slot_bytes);
  auto run = [=, &step, code = std::move(assembled)](const Frame& frame, std::byte* result) {
    const auto operands = operands_of(step, frame);
    constexpr std::int64_t kCostOfAStep = 4;
    const std::int64_t tiles = divide_up(step.records, loop.records);
    // Threads take enough tiles at a time to make the taking cheap.
    constexpr std::int64_t kStepsOfATask = 2048;
    const std::int64_t together = divide_up(kStepsOfATask, code.steps);
    const std::int64_t cost = tiles * loop.records * code.steps * kCostOfAStep;
    parallel(divide_up(tiles, together), cost, [&](Tasks& tasks) {
      HostBuffer slots(slot_bytes);
      std::fill_n(slots.data<float>(), loop.records, 0.0F);
      CircuitTile tile{std::span(code.instructions).first(code.steps),
                       code.tables.data(),
                       operands,
                       {reinterpret_cast<float*>(result), std::ssize(step.circuit->layers().roots)},
                       transpose,
                       slots.data<float>()};
      while (const auto task = tasks.next()) {
        const Piece some(*task, together, tiles);
        for (std::int64_t number = some.begin; number < some.end(); ++number) {
          const Piece records(number, loop.records, step.records);
          tile.first_record = records.begin;
          tile.records = records.count;
          loop.run(tile);
        }
      }
    });
  };
  return kernel_of(remark, std::move(run));
}

}  // namespace topos::detail::cpu
