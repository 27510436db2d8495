// Pooling. A thread computes a band of the image, and then the windows that it covers: lanes are
// windows, and each tap is one strided read of the band.

#include <cstring>

#include <fmt/format.h>

#include "backends/cpu/band.hpp"
#include "backends/cpu/halving.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/pool.hpp"
#include "core/ops/primitives.hpp"

namespace topos::detail::cpu {
namespace {

class ReduceWindowKernel final : public Kernel {
 public:
  ReduceWindowKernel(const ReduceWindowStep& step, Target target)
      : step_(step),
        size_(size_of(step.image.dtype())),
        combine_(loop_finder(target)(step.combine->name, step.image.dtype(), step.image.dtype())),
        read_tap_(view_reader(target, size_)),
        bands_(step.image, step.patches, step.taps, target),
        store_(step.store, target, step.outputs),
        taps_(step.taps),
        starts_{step.patches.padded.rows.axes} {
    step.patches.padded.columns.positions(0, taps_);
    if (step.combine == &kMaximum && step.image.dtype() == DType::f32 && !starts_.axes.empty())
      max_pool_ = max_pool_loop(target, starts_.axes.back().stride, taps_);
    strip_ = std::min(step.outputs, max_pool_ != nullptr
                                        ? kStrip
                                        : std::clamp(kInL1 / step.taps / kLeastStrip * kLeastStrip,
                                                     kLeastStrip, kStrip));

    const std::int64_t pace = divide_up(starts_.position(step.outputs - 1) + 1, step.outputs);
    const std::int64_t row =
        starts_.axes.empty() ? 1 : std::min(starts_.axes.back().length, kStrip);
    band_ =
        std::min(step.outputs,
                 divide_up(std::max(kInL1, kWindowsInABand * bands_.reach()), pace * row) * row);
    task_ = band_ * divide_up(kTask, band_ * pace);
  }

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t cost = step_.outputs * (step_.taps * (bands_.cost() + 1) + store_.cost());
    parallel(divide_up(step_.outputs, task_), cost, [&](Tasks& tasks) {
      Bands::Reader bands(bands_, frame);
      Strips::Evaluator store(store_, frame);
      HostBuffer lanes((max_pool_ != nullptr ? 1 : step_.taps) * strip_ * size_);
      const Access& rows = step_.patches.padded.rows;
      Access starts = starts_;
      while (const auto task = tasks.next()) {
        const Piece mine(*task, task_, step_.outputs);
        for (std::int64_t first = mine.begin; first < mine.end(); first += band_) {
          const std::int64_t end = std::min(first + band_, mine.end());
          const Bands::Band band =
              bands.read(rows.position(first), rows.position(end - 1) + bands_.reach());
          starts.offset = rows.offset - band.origin;
          for (std::int64_t begin = first; begin < end; begin += strip_) {
            const std::int64_t count = std::min(strip_, end - begin);
            std::byte* out = result + begin * store_.size();
            std::byte* pooled = max_pool_ != nullptr && store_.is_result() ? out : lanes.data();
            pool(band.data, starts, begin, count, pooled);
            if (pooled != out) store.write(begin, count, out, pooled);
          }
        }
      }
    });
  }

  std::string remark() const override { return fmt::format("bands of {} windows", band_); }

 private:
  /// In elements.
  static constexpr std::int64_t kInL1 = 3072, kLeastStrip = 64, kTask = 65536;
  /// Neighbouring bands overlap by up to a window's reach, which is computed twice.
  static constexpr std::int64_t kWindowsInABand = 8;

  /// Without `max_pool_`, `out` has room for all the taps.
  void pool(const std::byte* band, const Access& starts, std::int64_t begin, std::int64_t count,
            std::byte* out) const {
    if (max_pool_ != nullptr)
      return max_pool_(reinterpret_cast<const float*>(band), starts, taps_, begin, count,
                       reinterpret_cast<float*>(out));
    for (std::int64_t tap = 0; tap < step_.taps; ++tap) {
      std::byte* lane = out + tap * count * size_;
      const void* read = read_tap_(band + taps_[tap] * size_, starts, begin, count, lane);
      if (read != lane) std::memcpy(lane, read, count * size_);
    }
    fold_rows(combine_, size_, out, step_.taps, count);
  }

  const ReduceWindowStep& step_;
  std::size_t size_;
  Loop combine_;
  ViewReader read_tap_;
  MaxPoolLoop max_pool_ = nullptr;
  Bands bands_;
  Strips store_;
  /// Where each tap lies from its window's start, and each window from the first.
  std::vector<std::int64_t> taps_;
  Access starts_;
  /// How many windows each has.
  std::int64_t strip_ = 0, band_ = 0, task_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ReduceWindowStep& step, const Context& context) {
  return std::make_unique<ReduceWindowKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
