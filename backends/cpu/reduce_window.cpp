// Pooling. A task computes the band of the image that its windows cover, and then folds a strip of
// windows at a time: lanes are windows, and each tap is one strided read of the band.

#include <cstring>

#include <fmt/format.h>

#include "backends/cpu/band.hpp"
#include "backends/cpu/halving.hpp"
#include "backends/cpu/parallel.hpp"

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
        starts_{step.patches.padded.rows.axes},
        strip_(std::min(step.outputs, std::clamp(kTapElements / step.taps / kLeastStrip,
                                                 std::int64_t{1}, kStrip / kLeastStrip) *
                                          kLeastStrip)) {
    step.patches.padded.columns.positions(0, taps_);
    const std::int64_t wanted = std::max(kLeastBand, kWindowsInABand * bands_.reach());
    const std::int64_t pace = divide_up(starts_.position(step.outputs - 1) + 1, step.outputs);
    task_ = std::min(step.outputs, divide_up(wanted, pace * strip_) * strip_);
  }

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t cost = step_.outputs * (step_.taps * (bands_.cost() + 1) + store_.cost());
    parallel(divide_up(step_.outputs, task_), cost, [&](Tasks& tasks) {
      Bands::Reader bands(bands_, frame);
      Strips::Evaluator store(store_, frame);
      HostBuffer lanes(step_.taps * strip_ * size_);
      Access starts = starts_;
      while (const auto task = tasks.next()) {
        const Piece outputs(*task, task_, step_.outputs);
        const Bands::Band band = bands.read(outputs.begin, outputs.count);
        starts.offset = step_.patches.padded.rows.offset - band.origin;
        for (std::int64_t begin = outputs.begin; begin < outputs.end(); begin += strip_) {
          const std::int64_t count = std::min(strip_, outputs.end() - begin);
          for (std::int64_t tap = 0; tap < step_.taps; ++tap) {
            std::byte* lane = lanes.data() + tap * count * size_;
            const void* read =
                read_tap_(band.data + taps_[tap] * size_, starts, begin, count, lane);
            if (read != lane) std::memcpy(lane, read, count * size_);
          }
          fold_rows(combine_, size_, lanes.data(), step_.taps, count);
          store.write(begin, count, result + begin * store_.size(), lanes.data());
        }
      }
    });
  }

  std::string remark() const override { return fmt::format("bands of {} windows", task_); }

 private:
  /// In elements. All the taps of a strip fit L1.
  static constexpr std::int64_t kTapElements = 4096, kLeastStrip = 64, kLeastBand = 16384;
  /// Neighbouring bands overlap by a window's reach, which is computed twice.
  static constexpr std::int64_t kWindowsInABand = 8;

  const ReduceWindowStep& step_;
  std::size_t size_;
  Loop combine_;
  ViewReader read_tap_;
  Bands bands_;
  Strips store_;
  /// Where each tap lies from its window's start, and each window from the first.
  std::vector<std::int64_t> taps_;
  Access starts_;
  /// The windows in a strip and in a task.
  std::int64_t strip_, task_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ReduceWindowStep& step, const Context& context) {
  return std::make_unique<ReduceWindowKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
