// Pooling. A thread computes a band of the image, and then the windows that it covers: SIMD lanes
// are windows, and each tap is one strided read of the band. Where the image is a monotone function
// of a value, as after a batch norm and a ReLU, the value is pooled first and the function then
// applied to one element of each window. That is decided for each plane, from its operands.

#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include "backends/cpu/band.hpp"
#include "backends/cpu/halving.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/pool.hpp"
#include "core/ops/primitives.hpp"

namespace topos::detail::cpu {
namespace {

/// Whether a run's greatest result comes from its greatest input or its least, if it is monotone.
/// Its other operands are single elements. Rounding keeps an order, -0 stays below +0, and finite
/// operands make no NaN unless they scale by zero.
std::optional<Extreme> source_of_greatest(const Strips::Evaluator::Run& run) {
  bool reverses = false;
  for (const accumulator::Instruction& instruction : run.instructions) {
    const accumulator::Operation operation = instruction.operation;
    using enum accumulator::Operation;
    reverses ^= operation == negate || operation == subtract_from;
    if (operation == square) return std::nullopt;
    if (!is_binary(operation)) continue;
    const float operand = *reinterpret_cast<const float*>(run.places[instruction.place].data);
    const bool scales = operation == multiply || operation == divide ||
                        operation == strong_multiply || operation == strong_divide;
    const bool inverts = operation == divide_into || operation == strong_divide_into;
    if (!std::isfinite(operand) || (scales && operand == 0) || inverts) return std::nullopt;
    reverses ^= scales && operand < 0;
  }
  return reverses ? Extreme::least : Extreme::greatest;
}

class ReduceWindowKernel final : public Kernel {
 public:
  ReduceWindowKernel(const ReduceWindowStep& step, Target target)
      : step_(step),
        size_(size_of(step.image.dtype())),
        combine_(loop_finder(target)(step.combine->name, step.image.dtype(), step.image.dtype())),
        read_tap_(view_reader(target, size_)),
        bands_(step.image, step.patches, step.taps, target),
        epilogue_(step.epilogue, target, step.outputs),
        taps_(step.taps),
        starts_{step.patches.padded.rows.axes} {
    step.patches.padded.columns.positions(0, taps_);
    if (step.combine == &kMaximum && step.image.dtype() == DType::f32 && !starts_.axes.empty())
      loops_ = pool_loops(target, starts_.axes.back().stride, taps_);
    if (loops_.greatest != nullptr && !step.patches.fill) run_ = bands_.image().uniform_run();
    if (run_) {
      const std::int64_t runs = starts_.position(step.outputs - 1) / *run_ + 1;
      windows_of_a_run_ = divide_up(step.outputs, runs);
    }
    strip_ = std::min(step.outputs, loops_.greatest != nullptr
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
    const std::int64_t cost =
        step_.outputs * (step_.taps * (bands_.image().cost() + 1) + epilogue_.cost());
    parallel(divide_up(step_.outputs, task_), cost, [&](Tasks& tasks) {
      Bands::Reader bands(bands_, frame);
      Strips::Evaluator epilogue(epilogue_, frame);
      HostBuffer lanes((loops_.greatest != nullptr ? 1 : step_.taps) * strip_ * size_);
      const Access& rows = step_.patches.padded.rows;
      Access starts = starts_;
      while (const auto task = tasks.next()) {
        const Piece mine(*task, task_, step_.outputs);
        for (std::int64_t first = mine.begin, end = 0; first < mine.end(); first = end) {
          end = std::min(end_of_band(first), mine.end());
          const std::int64_t low = rows.position(first);
          const std::int64_t high = rows.position(end - 1) + bands_.reach();
          const std::optional<Deferred> deferred = defer(bands.image(), low, high);
          const Bands::Band band =
              deferred ? Bands::Band{deferred->input, low} : bands.read(low, high);
          starts.offset = rows.offset - band.origin;
          for (std::int64_t begin = first; begin < end; begin += strip_) {
            const std::int64_t count = std::min(strip_, end - begin);
            std::byte* out = result + begin * epilogue_.size();
            std::byte* pooled =
                loops_.greatest != nullptr && epilogue_.is_result() ? out : lanes.data();
            pool(deferred ? deferred->loop : loops_.greatest, band.data, starts, begin, count,
                 pooled);
            if (deferred) bands.image().apply_run(pooled, count);
            if (pooled != out) epilogue.write(begin, count, out, pooled);
          }
        }
      }
    });
  }

  std::string remark() const override {
    return fmt::format("bands of {} windows{}", band_,
                       run_ ? ", pooled first where that is exact" : "");
  }

 private:
  /// In elements.
  static constexpr std::int64_t kInL1 = 3072, kLeastStrip = 64, kTask = 65536;
  /// Neighbouring bands overlap by up to a window's reach, which is computed twice.
  static constexpr std::int64_t kWindowsInABand = 8;

  /// The image's function is still to be applied to what `loop` finds in its input.
  struct Deferred {
    const std::byte* input;
    PoolLoop loop;
  };

  /// For the band between two positions, if the image is one monotone function there.
  std::optional<Deferred> defer(Strips::Evaluator& image, std::int64_t low,
                                std::int64_t high) const {
    if (!run_ || divided(low, *run_).remainder + high - low > *run_) return std::nullopt;
    const Strips::Evaluator::Run run = image.run_at(low);
    const std::optional<Extreme> source = source_of_greatest(run);
    if (!source) return std::nullopt;
    return Deferred{run.places[run.instructions[0].place].data,
                    *source == Extreme::greatest ? loops_.greatest : loops_.least};
  }

  /// A band keeps to one run, if each run has the same windows.
  std::int64_t end_of_band(std::int64_t first) const {
    return first + std::min(band_, windows_of_a_run_ - divided(first, windows_of_a_run_).remainder);
  }

  /// Without a `loop`, `out` has room for all the taps.
  void pool(PoolLoop loop, const std::byte* band, const Access& starts, std::int64_t begin,
            std::int64_t count, std::byte* out) const {
    if (loop != nullptr)
      return loop(reinterpret_cast<const float*>(band), starts, taps_, begin, count,
                  reinterpret_cast<float*>(out));
    for (std::int64_t tap = 0; tap < step_.taps; ++tap) {
      std::byte* lane = out + tap * count * size_;
      const void* read = read_tap_(band + taps_[tap] * size_, starts, begin, count, lane);
      if (read != lane) std::memcpy(lane, read, count * size_);
    }
    reduce_rows(combine_, size_, out, step_.taps, count);
  }

  const ReduceWindowStep& step_;
  std::size_t size_;
  Loop combine_;
  ViewReader read_tap_;
  PoolLoops loops_;
  Bands bands_;
  Strips epilogue_;
  /// Where each tap lies from its window's start, and each window from the first.
  std::vector<std::int64_t> taps_;
  Access starts_;
  /// See Strips::uniform_run.
  std::optional<std::int64_t> run_;
  std::int64_t windows_of_a_run_ = step_.outputs;
  /// How many windows each has.
  std::int64_t strip_ = 0, band_ = 0, task_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ReduceWindowStep& step, const Context& context) {
  return std::make_unique<ReduceWindowKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
