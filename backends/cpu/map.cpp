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

class MapKernel final : public Kernel {
 public:
  MapKernel(const MapStep& step, Target target)
      : elements_(step.elements), value_(step.value, target, step.elements) {}

  void run(const Frame& frame, std::byte* result) const override {
    value_.write_all(frame, elements_, result);
  }

  std::string remark() const override { return "strips"; }

 private:
  std::int64_t elements_;
  Strips value_;
};

/// A map that only copies matrices with their rows and columns swapped.
class TransposeKernel final : public Kernel {
 public:
  static bool suits(const Expression& value) {
    constexpr std::int64_t kLeastSide = 4;
    const Expression::Node* load = value.only_load();
    if (load == nullptr || load->access.axes.size() < 2) return false;
    const Access::Axis columns = load->access.axes.end()[-2];
    return columns.stride == 1 && load->access.axes.back().stride > 1 &&
           std::min(columns.length, load->access.axes.back().length) >= kLeastSide;
  }

  TransposeKernel(const MapStep& step, Target target)
      : elements_(step.elements),
        load_(*step.value.only_load()),
        transpose_(transposer(target, size_of(load_.dtype))) {}

  void run(const Frame& frame, std::byte* result) const override {
    const auto size = static_cast<std::int64_t>(size_of(load_.dtype));
    const std::int64_t columns = load_.access.axes.end()[-2].length;
    const Access::Axis rows = load_.access.axes.back();
    const bool streams = outgrows_cache(elements_ * size, host_threads());
    // The prefetcher follows this many rows. A task's lines of the result fit L2, and a task
    // whose stores go past L2 reads whole pages.
    constexpr std::int64_t kPage = 4096;
    const std::int64_t band = streams ? 16 : 32;
    const std::int64_t task_rows = streams ? 64 : 512;
    const std::int64_t task_columns = streams ? kPage / size : 128;
    const std::int64_t down = divide_up(rows.length, task_rows);
    const std::int64_t across = divide_up(columns, task_columns);
    const std::byte* source = frame.address(load_.value);
    parallel(elements_ / rows.length / columns * across * down, elements_, [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        const Piece tall(*task % down, task_rows, rows.length);
        const Piece wide(*task / down % across, task_columns, columns);
        const std::int64_t corner = (*task / down / across * columns + wide.begin) * rows.length;
        const std::int64_t origin = load_.access.position(corner);
        for (std::int64_t row = tall.begin; row < tall.end(); row += band) {
          transpose_({.rows = std::min(band, tall.end() - row),
                      .columns = wide.count,
                      .from = source + (origin + row * rows.stride) * size,
                      .from_stride = rows.stride,
                      .to = result + (corner + row) * size,
                      .to_stride = rows.length,
                      .streams = streams});
        }
      }
    });
  }

  std::string remark() const override { return "squares, transposed in registers"; }

 private:
  std::int64_t elements_;
  const Expression::Node& load_;
  Transposer transpose_;
};

class RequireKernel final : public Kernel {
 public:
  RequireKernel(const RequireStep& step, Target target)
      : step_(step), condition_(step.condition, target, step.shape.elements()) {
    if (step.indices) indices_.emplace(*step.indices, target, 1);
  }

  void run(const Frame& frame, std::byte* /*result*/) const override {
    const std::int64_t elements = step_.shape.elements();
    std::mutex mutex;
    std::int64_t first_false = elements;
    parallel(divide_up(elements, kStrip), elements * condition_.cost(), [&](Tasks& tasks) {
      Strips::Evaluator condition(condition_, frame);
      while (const auto task = tasks.next()) {
        const Piece piece(*task, kStrip, elements);
        const auto* truths =
            static_cast<const std::uint8_t*>(condition.read(piece.begin, piece.count));
        const std::int64_t at = std::find(truths, truths + piece.count, 0) - truths;
        if (at == piece.count) continue;
        // The first thread takes its tasks in ascending order, so no earlier one is left untaken.
        const std::lock_guard lock(mutex);
        first_false = std::min(first_false, piece.begin + at);
        return;
      }
    });
    if (first_false == elements) return;
    std::int64_t index = 0;
    if (indices_) Strips::Evaluator(*indices_, frame).write(first_false, 1, &index);
    fail_require(step_.message, step_.shape, first_false, index);
  }

  std::string remark() const override { return "strips"; }

 private:
  const RequireStep& step_;
  Strips condition_;
  std::optional<Strips> indices_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MapStep& step, const Context& context) {
  if (TransposeKernel::suits(step.value))
    return std::make_unique<TransposeKernel>(step, context.target);
  return std::make_unique<MapKernel>(step, context.target);
}

std::unique_ptr<Kernel> make_kernel(const RequireStep& step, const Context& context) {
  return std::make_unique<RequireKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
