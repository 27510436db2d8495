// The kernels that are one expression: map and require.

#include <algorithm>
#include <mutex>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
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
        // Tasks ascend, so this thread can find no earlier one.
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
  return std::make_unique<MapKernel>(step, context.target);
}

std::unique_ptr<Kernel> make_kernel(const RequireStep& step, const Context& context) {
  return std::make_unique<RequireKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
