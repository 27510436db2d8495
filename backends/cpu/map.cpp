// The kernels that are one expression: map and require.

#include <algorithm>
#include <mutex>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/ops/primitives.hpp"

namespace topos::detail::cpu {
namespace {

/// Whether a map only copies matrices with their rows and columns swapped.
bool only_transposes(const Expression& value) {
  constexpr std::int64_t kLeastSide = 4;
  const Expression::Node* load = value.only_load();
  if (load == nullptr || load->access.axes.size() < 2) return false;
  const Access::Axis columns = load->access.axes.end()[-2];
  return columns.stride == 1 && load->access.axes.back().stride > 1 &&
         std::min(columns.length, load->access.axes.back().length) >= kLeastSide;
}

std::unique_ptr<Kernel> transposing(const MapStep& step, Target target) {
  const Expression::Node& load = *step.value.only_load();
  const auto size = static_cast<std::int64_t>(size_of(load.dtype));
  const Transposer transpose = transposer(target, size);
  const auto run = [=, &load, elements = step.elements](const Frame& frame, std::byte* result) {
    const std::int64_t columns = load.access.axes.end()[-2].length;
    const Access::Axis rows = load.access.axes.back();
    const bool streams = outgrows_cache(elements * size, host_threads());
    // The prefetcher follows this many rows. A task's lines of the result fit L2, and a task
    // whose stores go past L2 reads whole pages.
    constexpr std::int64_t kPage = 4096;
    const std::int64_t band = streams ? 16 : 32;
    const std::int64_t task_rows = streams ? 64 : 512;
    const std::int64_t task_columns = streams ? kPage / size : 128;
    const std::int64_t down = divide_up(rows.length, task_rows);
    const std::int64_t across = divide_up(columns, task_columns);
    const std::byte* source = frame.address(load.value);
    parallel_for(elements / rows.length / columns * across * down, elements, [&](std::int64_t i) {
      const Piece tall(i % down, task_rows, rows.length);
      const Piece wide(i / down % across, task_columns, columns);
      const std::int64_t corner = (i / down / across * columns + wide.begin) * rows.length;
      const std::int64_t origin = load.access.position(corner);
      for (std::int64_t row = tall.begin; row < tall.end(); row += band) {
        transpose({.rows = std::min(band, tall.end() - row),
                   .columns = wide.count,
                   .from = source + (origin + row * rows.stride) * size,
                   .from_stride = rows.stride,
                   .to = result + (corner + row) * size,
                   .to_stride = rows.length,
                   .streams = streams});
      }
    });
  };
  return kernel_of("squares, transposed in registers", run);
}

/// The first index at which `condition` is false, or else `elements`.
std::int64_t find_false(const Strips& condition, const Frame& frame, std::int64_t elements) {
  std::mutex mutex;
  std::int64_t first_false = elements;
  parallel(divide_up(elements, kStrip), elements * condition.cost(), [&](Tasks& tasks) {
    Strips::Evaluator strips(condition, frame);
    while (const auto task = tasks.next()) {
      const Piece piece(*task, kStrip, elements);
      const auto* truths = static_cast<const std::uint8_t*>(strips.read(piece.begin, piece.count));
      const std::int64_t at = std::find(truths, truths + piece.count, 0) - truths;
      if (at == piece.count) continue;
      // The first thread takes its tasks in ascending order, so no earlier one is left untaken.
      const std::lock_guard lock(mutex);
      first_false = std::min(first_false, piece.begin + at);
      return;
    }
  });
  return first_false;
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MapStep& step, const Context& context) {
  if (only_transposes(step.value)) return transposing(step, context.target);
  Strips strips(step.value, context.target, step.elements);
  auto run = [&step, value = std::move(strips)](const Frame& frame, std::byte* result) {
    value.write_all(frame, step.elements, result);
  };
  return kernel_of("strips", std::move(run));
}

std::unique_ptr<Kernel> make_kernel(const RequireStep& step, const Context& context) {
  const Target target = context.target;
  Strips strips(step.condition, target, step.shape.elements());
  auto run = [&step, target, condition = std::move(strips)](const Frame& frame, std::byte*) {
    const std::int64_t position = find_false(condition, frame, step.shape.elements());
    if (position == step.shape.elements()) return;
    std::int64_t index = 0;
    if (step.indices)
      Strips::Evaluator(Strips(*step.indices, target, 1), frame).write(position, 1, &index);
    fail_require(step.message, step.shape, position, index);
  };
  return kernel_of("strips", std::move(run));
}

}  // namespace topos::detail::cpu
